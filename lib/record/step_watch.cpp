#include "record/step_watch.hpp"

#include "driver/launch_record.hpp"
#include "kernels/function.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {

void UnorderedCalls::start() {
  const ContextScope scope{device_};
  record_deferred_events(stream_);
  const bool is_legacy = stream_ == nullptr || stream_ == CU_STREAM_LEGACY;
  if (is_legacy && !blocking_) blocking_ = make_stream(CU_STREAM_DEFAULT);
  if (!watch_.active()) log_ = ErrorLogPosition::now();
  watch_.start(is_legacy ? blocking_.get() : stream_);
}

void UnorderedCalls::stop() {
  if (!watch_.active()) return;
  const ContextScope scope{device_};
  const StreamWatch::Outcome outcome = watch_.stop();
  if (outcome == StreamWatch::Outcome::unused) return;
  std::string what = "work was queued in its stream, and has been dropped";
  if (outcome == StreamWatch::Outcome::call_failed) {
    const std::optional<FailedCall> call = log_.call_that_invalidated();
    // The end of the watch fails where an event has drawn another stream into it.
    what = call && call->name == "cuStreamEndCapture"
               ? "another stream waited for an event of its stream"
               : text(call ? text("a call of ", call->name) : "a call",
                      " waited for its stream or the device, or used ",
                      "the legacy default stream or an event from outside, and has failed");
  }
  fail(Errc::capture, "the step is dropped: between a Recorder's call and its submit, ", what,
       ". A stream would have run the recorded calls first. Submit before that point, or make the call "
       "inside ",
       "capture. If it is another thread's, or is meant to come before the step, set ",
       "RecorderOptions::watch_stream = false");
}

void UnorderedCalls::abandon() noexcept {
  if (watch_.active()) quietly_on(device_, [this] { static_cast<void>(watch_.stop()); });
}

void RawAllocations::look_up(std::uintptr_t at) {
  any_noted_ = true;
  if (const auto known = by_end_.upper_bound(at);
      watched_ && (known == by_end_.end() || known->second.begin > at)) {
    std::array attributes{CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_RANGE_SIZE,
                          CU_POINTER_ATTRIBUTE_BUFFER_ID};
    Allocation found{0, at, 0};
    std::size_t size = 0;
    std::array<void*, 3> values{&found.begin, &size, &found.id};
    cu::PointerGetAttributes(attributes.size(), attributes.data(), values.data(), at);
    if (found.id != 0) by_end_.emplace(found.begin + size, found);
  }
  seen_.insert(at);
}

void RawAllocations::check() const {
  for (const auto& [end, allocation] : by_end_) {
    if (allocation_id(pointer(allocation.taken)) == allocation.id) continue;
    fail(Errc::bad_argument,
         "the step is dropped: one of its calls takes a raw pointer into an allocation of ",
         end - allocation.begin,
         " bytes, which was freed before submit. A stream would have run the call first. ",
         "Submit before the free, or pass a Buffer, which the step keeps alive");
  }
}

void RawAllocations::clear() noexcept {
  if (std::exchange(any_noted_, false)) seen_ = {};
  by_end_.clear();
}

void RequiredClusters::add(const Resource& kernel, const ResourcePtr* owner) try {
  if (!kernels_.contains(&kernel)) {
    const DeviceScope scope{device_};
    const LoadedFunction& loaded = static_cast<const Function&>(kernel).now_on(device_);
    Entry entry{std::nullopt, loaded.handle, loaded.required_cluster};
    if (owner != nullptr && owner->use_count() > 0) entry.owner = *owner;
    kernels_.emplace(&kernel, std::move(entry));
  }
  recent(&kernel) = &kernel;
} catch (const Error&) {  // NOLINT(bugprone-empty-catch): `submit` says why the device cannot run the kernel.
}

std::optional<std::string> RequiredClusters::refresh() {
  std::optional<std::string> changed;
  if (kernels_.empty()) return changed;
  const ContextScope scope{device_};
  for (auto entry = kernels_.begin(); entry != kernels_.end();) {
    auto& [owner, handle, cluster] = entry->second;
    const ResourcePtr kernel = owner ? owner->lock() : immortal(*entry->first);
    if (!kernel) {
      recent(entry->first) = nullptr;
      entry = kernels_.erase(entry);
      continue;
    }
    if (const Dim now = required_cluster_of(handle, device_); std::exchange(cluster, now) != now)
      changed = brief_signature(as<Function>(kernel).name());
    ++entry;
  }
  return changed;
}

}  // namespace cudag::detail
