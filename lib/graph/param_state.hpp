#pragma once

#include <algorithm>
#include <atomic>
#include <boost/core/noncopyable.hpp>
#include <cudag/detail/memory.hpp>
#include <mutex>
#include <vector>

namespace cudag::detail {

/// One value that a `Param` has had: plain bytes, or a slice of memory. It never changes.
struct ParamValue {
  SmallVector<std::byte, 16> bytes;
  Slice slice;

  friend bool operator==(const ParamValue& a, const ParamValue& b) noexcept {
    return a.slice == b.slice && std::ranges::equal(a.bytes, b.bytes);
  }
};

class ParamWatch;

class ParamState final : public Resource {
 public:
  explicit ParamState(ParamValue value);

  [[nodiscard]] const std::shared_ptr<const ParamValue>& value() const noexcept { return value_; }

  /// How often the `Param` has been set, including to the value that it already had.
  [[nodiscard]] std::uint64_t sets() const noexcept { return sets_; }

  /// Replaces the value, and tells each watcher.
  void set(ParamValue value) const;

 private:
  friend class ParamWatch;

  mutable std::shared_ptr<const ParamValue> value_;
  mutable std::uint64_t sets_ = 0;
  // Guards `watches_`: other threads may create and destroy execs even while the value is only being read.
  mutable std::mutex mutex_;
  mutable std::vector<ParamWatch*> watches_;
};

/// Collects the watches of one exec whose `Param`s were set, so that it need not look at the others.
class ParamInbox {
 public:
  [[nodiscard]] bool empty() const noexcept { return first_.load(std::memory_order_acquire) == nullptr; }

  template <class F>
  void for_each(F visit) const;

  void post(ParamWatch& watch) noexcept;
  void clear() noexcept;

 private:
  std::atomic<ParamWatch*> first_{nullptr};
};

/// A subscription to one `Param`. It must not be destroyed while it is in an inbox that is still read.
class ParamWatch : boost::noncopyable {
 public:
  ParamWatch(ResourcePtr param, ParamInbox& inbox);
  ~ParamWatch();

  [[nodiscard]] const ParamState& param() const noexcept { return static_cast<const ParamState&>(*param_); }
  [[nodiscard]] bool posted() const noexcept { return posted_; }

 private:
  friend class ParamState;
  friend class ParamInbox;

  ResourcePtr param_;
  ParamInbox* inbox_;
  ParamWatch* next_ = nullptr;
  std::size_t place_ = 0;  // The index of this watch in `ParamState::watches_`.
  bool posted_ = false;
};

template <class F>
void ParamInbox::for_each(F visit) const {
  for (ParamWatch* watch = first_.load(std::memory_order_acquire); watch != nullptr; watch = watch->next_) {
    visit(*watch);
  }
}

}  // namespace cudag::detail
