#pragma once

#include <algorithm>
#include <atomic>
#include <cudag/detail/bind.hpp>
#include <cudag/node.hpp>

#include "support/internals.hpp"

namespace cudag::detail {

/// Names a node without keeping its graph alive.
struct WeakNode {
  std::weak_ptr<Graph> graph;
  NodeId id;
};

/// Stands for a graph buffer until lowering gives it an address.
struct Allocation final : Resource {
  Allocation() noexcept : Resource{Sort::allocation} {}

  WeakNode node;
  std::uintptr_t captured_address = 0;  ///< The address that the allocation had during stream capture, or 0.
  mutable std::atomic<bool> taken_up{false};  ///< `AllocNode::buffer` has been called for this allocation.
};

/// Stands for a condition until lowering gives it a handle.
struct ConditionSymbol final : Resource {
  ConditionSymbol(std::uint64_t graph, std::size_t position, unsigned value) noexcept
      : Resource{Sort::condition}, maker{graph}, index{position}, default_value{value} {}

  std::uint64_t maker;  ///< The `id` of the graph that made it.
  std::size_t index;    ///< The position among that graph's conditions.
  unsigned default_value;
  mutable WeakNode controlled;  ///< The conditional node that the condition was last given to.
};

/// Stands for the current pass of a repeat node, until the node is unrolled. Bound as a pointer, it resolves
/// to the address of the pass index.
struct PassSymbol final : Resource {
  PassSymbol() noexcept : Resource{Sort::pass} {}
};

/// The resource behind a `pack`: a function call that computes an argument. The subject of `call`
/// is a `PackRoutine`.
struct PackSource final : Resource {
  explicit PackSource(Op&& op) noexcept : Resource{Sort::pack}, call{std::move(op)} {
    arithmetic_terms = purpose() == PackRoutine::Purpose::arithmetic ? 1 : 0;
    for (const Binding& binding : call.bindings) {
      if (binding.source->sort() != Sort::pack) continue;
      const auto& inner = as<PackSource>(binding.source);
      terms += inner.terms;
      if (arithmetic_terms > 0) arithmetic_terms += inner.arithmetic_terms;
    }
  }

  [[nodiscard]] PackRoutine::Purpose purpose() const noexcept {
    return as<PackRoutine>(call.subject).purpose;
  }

  Op call;
  std::size_t terms = 1;  ///< How many packs a recursive walk from this pack visits.
  /// How many of those are arithmetic, and are reached through arithmetic alone.
  std::size_t arithmetic_terms;
};

/// Keeps something of the user's alive.
struct Owner final : Resource {
  explicit Owner(std::shared_ptr<const void> object) noexcept : owned{std::move(object)} {}

  std::shared_ptr<const void> owned;
};

/// The source of a binding that marks a captured word as the address of memory that was already freed.
inline const Resource& stale_word() {
  static const auto& mark = *new Resource;
  return mark;
}

inline bool is_integer_type(const Parameter& type) noexcept {
  return type.category == Parameter::Category::signed_integer ||
         type.category == Parameter::Category::unsigned_integer;
}

/// Whether `binding` turns the integer value of its source into an element count or a grid size.
inline bool is_reading(const Binding& binding) noexcept {
  return binding.form == Binding::Form::value && binding.offset != 0;
}

template <class Unwanted>
void erase_bindings(Op& op, const Unwanted& unwanted) {
  const Binding* end = std::remove_if(op.bindings.begin(), op.bindings.end(), unwanted);
  op.bindings.resize(static_cast<std::size_t>(end - op.bindings.begin()));
}

/// Calls `visit` with each binding of `op`. For a binding to a pack, visits the pack's bindings instead.
template <class F>
void for_each_binding(const Op& op, const F& visit) {
  for (const Binding& binding : op.bindings) {
    if (binding.source->sort() == Resource::Sort::pack) {
      for_each_binding(as<PackSource>(binding.source).call, visit);
    } else {
      visit(binding);
    }
  }
}

/// Calls `visit` with `binding`, or with the pack's own bindings if `binding` refers to a pack.
template <class Visit>
void for_each_leaf(const Binding& binding, const Visit& visit) {
  if (binding.source->sort() != Resource::Sort::pack) return visit(binding);
  for_each_binding(as<PackSource>(binding.source).call, visit);
}

/// Calls `visit` with the source of each binding of `op` that has this sort, packs included.
template <class F>
void for_each_source(const Op& op, Resource::Sort sort, const F& visit) {
  for_each_binding(op, [&](const Binding& binding) {
    if (binding.source->sort() == sort) visit(binding.source);
  });
}

}  // namespace cudag::detail
