#include <cudag/managed_buffer.hpp>
#include <ranges>

#include "backends/backends.hpp"
#include "backends/cuda/conditional_turns.hpp"
#include "backends/cuda/cuda_instance.hpp"
#include "backends/cuda/direct_call.hpp"
#include "backends/cuda/launch_signal.hpp"
#include "capture/capture.hpp"
#include "driver/context.hpp"
#include "driver/event_state.hpp"
#include "driver/launch_fence.hpp"
#include "driver/ordered_frees.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "kernels/builtins.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// A host function that redirects exceptions between two launches whose host nodes report to different
/// streams.
struct RouteChange final : Retired {
  static void run(void* change) noexcept {
    const auto& self = *static_cast<RouteChange*>(change);
    self.route->point_to(self.box);
  }

  std::shared_ptr<FaultRoute> route;
  std::shared_ptr<FaultBox> box;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(int device, const ExecOptions& options)
      : device_{device}, options_{options}, context_{context_of(device)} {
    if (options.device_launch) device_launch_was_asked_for = true;
    // Loading a module waits for the device, so it must not be left to some later update.
    quietly_on(device, [device] { builtins_on(device); });
  }

  ~CudaBackend() override {
    if (live_ && !idle()) retire(std::move(live_));
    if (signal_ && !idle()) retire(std::move(signal_));
  }

  [[gnu::hot]] void enter(Calls which) override {
    current_.emplace(context_);
    if (which == Calls::set_arguments) return;
    try {
      relaxed_.emplace(CU_STREAM_CAPTURE_MODE_RELAXED);
    } catch (...) {
      leave();
      throw;
    }
  }
  [[gnu::hot]] void leave() noexcept override {
    relaxed_.reset();
    current_.reset();
  }

  void check(const Op& op, int device) const override {
    check_reachable(op, device == Op::inherited_device ? device_ : device);
  }

  GraphPtr capture(const Op& task, int device) override {
    return capture_task(task, device == Op::inherited_device ? device_ : device, options_);
  }

  std::unique_ptr<Instance> instantiate(Program& program) override {
    auto instance = std::make_unique<CudaInstance>(program, device_, options_, *this, route_);
    if (options_.upload) {
      upload_exec(instance->native_exec(), SpareStream{device_});
      ++calls;
    }
    return instance;
  }

  void launch(Instance* instance, const Stream& stream) override {
    launch_in_sequence({&instance, instance == nullptr ? 0U : 1U}, stream);
  }

  void launch_in_sequence(std::span<Instance* const> instances, const Stream& stream) override {
    check_launch(stream);
    if (instances.empty()) return;
    const std::shared_ptr<FaultBox>& faults = faults_of(stream);
    bool signalled = false;
    submit(instances, Internals::raw(stream), [&](CudaInstance& cuda, CUstream raw) {
      if (cuda.serial() != launched_) free_live_allocations(raw);
      if (cuda.has_host_nodes() && faults != routed_to_) route_faults(faults, raw);
      for (const ExecNodeIndex index : cuda.attended()) attend(cuda.program(), index, raw, faults);
      std::unique_ptr<LiveAllocations> live =
          cuda.unfreed() == nullptr ? nullptr : cuda.unfreed()->for_next_launch();
      if (&cuda == instances.back() && signals_) signalled = signal_->expect_launch();
      launch_in_turn(cuda.native_exec(), raw, device_, cuda.conditional_devices());
      launched_ = cuda.serial();
      live_ = std::move(live);
    });
    signal_tells_end_ = signalled;
    if (last_faults_ != faults) last_faults_ = faults;
  }

  void upload(Instance* instance, const Stream& stream) override {
    check_usable(stream);
    if (instance == nullptr) return;
    submit({&instance, 1}, Internals::raw(stream), [&](CudaInstance& cuda, CUstream raw) {
      wait_for_last(raw);
      cuda.upload(raw);
    });
  }

  void check_launch(const Stream& stream) override {
    raw_stream_faults_->rethrow();
    check_usable(stream);
  }

  void queue(const Work& work, const Stream& stream) override {
    if (work.op->kind != NodeKind::host) {
      queue_directly(work, device_, Internals::raw(stream), nullptr);
      return;
    }
    make_next_fence();
    const auto route = std::make_shared<FaultRoute>();
    route->point_to(last_faults_ = faults_of(stream));
    std::unique_ptr<HostCall> call = queue_directly(work, device_, Internals::raw(stream), route);
    const CUresult result = record_fence(Internals::raw(stream));
    if (call) retire(std::move(call));
    if (result != CUDA_SUCCESS) fail_driver("cuEventRecord", result);
  }

