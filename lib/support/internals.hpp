#pragma once

#include <atomic>
#include <cudag/detail/op.hpp>
#include <tuple>

namespace cudag::detail {

/// Gives the library access to the private members of the public handle classes. The members are templates,
/// so that this header includes none of those classes.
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

/// The C++ object behind an argument of `op`, or null.
inline const Resource* object_at(const Op& op, std::size_t argument) noexcept {
  for (const Binding& binding : op.bindings) {
    if (binding.form == Binding::Form::object && binding.argument == argument) return binding.source.get();
  }
  return nullptr;
}

/// An op with the kind and the resolved fields of `work`, which owns nothing.
inline Op bare_op(const Work& work) {
  Op op{work.op->kind, work.op->fields.size()};
  std::memcpy(op.fields.data(), work.fields, op.fields.size());
  return op;
}

/// Returns a nonzero number that rises with each call. Unlike an address, it is never reused in this process.
inline std::uint64_t unique_number() noexcept {
  static std::atomic<std::uint64_t> last{0};
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace cudag::detail

namespace cudag {
using detail::Internals;
using detail::Op;
}  // namespace cudag
