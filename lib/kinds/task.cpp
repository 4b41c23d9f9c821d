#include <algorithm>

#include "kinds/comparison.hpp"
#include "kinds/raw_words.hpp"

namespace cudag {
namespace detail {
namespace {

void compare_task(FieldComparison& fields) {
  fields.note_unless(same_setting(*fields.was.op, *fields.now.op), "options");
  fields.note_unless(std::memcmp(fields.was.fields, fields.now.fields, task_fields_bytes) == 0,
                     "invalidation");
  fields.subject("function");
  const Resource& was = *fields.was.op->subject;
  const Resource& now = *fields.now.op->subject;
  if (typeid(was) == typeid(now)) fields.arguments();
}

bool task_hides_accesses(const Op& op) {
  const bool only_options = op.bindings.size() == 1;
  return only_options || takes_untracked_memory(op);
}

}  // namespace

constinit const KindInfo task_kind{.name = "task",
                                   .toggle = Toggle::nothing,
                                   .check = always_valid,
                                   .obstacle = no_obstacle,
                                   .compare = compare_task,
                                   .hides_accesses = task_hides_accesses,
                                   .caption = plain_caption};

}  // namespace detail

using detail::Binding;

Binding detail::task_setting(const CaptureOptions& options) {
  using Setting = detail::Object<CaptureOptions>;
  static const Setting& usual = *new Setting{{}};
  return {.source = options == usual.value ? detail::immortal(usual) : std::make_shared<Setting>(options),
          .form = Binding::Form::object};
}

TaskNode GraphDef::add_task(const CaptureOptions& options, Op&& op) const {
  op.bindings.push_back(detail::task_setting(options));
  return add<TaskNode>(std::move(op));
}

void TaskNode::invalidate() const {
  // One counter serves all graphs, so that two clones never arrive at the same stamp.
  detail::store(LiveNode{*this}.edit().fields.data(), detail::unique_number());
}

CaptureOptions TaskNode::options() const { return detail::options_of(LiveNode{*this}.op()); }

void TaskNode::set_options(const CaptureOptions& options) const {
  Binding setting = detail::task_setting(options);
  std::swap(*std::ranges::find_if(LiveNode{*this}.edit().bindings, detail::is_setting), setting);
}

void TaskNode::replace_call(Op&& call) const {
  const LiveNode node{*this};
  std::copy_n(node.op().fields.data(), detail::task_fields_bytes, call.fields.data());
  node.replace_call(std::move(call));
}

}  // namespace cudag
