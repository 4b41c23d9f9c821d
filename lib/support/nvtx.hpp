#pragma once

#include <boost/core/noncopyable.hpp>

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace cudag::detail {

/// Opens a range in the NVTX domain "cudag" for its lifetime. With no tool attached, it only tests a pointer.
class NvtxRange : boost::noncopyable {
 public:
#if __has_include(<nvtx3/nvToolsExt.h>)
  explicit NvtxRange(const char* name) noexcept {
    if (domain_ == nullptr) return;
    nvtxEventAttributes_t attributes{};
    attributes.version = NVTX_VERSION;
    attributes.size = sizeof attributes;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = name;
    nvtxDomainRangePushEx(domain_, &attributes);
  }
  ~NvtxRange() {
    if (domain_ != nullptr) nvtxDomainRangePop(domain_);
  }

 private:
  static nvtxDomainHandle_t domain() noexcept {
    static auto* const handle = nvtxDomainCreateA("cudag");
    return handle;
  }

  nvtxDomainHandle_t domain_ = domain();
#else
  explicit NvtxRange(const char* /*name*/) noexcept {}
#endif
};

}  // namespace cudag::detail
