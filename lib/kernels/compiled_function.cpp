#include <mutex>

#include "kernels/function.hpp"
#include "support/fail.hpp"
#include "support/intern_table.hpp"
#include "support/shared_object.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

/// A kernel that nvcc compiled into the program, a functor for the host, or both.
class CompiledFunction final : public Function {
 public:
  explicit CompiledFunction(const CompiledKernel& kernel) : kernel_{kernel} {
    parameters = kernel.parameters;
    hidden = kernel.functor != nullptr ? kernel.rank + 1 : 0;
    host = kernel.host;
  }

  [[nodiscard]] std::string name() const override {
    const std::scoped_lock lock{mutex_};
    if (name_.empty() && !std::exchange(searched_, true)) {
      // The host stub of a __global__ function has the kernel's own name.
      name_ =
          is_for_each() ? type_name(*kernel_.functor) : symbol_name(function_symbol(kernel_.symbol).c_str());
    }
    return name_;
  }

  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const CompiledFunction*>(&other);
    return peer != nullptr && !forgotten_ && !peer->forgotten_ && kernel_.symbol == peer->kernel_.symbol &&
           kernel_.host == peer->kernel_.host && kernel_.functor == peer->kernel_.functor;
  }

  /// Marks the kernel's shared object as unloaded, after which other code may get the same addresses.
  void forget() const noexcept {
    const std::scoped_lock lock{mutex_};
    searched_ = true;
    forgotten_ = true;
  }

 private:
  [[nodiscard]] CUfunction find(int device) const override {
    if (kernel_.symbol == nullptr) {
      fail(Errc::unsupported,
           "its for_each was compiled without a CUDA compiler, so it runs on Host{} only: ",
           "build that file with nvcc");
    }
    cudaFunction_t function = nullptr;
    const auto result = static_cast<CUresult>(kernel_.look_up(&function, kernel_.symbol));
    if (result != CUDA_SUCCESS) {
      throw Error{Errc::driver,
                  text("its kernel cannot be loaded on device ", device, ": ", describe(result),
                       ". It must be a __global__ function, compiled for this device's architecture"),
                  result};
    }
    const char* mangled = nullptr;
    const std::scoped_lock lock{mutex_};
    if (name_.empty() && !is_for_each() && cu::FuncGetName.attempt(&mangled, function) == CUDA_SUCCESS)
      name_ = symbol_name(mangled);
    return function;
  }

  CompiledKernel kernel_;
  mutable std::mutex mutex_;
  mutable std::string name_;
  mutable bool searched_ = false;
  mutable std::atomic<bool> forgotten_{false};
};

auto& compiled_functions() {
  static auto& table = *new InternTable<CompiledFunction, 5>;
  return table;
}

}  // namespace

const Routine& intern(const CompiledKernel& kernel) {
  if (kernel.symbol == nullptr && kernel.functor == nullptr) fail(Errc::bad_argument, "the kernel is null");
  // A kernel is known by its symbol, and a functor without one by its host form. The other addresses lie in
  // the caller's shared object. They keep its entry from being used by another shared object, which may
  // outlive it.
  const auto word = [](auto* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); };
  return compiled_functions().find_or_add({word(kernel.symbol), word(kernel.host), word(kernel.functor),
                                           word(kernel.parameters.data()), word(kernel.look_up)},
                                          kernel);
}

void forget_kernels(SharedObject object) noexcept {
  compiled_functions().forget(object, [](const CompiledFunction& function) { function.forget(); });
}

}  // namespace cudag::detail
