#include "kernels/builtins.hpp"

#include <map>
#include <mutex>

#include "driver/context.hpp"
#include "graph/live_node.hpp"
#include "kernels/function.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

alignas(16) constexpr char image[] =  // NOLINT(*-avoid-c-arrays): only the compiler knows the size.
#include "builtin_kernels.inc"
    ;

Builtins load_builtins(int device) {
  const DeviceScope scope{device};
  CUmodule module = nullptr;
  blaming(
      [] {
        return "cudag's own kernels cannot be loaded, perhaps since it was built for other architectures";
      },
      [&] { cu::ModuleLoadData(&module, image); });
  CUdeviceptr spare_word = 0;
  cu::ModuleGetGlobal(&spare_word, nullptr, module, "cudag_spare_word");
  const auto find = [module](const char* name) {
    CUfunction function = nullptr;
    cu::ModuleGetFunction(&function, module, name);
    cu::FuncLoad(function);
    return function;
  };
  return {find("cudag_fill"),          find("cudag_fill_large"),      find("cudag_copy"),
          find("cudag_set_condition"), find("cudag_reset_condition"), find("cudag_pass_on"),
          find("cudag_patch_nodes"),   find("cudag_broadcast"),       spare_word};
}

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

const Builtins& builtins_on(int device) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<int, Builtins>;
  const std::scoped_lock lock{mutex};
  const auto found = loaded.find(device);
  return found != loaded.end() ? found->second : loaded.emplace(device, load_builtins(device)).first->second;
}

}  // namespace detail

KernelNode GraphDef::add_set_condition(detail::Op&& arguments) const {
  static const auto& routine = *new detail::SetCondition;
  const std::size_t bytes = arguments.bindings.size() > 1 ? arguments.bindings[1].bytes : 0;
  if (bytes != sizeof(unsigned) && bytes != detail::Binding::whole) {
    detail::fail(Errc::bad_argument, "set_condition takes a buffer of one element, but it has ",
                 bytes / sizeof(unsigned), ": slice it");
  }
  arguments.bindings[1].bytes = sizeof(unsigned);
  const LaunchConfig one_thread;
  const Kernel kernel = detail::Internals::make_kernel(detail::immortal(routine));
  return add_kernel(&one_thread, detail::kernel_op(Node{}, kernel, arguments, routine.parameters));
}

}  // namespace cudag
