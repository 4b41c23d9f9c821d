#pragma once

/// Marks a name that the shared library exports. Everything else in it is hidden.
#define CUDAG_API __attribute__((visibility("default")))

namespace ranges::ext {
// range-v3's hook for declaring a view, named here so that cudag's headers need not include it.
template <typename Value>
struct enable_view;
}  // namespace ranges::ext
