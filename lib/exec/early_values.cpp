#include "exec/early_values.hpp"

#include "support/fail.hpp"

namespace cudag::detail {

void EarlyValues::note(const Op& op) {
  for_each_source(op, Resource::Sort::param, [&](const ResourcePtr& param) {
    readings_.push_back({param, *as<ParamState>(param).value()});
  });
}

void EarlyValues::note(const StepPart& part) {
  note(part.direct);
  if (part.form != StepPart::Form::calls || part.known == nullptr) return;
  for (const Program* program : part.known->updater->programs()) {
    for (const Step& step : program->steps) {
      if (!step.enabled()) continue;
      for_each_source(step.op, Resource::Sort::param, [&](const ResourcePtr& param) {
        readings_.push_back({param, program->params.seen(as<ParamState>(param))});
      });
    }
  }
}

void EarlyValues::check() const {
  for (const auto& [param, value] : readings_) {
    if (*as<ParamState>(param).value() == value) continue;
    fail(
        Errc::bad_argument, "a Param counts with its value at submit, and one was set after a call had to ",
        "read it. A task with captures or with an argument that has no == is captured at once, and a direct ",
        "step runs all that it has at each task or capture: set the Param before those, or pass its value");
  }
}

}  // namespace cudag::detail
