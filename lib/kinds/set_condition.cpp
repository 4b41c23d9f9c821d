#include "graph/live_node.hpp"
#include "graph/views.hpp"
#include "kernels/builtins.hpp"
#include "kernels/function.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

class SetCondition final : public Function {
 public:
  using Arguments = Signature<ConditionHandle, const unsigned*>;

  SetCondition() {
    parameters = Arguments::parameters;
    host = [](const Work& work) {
      call_with(Arguments{}, work, launch_fields_bytes,
                [](ConditionHandle condition, const unsigned* word) { condition.set(*word); });
    };
  }
  [[nodiscard]] std::string name() const override { return "set_condition"; }

 private:
  [[nodiscard]] CUfunction find(int device) const override { return builtins_on(device).set_condition; }
};

/// As `SetCondition`, for a value that is a `bool`, an integer other than `unsigned`, or in a view.
class SetConditionFrom final : public Function {
 public:
  enum class Locator : std::uint64_t {};
  using Arguments = Signature<ConditionHandle, Locator>;

  SetConditionFrom() {
    parameters = Arguments::parameters;
    host = [](const Work& work) {
      call_with(Arguments{}, work, launch_fields_bytes, [](ConditionHandle condition, Locator word) {
        condition.set(condition_at(static_cast<std::uint64_t>(word)));
      });
    };
  }
  [[nodiscard]] std::string name() const override { return "set_condition"; }

 private:
  [[nodiscard]] CUfunction find(int device) const override { return builtins_on(device).set_condition_from; }
};

}  // namespace
}  // namespace detail

KernelNode GraphDef::add_set_condition(const Condition& condition, detail::Op&& word,
                                       detail::NumberType type) const {
  using detail::Binding;
  static const auto& of_unsigned = *new detail::SetCondition;
  static const auto& of_others = *new detail::SetConditionFrom;
  const detail::ResourcePtr locator = detail::make_view(detail::ViewKind::locator, detail::Op{word}, type);
  constexpr detail::Site site{detail::launch_fields_bytes + sizeof(ConditionHandle), 1, detail::Access::read};
  detail::Op op{NodeKind::kernel, site.position + sizeof(std::uint64_t)};
  detail::Binder<Condition>::bind(op, {detail::launch_fields_bytes, 0}, condition);
  if (const Binding& buffer = word.bindings[0];
      type == detail::NumberType::u32 && view_of(buffer) == nullptr) {
    op.subject = detail::immortal(of_unsigned);
    detail::store(&op.fields[site.position], fields_of_view(word).data);
    op.bindings.push_back({buffer.source, buffer.offset, sizeof(unsigned), site.position, site.argument,
                           std::min(buffer.form, Binding::Form::pointer), site.access});
  } else {
    op.subject = detail::immortal(of_others);
    bind_value(op, site, locator);
  }
  const LaunchConfig one_thread;
  return add_kernel(&one_thread, std::move(op));
}

}  // namespace cudag
