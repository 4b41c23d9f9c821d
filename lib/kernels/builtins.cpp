#include "kernels/builtins.hpp"

#include <map>
#include <mutex>

#include "driver/context.hpp"
#include "kernels/function.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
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
  return {{find("cudag_fill_1"), find("cudag_fill_4"), find("cudag_fill_16")},
          {find("cudag_copy_1"), find("cudag_copy_4"), find("cudag_copy_16")},
          find("cudag_fill"),
          find("cudag_fill_large"),
          find("cudag_copy"),
          find("cudag_set_condition"),
          find("cudag_reset_condition"),
          find("cudag_pass_on"),
          find("cudag_patch_nodes"),
          find("cudag_broadcast"),
          find("cudag_set_condition_from"),
          find("cudag_count_passes"),
          find("cudag_feed"),
          spare_word,
          can_wait(find("cudag_pass_on"))};
}

}  // namespace

const Builtins& builtins_on(int device) {
  static std::mutex mutex;
  static auto& loaded = *new std::map<int, Builtins>;
  const std::scoped_lock lock{mutex};
  const auto found = loaded.find(device);
  return found != loaded.end() ? found->second : loaded.emplace(device, load_builtins(device)).first->second;
}

}  // namespace cudag::detail
