#include "capture/captured_functions.hpp"

#include <algorithm>

#include "kernels/function.hpp"
#include "kernels/module.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

/// A kernel that was found in a driver graph. Unless the kernel belongs to a `Module`, the code that launched
/// it must keep it loaded.
class CapturedFunction final : public Function {
 public:
  CapturedFunction(CUfunction handle, int device)
      : handle_{handle},
        device_{device},
        loaded_from_{module_kernel(handle)},
        cluster_{required_cluster_of(handle, device)} {
    if (!loaded_from_) layout_ = parameters_of(handle);
    parameters = loaded_from_ ? as<Routine>(loaded_from_).parameters : layout_;
    const char* mangled = nullptr;
    cu::FuncGetName(&mangled, handle);
    mangled_ = mangled;
  }

  [[nodiscard]] std::string name() const override { return symbol_name(mangled_.c_str()); }

  [[nodiscard]] std::optional<int> captured_on() const noexcept override { return device_; }

  // The name is compared too, since the driver reuses the handles of an unloaded module.
  [[nodiscard]] bool same_as(const Resource& other) const override {
    if (typeid(other) != typeid(CapturedFunction)) return false;
    const auto& peer = static_cast<const CapturedFunction&>(other);
    return handle_ == peer.handle_ && mangled_ == peer.mangled_ && cluster_ == peer.cluster_;
  }

  [[nodiscard]] bool holds_module() const noexcept { return loaded_from_ != nullptr; }

  [[nodiscard]] bool is_unchanged() const {
    const char* mangled = nullptr;
    cu::FuncGetName(&mangled, handle_);
    return mangled_ == mangled && cluster_ == required_cluster_of(handle_, device_);
  }

 private:
  [[nodiscard]] CUfunction find(int device) const override {
    if (device != device_)
      fail(Errc::unsupported, "it was captured on device ", device_, ", and cannot run on device ", device);
    return handle_;
  }

  CUfunction handle_;
  int device_;
  ResourcePtr loaded_from_;
  std::vector<Parameter> layout_;
  Dim cluster_;  // The required cluster size at the time of the capture.
  std::string mangled_;
};

}  // namespace

const ResourcePtr& CapturedFunctions::of(CUfunction handle, int device) {
  auto& [function, round] = functions_[handle];
  if (!function || (round != round_ && !as<CapturedFunction>(function).is_unchanged())) {
    function = std::make_shared<CapturedFunction>(handle, device);
    if (as<CapturedFunction>(function).holds_module() && std::ranges::count(of_modules_, handle) == 0)
      of_modules_.push_back(handle);
  }
  round = round_;
  return function;
}

void CapturedFunctions::look_again() noexcept {
  ++round_;
  std::erase_if(of_modules_, [this](CUfunction handle) {
    const auto found = functions_.find(handle);
    if (found->second.first.use_count() > 1) return false;
    functions_.erase(found);
    return true;
  });
}

}  // namespace cudag::detail