  void mark(const Stream& stream) override {
    last_faults_ = faults_of(stream);
    make_next_fence();
    if (const CUresult result = record_fence(Internals::raw(stream)); result != CUDA_SUCCESS)
      fail_driver("cuEventRecord", result);
  }

  void retire(std::unique_ptr<Retired> garbage) noexcept override {
    if (last_stream_) {
      const NoDeviceWait no_wait;
      garbage->drop_ordered_in(*last_stream_);
    }
    garbage->fence = fence_;
    fence_is_shared_ = true;
    detail::retire(std::move(garbage));
  }

  [[nodiscard]] LastLaunch last_launch(const Stream& stream) const noexcept override {
    return {fence_, faults_of(stream), routed_to_ != nullptr};
  }

  [[nodiscard]] bool idle() const noexcept override { return !fence_ || fence_->passed(); }

  [[nodiscard]] Slice borrow(const Instance& instance, std::uint32_t slot) const override {
    const auto& cuda = static_cast<const CudaInstance&>(instance);
    if (cuda.serial() != launched_) return {};
    if (const Slice& kept = cuda.program().symbols.slots[slot].kept; kept.memory) return kept;
    return live_ ? live_->find(slot) : Slice{};
  }

  void wait() const override {
    if (fence_) cu::EventSynchronize(fence_->event);
  }

  void wait_for_results() override {
    if (!fence_) return;
    if (poll_launch(signal_tells_end_ && !kernels_may_launch_graphs() ? signal_.get() : nullptr,
                    fence_->event) &&
        signal_) {
      signal_->settle();
      signal_tells_end_ = false;
    }
    // Without concurrent access, the host must not touch managed memory until the last kernel has exited.
    if (signal_ || !options_.optimize || !takes_hints(Device{device_})) return;
    if (StagingBlock block = take_staging_block(sizeof(std::uint32_t)))
      signal_ = std::make_unique<LaunchSignal>(std::move(block));
  }

  void rethrow_host_error() override { last_faults_->rethrow(); }

  void release(std::uint32_t slot) override {
    if (live_) live_->release(slot);
  }

 private:
  void check_usable(const Stream& stream) const {
    CUstream raw = Internals::raw(stream);
    if (is_capturing(raw)) {
      fail(Errc::capture,
           "an exec cannot be launched into a stream that is being captured: embed its graph instead");
    }
    if (Internals::state(stream)) return;
    CUcontext context = context_of_stream(raw);
    // The driver would launch in a foreign context and then refuse to record the fence. Only a green context
    // accepts the fence, so try recording an event.
    if (context == context_ || cu::EventRecord.attempt(SpareEvent{device_}, raw) == CUDA_SUCCESS) return;
    fail(Errc::bad_argument, "the stream belongs to another context, of device ", device_of(context),
         ", and the exec runs in the primary context of device ", device_,
         ": launch it in a stream of that one");
  }

  /// Queues pending patches and then `action` for each instance, after all earlier launches, and sets the
  /// fence.
  template <class F>
  void submit(std::span<Instance* const> instances, CUstream stream, const F& action) {
    const auto each = instances | std::views::transform([](Instance* instance) -> CudaInstance& {
                        return static_cast<CudaInstance&>(*instance);
                      });
    make_next_fence();
    for (CudaInstance& instance : each) {
      instance.hold_back();
      if (signal_) signals_ = instance.signal_to(&instance == instances.back() ? signal_->word() : nullptr);
    }
    waited_ = false;
    SmallVector<DevicePatcher*, 1> staged;
    staged.reserve(options_.device_patching ? instances.size() : 0);
    const auto set_fence = [&] {
      const CUresult result = record_fence(stream);
      fence_is_shared_ = !staged.empty();
      for (DevicePatcher* patcher : staged) patcher->hold_until(fence_);
      if (route_change_) retire(std::move(route_change_));
      return result;
    };
    try {
      // The driver serializes the launches of one exec, but not those of different execs.
      if (instances.size() > 1 || each.front().serial() != submitted_) wait_for_last(stream);
      for (CudaInstance& instance : each) {
        instance.upload_for_feeders(stream);
        if (!instance.has_patches()) continue;
        wait_for_last(stream);
        if (instance.send_patches(stream)) staged.push_back(instance.patcher());
      }
      for (CudaInstance& instance : each) action(instance, stream);
    } catch (...) {
      // What was queued before the failure may still read patches, so it needs a fence too.
      if (waited_) set_fence();
      throw;
    }
    submitted_ = each.back().serial();
    if (const CUresult result = set_fence(); result != CUDA_SUCCESS) fail_driver("cuEventRecord", result);
  }

