#pragma once

#include <cudag/detail/view.hpp>

#include "kernels/function.hpp"

// A feed is an argument that a kernel reads from memory when it starts, as with `value_at`. Each feed has a
// `FeedRecord` after the last argument in the op's fields, so that its address is compared, patched and
// undone like any other bytes.

namespace cudag::detail {

struct FeedRecord {
  std::uint64_t locator = 0;
  std::uint32_t argument = 0;
  std::uint32_t type = 0;  ///< The `NumberType` of the parameter.
};

inline std::size_t feeds_start(const Op& kernel) noexcept {
  return launch_fields_bytes + end_of(as<Routine>(kernel.subject).parameters);
}

inline bool has_feeds(const Op& kernel) noexcept { return kernel.fields.size() > feeds_start(kernel); }

template <class Visit>
void for_each_feed(const Work& kernel, const Visit& visit) {
  for (std::size_t at = feeds_start(*kernel.op); at < kernel.op->fields.size(); at += sizeof(FeedRecord))
    visit(load<FeedRecord>(kernel.fields + at));
}

/// Whether `kernel` is a `for_each` that reads its count from memory.
inline bool reads_own_count(const Work& kernel) noexcept {
  return as<KernelRoutine>(kernel.op->subject).is_for_each() &&
         load<std::size_t>(kernel.fields + launch_fields_bytes) >= locator_bit;
}

/// Whether two kernels read the same set of arguments from memory. The addresses may differ.
inline bool reads_alike(const Work& a, const Work& b) noexcept {
  const std::size_t first = feeds_start(*a.op);
  const std::size_t second = feeds_start(*b.op);
  const std::size_t bytes = a.op->fields.size() - first;
  if (bytes != b.op->fields.size() - second || reads_own_count(a) != reads_own_count(b)) return false;
  for (std::size_t at = 0; at < bytes; at += sizeof(FeedRecord)) {
    if (load<FeedRecord>(a.fields + first + at).argument != load<FeedRecord>(b.fields + second + at).argument)
      return false;
  }
  return true;
}

/// Runs a kernel on the host, with the values that its feeds have now.
void call_host_form(const Work& kernel);

}  // namespace cudag::detail
