#pragma once

#include <cudag/detail/memory.hpp>
#include <cudag/detail/view.hpp>
#include <span>
#include <vector>

#include "graph/symbols.hpp"

namespace cudag::detail {

/// If `binding` refers to a view, returns the view's call, and otherwise null. A view is a pack that the
/// library makes for a moving slice, an alternating buffer, a span or a `value_at`.
const Op* view_of(const Binding& binding) noexcept;

bool is_view(const Binding& binding, ViewKind kind) noexcept;

inline ViewFields fields_of_view(const Op& call) noexcept { return load<ViewFields>(call.fields.data()); }

/// The binding of the buffer that underlies a view. For an alternating buffer whose pass is not filled in
/// yet, this is the buffer of even passes. Returns `binding` itself if it is not a view of a buffer.
const Binding& base_of(const Binding& binding) noexcept;

/// Whether a repeat loop is in an odd or an even pass, which decides the buffer that `alternate` picks.
struct Parity {
  const Resource* loop;
  bool odd;
};

enum class Bounds : unsigned char {
  present,  ///< As the `Param`s are now.
  any,      ///< Whatever they are set to.
};

/// The buffers behind a view, each with the bytes that the view covers and with the access of `binding`. A
/// loop that is not among `passes` may be in any pass.
std::vector<Binding> parts_of(const Binding& binding, Bounds bounds, std::span<const Parity> passes = {});

/// The memory that the binding of a buffer or a view covers now, in any pass. A graph buffer has none yet.
std::vector<Slice> present_slices(const Binding& binding);

/// Whether the number of bytes that a binding of a view or a buffer gives can change with no edit of its
/// node.
bool size_can_change(const Binding& binding) noexcept;

/// The alignment that the pointer of a view has in every pass, wherever its slices move to, with the buffers
/// that its `Param`s hold now.
std::uint8_t alignment_of_view(const Binding& view);

/// Whether `op` takes a buffer that alternates with the passes of `loop`, or if that is null, of any loop.
bool alternates(const Op& op, const Resource* loop = nullptr);

/// Calls `edit(op, binding)` for each binding of `op`. A pack is copied, and the copy's bindings are edited.
/// `edit` erases a binding by resetting its source. `edit` and this function return whether
/// they changed anything.
template <class Edit>
bool edit_leaves(Op& op, const Edit& edit) {
  bool changed = false;
  for (Binding& binding : op.bindings) {
    if (binding.source->sort() != Resource::Sort::pack) {
      changed = edit(op, binding) || changed;
    } else if (Op call = as<PackSource>(binding.source).call; edit_leaves(call, edit)) {
      binding.source = make_pack_source(std::move(call));
      changed = true;
    }
  }
  erase_bindings(op, [](const Binding& binding) { return !binding.source; });
  return changed;
}

}  // namespace cudag::detail
