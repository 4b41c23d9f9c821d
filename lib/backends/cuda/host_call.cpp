#include "backends/cuda/host_call.hpp"

#include "backends/host/host_run.hpp"

namespace cudag::detail {

HostCall::HostCall(const Work& work, std::shared_ptr<FaultRoute> route, ResourcePtr staging)
    : op_{bare_op(work)}, route_{std::move(route)}, staging_{std::move(staging)} {
  op_.subject = work.op->subject;
  for (const Binding& binding : work.op->bindings) {
    if (binding.form == Binding::Form::object) op_.bindings.push_back(Binding{binding});
  }
}

void HostCall::run(void* call) noexcept {
  const auto* self = static_cast<const HostCall*>(call);
  if (self == nullptr) return;
  if (auto fault = run_user_code([self] { run_on_host({&self->op_, self->op_.fields.data()}); })) {
    self->route_->keep(std::move(fault));
  }
}

}  // namespace cudag::detail
