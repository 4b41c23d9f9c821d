#include "auto/device_batches.hpp"

namespace cudag::detail {

DeviceBatches::DeviceBatches(int ordinal, Allowance& allowance)
    : device{ordinal},
      context{context_of(ordinal)},
      batcher{{.device = ordinal, .grows_in_flush = false, .reports_kernel_changes = true}, allowance} {}

std::unique_ptr<DeviceBatches> DeviceBatches::set_up(CUcontext context, Allowance& allowance) {
  CUdevice device = 0;
  unsigned flags = 0;
  int is_active = 0;
  cu::CtxGetDevice(&device);
  cu::DevicePrimaryCtxGetState(device, &flags, &is_active);
  if (is_active == 0 || context_of(device) != context) return nullptr;

  const DeviceScope scope{device};
  auto batches = std::make_unique<DeviceBatches>(device, allowance);
  const SpareStream stream{device};
  for (const std::size_t length : threshold::first_chains) batches->batcher.add_chain(length).upload(stream);
  return batches;
}

}  // namespace cudag::detail