  const std::shared_ptr<FaultBox>& faults_of(const Stream& stream) const noexcept {
    const auto& state = Internals::state(stream);
    return state ? state->faults : raw_stream_faults_;
  }

  void make_next_fence() {
    if (!next_fence_) next_fence_ = std::make_shared<LaunchFence>(device_);
  }

  [[nodiscard]] CUresult record_fence(CUstream stream) {
    if (!fence_ || fence_is_shared_) fence_ = std::move(next_fence_);
    fence_is_shared_ = false;
    signal_tells_end_ = false;
    // A default stream's handle names a different stream on each thread or device.
    const bool by_default = stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
    fence_->lane = by_default ? lane_ : reinterpret_cast<std::uintptr_t>(stream);
    fence_->turn = unique_number();
    last_stream_ = stream;
    return cu::EventRecord.attempt(fence_->event, stream);
  }

  void wait_for_last(CUstream stream) {
    if (waited_) return;
    if (fence_) cu::StreamWaitEvent(stream, fence_->event, 0);
    waited_ = true;
  }

  void route_faults(const std::shared_ptr<FaultBox>& faults, CUstream stream) {
    if (idle()) {
      route_->point_to(faults);
    } else {
      wait_for_last(stream);
      route_change_ = std::make_unique<RouteChange>();
      route_change_->route = route_;
      route_change_->box = faults;
      cu::LaunchHostFunc(stream, &RouteChange::run, route_change_.get());
    }
    routed_to_ = faults;
  }

  void attend(const Program& program, ExecNodeIndex index, CUstream stream,
              const std::shared_ptr<FaultBox>& faults) {
    const ExecNode& exec_node = program.nodes[index];
    if (exec_node.op.kind == NodeKind::record)
      return as<EventState>(exec_node.op.subject).recorded(nullptr, faults);
    blaming([&] { return program.label(index); },
            [&] {
              if (exec_node.op.kind == NodeKind::wait)
                return as<EventState>(exec_node.op.subject).check_device_can_wait();
              Bytes scratch;
              const Work work = program.work(index, scratch);
              const Region range = target_of(work);
              if (!exec_node.enabled() || range.bytes == 0 || !takes_hints(Device{device_})) return;
              wait_for_last(stream);
              cu::MemPrefetchAsync(address(range.data), range.bytes, native_location(destination_of(work)), 0,
                                   stream);
            });
  }

  /// Frees what the last launch left allocated. The driver does that only when the same exec is launched
  /// again.
  void free_live_allocations(CUstream stream) {
    if (!live_) return;
    wait_for_last(stream);
    live_->free_unshared(stream);
    retire(std::move(live_));
  }

  int device_;
  ExecOptions options_;
  std::uint64_t lane_ = unique_number();
  CUcontext context_;
  std::optional<ContextScope> current_;
  std::optional<CaptureModeScope> relaxed_;

  // One event marks the latest launch. The event is reused for the next launch unless the fence has been
  // shared.
  std::shared_ptr<LaunchFence> fence_;
  std::shared_ptr<LaunchFence> next_fence_;  // Created in advance, since nothing may fail after a launch.
  std::optional<CUstream> last_stream_;      // Only compared, since the stream may have been destroyed.
  bool fence_is_shared_ = false;
  bool waited_ = false;
  std::uint64_t submitted_ = 0;
  std::uint64_t launched_ = 0;
  std::unique_ptr<LiveAllocations> live_;  // Null unless the last launch left memory allocated.

  std::unique_ptr<LaunchSignal> signal_;  // Null until the first `wait_for_results`.
  bool signals_ = false;                  // The instance that is being launched last sets the signal.
  bool signal_tells_end_ = false;         // The most recently queued work ends by setting the signal.

  std::shared_ptr<FaultRoute> route_ = std::make_shared<FaultRoute>();
  std::shared_ptr<FaultBox> raw_stream_faults_ = std::make_shared<FaultBox>();
  std::shared_ptr<FaultBox> last_faults_ = raw_stream_faults_;
  std::shared_ptr<FaultBox> routed_to_;
  std::unique_ptr<RouteChange> route_change_;
};

}  // namespace

std::unique_ptr<Backend> make_cuda_backend(Device device, const ExecOptions& options) {
  return std::make_unique<CudaBackend>(device.ordinal(), options);
}

}  // namespace cudag::detail
