#pragma once

#include <cudag/detail/op.hpp>
#include <tuple>

namespace cudag::detail {

/// The library's way through the public handles. Its members are templates, so that it depends on none.
struct Internals {
  static const auto& graph(const auto& handle) noexcept { return handle.graph_; }
  static auto id(const auto& node) noexcept { return node.id_; }
  static const ResourcePtr& symbol(const auto& condition) noexcept { return condition.symbol_; }
  static const ResourcePtr& routine(const auto& kernel) noexcept { return kernel.routine_; }
  static const auto& state(const auto& event_or_stream) noexcept { return event_or_stream.state_; }
  static auto raw(const auto& stream) noexcept { return stream.raw_; }
  static auto& exec(const auto& exec) { return exec.exec(); }
  static auto lists(auto& flow) noexcept {
    return std::tie(flow.graph_, flow.heads_, flow.tails_, flow.nodes_);
  }

  template <class Handle, class... Part>
  static Handle make(Part&&... parts) {
    return Handle{std::forward<Part>(parts)...};
  }
};

/// Downcasts a resource whose type the caller knows from its sort or its node's kind.
template <class T>
const T& as(const ResourcePtr& resource) noexcept {
  return static_cast<const T&>(*resource);
}

}  // namespace cudag::detail
