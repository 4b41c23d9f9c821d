#include "graph/live_node.hpp"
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

}  // namespace
}  // namespace detail

KernelNode GraphDef::add_set_condition(Op&& arguments) const {
  static const auto& routine = *new detail::SetCondition;
  const std::size_t bytes = arguments.bindings.size() > 1 ? arguments.bindings[1].bytes : 0;
  if (bytes != sizeof(unsigned) && bytes != detail::Binding::whole) {
    fail(Errc::bad_argument, "set_condition takes a buffer of one element, but it has ",
         bytes / sizeof(unsigned), ": slice it");
  }
  arguments.bindings[1].bytes = sizeof(unsigned);
  const LaunchConfig one_thread;
  const Kernel kernel = Internals::make<Kernel>(detail::immortal(routine));
  return add_kernel(&one_thread, detail::kernel_op(Node{}, kernel, arguments, routine.parameters));
}

}  // namespace cudag
