#include "record/launch_relay.hpp"

#include <algorithm>
#include <utility>

#include "batch/runtime_launch.hpp"

namespace cudag::detail {
namespace {

constinit thread_local LaunchRelay* open_relay = nullptr;

}  // namespace

LaunchRelay::Open::Open(LaunchRelay& relay, CUstream stream) : outer_{open_relay} {
  relay.stream_ = is_plain_stream(stream, relay.device_) ? std::optional{stream} : std::nullopt;
  relay.checks_.next_round();
  open_relay = &relay;
}

LaunchRelay::Open::~Open() {
  // The inner function may have changed what the outer relay has checked.
  open_relay = outer_;
  stop();
}

void LaunchRelay::stop() noexcept {
  if (open_relay != nullptr) open_relay->stream_.reset();
}

[[gnu::hot]] bool LaunchRelay::offer(const RuntimeLaunch& launch) {
  return open_relay != nullptr && open_relay->take(launch);
}

bool LaunchRelay::take(const RuntimeLaunch& launch) {
  ++adaptive_.step.calls;
  if (launch.config.stream != stream_ || launch.config.numAttrs > 0) return false;
  const DeviceScope scope{device_};
  // The function may be capturing the stream for a graph of its own.
  if (is_capturing(*stream_)) return false;
  bytes_.clear();
  const LaunchChecks::Known* kernel = checks_.append(launch, bytes_);
  if (kernel == nullptr) return false;
  const auto fields = load<LaunchFields>(bytes_.data());
  const HeldLaunch held{kernel->loaded->handle,
                        fields.grid,
                        fields.block,
                        fields.shared_bytes,
                        launch_fields_bytes,
                        static_cast<std::uint32_t>(kernel->loaded->bytes),
                        false};
  const KernelChain* exec = exec_for({{&held, 1}, bytes_.data()});
  if (exec == nullptr) return false;
  exec->launch(*stream_);
  ++launches_;
  ++adaptive_.step.diverted;
  return true;
}

KernelChain* LaunchRelay::exec_for(const LaunchBatch& batch) {
  CUfunction function = batch.launches[0].function;
  for (auto& [kernel, exec] : execs_) {
    if (kernel != function) continue;
    exec.forget_nodes();  // The kernel's attributes may have changed.
    return exec.set(batch) ? &exec : nullptr;
  }
  if (execs_.size() == threshold::most_relayed_kernels) return nullptr;
  Stopwatch watch;
  execs_.emplace_back(function, KernelChain{batch, device_});
  const Seconds taken = watch.lap();
  adaptive_.allowance.spend(taken);
  adaptive_.step.instantiating += taken;
  return &execs_.back().second;
}

}  // namespace cudag::detail
