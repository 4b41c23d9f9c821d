#pragma once

#include <cudag/detail/call_site.hpp>
#include <string_view>

namespace cudag::detail {

/// Any name that is not listed is `CallKind::ordinary`.
[[nodiscard]] CallKind kind_of_call(std::string_view name) noexcept;

[[nodiscard]] inline CallKind kind_of_call(CallSite& site) noexcept {
  CallKind kind = site.kind.load(std::memory_order_relaxed);
  if (kind == CallKind::unknown) site.kind.store(kind = kind_of_call(site.name), std::memory_order_relaxed);
  return kind;
}

/// Whether the shared object at `path` is the driver, or one of NVIDIA's libraries, whose work is all queued
/// within calls of its exported functions.
[[nodiscard]] bool is_cuda_library(std::string_view path) noexcept;

}  // namespace cudag::detail
