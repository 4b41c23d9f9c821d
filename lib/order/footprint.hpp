#pragma once

#include <algorithm>
#include <cudag/detail/operand.hpp>
#include <cudag/detail/seen_addresses.hpp>
#include <vector>

#include "driver/launch_record.hpp"
#include "graph/graph.hpp"
#include "graph/kind.hpp"
#include "graph/resolve.hpp"
#include "support/internals.hpp"

namespace cudag::detail {

/// Collects the memory that some work uses, to tell whether a host access must wait for that work.
class Footprint final : public MemoryUser {
 public:
  /// `params` gives the values of the `Param`s that `work` was resolved with.
  void add(const Work& work, const Environment& params);
  /// Adds the enabled nodes and their bodies, with `Param`s as they are now.
  void add(const Graph& graph);
  void add_raw_pointer(std::uintptr_t at) { raw_pointers_.push_back(at); }
  void add_written(ByteRange bytes) { runs_.push_back({bytes, true}); }
  void add_awaited(ByteRange word) { awaited_.push_back(word); }
  /// Marks the work as using all memory but the words that it waits for.
  void add_unknown() noexcept { unknown_ = true; }
  /// As `add_unknown`, but only for memory that the host can reach.
  void add_unknown_on_host() noexcept { unknown_on_host_ = true; }
  /// Marks the work as using every `__device__` and `__constant__` variable.
  void add_kernels() noexcept { has_kernels_ = true; }

  /// A word that the work waits for is no conflict, since the host may be the one to write it.
  [[nodiscard]] HostConflict conflict_with(const HostAccess& access) const override;
  [[nodiscard]] std::span<const ByteRange> awaited() const noexcept { return awaited_; }
  [[nodiscard]] bool has_raw_pointers() const noexcept { return !raw_pointers_.empty(); }

 private:
  struct Run {
    ByteRange bytes;
    bool written;
  };

  void add(const Binding& binding, const Environment& params);

  std::vector<Run> runs_;
  std::vector<std::uintptr_t> raw_pointers_;
  std::vector<ByteRange> awaited_;
  bool has_kernels_ = false;
  bool unknown_ = false;
  bool unknown_on_host_ = false;
};

/// Whether a kernel, task or host call takes memory whose elements may be pointers.
bool may_follow_stored_pointers(const Op& op);

/// Calls `visit` with each word among the arguments and operands of `work` that may be an address, and that
/// no binding gives.
template <class Visit>
void for_each_raw_address(const Work& work, const Visit& visit) {
  const Op& op = *work.op;
  const auto offer = [&](std::uint32_t position, bool is_pointer) {
    const auto word = load<std::uintptr_t>(work.fields + position);
    if (is_pointer ? word == 0 : !may_be_address(word)) return;
    const auto gives_it = [position](const Binding& binding) {
      return binding.position == position && binding.argument != Binding::no_argument &&
             binding.form != Binding::Form::value && binding.form != Binding::Form::object &&
             binding.source->sort() != Resource::Sort::other;
    };
    if (std::ranges::none_of(op.bindings, gives_it)) visit(word);
  };
  for (int operand = 0; operand < info(op.kind).operands; ++operand)
    offer((operand == 0 ? target_site : source_site).position, true);
  if (!op.subject || (op.kind != NodeKind::kernel && op.kind != NodeKind::task && op.kind != NodeKind::host))
    return;
  const auto& routine = as<Routine>(op.subject);
  for (const Parameter& parameter : routine.parameters) {
    for (std::uint32_t at = 0; at + sizeof(std::uintptr_t) <= parameter.size; at += sizeof(std::uintptr_t))
      offer(routine.start + parameter.offset + at, parameter.category == Parameter::Category::pointer);
  }
}

}  // namespace cudag::detail
