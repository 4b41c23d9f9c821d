// Points a graph at other memory. Like capture, rebind finds addresses among plain bytes.

#include <algorithm>

#include "capture/pointer_tables.hpp"
#include "capture/range_ends.hpp"
#include "driver/context.hpp"
#include "graph/kind.hpp"
#include "graph/live_node.hpp"
#include "graph/pointer_alignment.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "kernels/function.hpp"
#include "kinds/fields.hpp"
#include "kinds/raw_words.hpp"
#include "order/uses.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

/// Whether `slice` is an empty slice that marks the end of a range. If the next argument is a later empty
/// slice of the same buffer, `slice` marks a start instead.
bool is_end(const Op& op, const Binding& slice) noexcept {
  return slice.bytes == 0 && slice.offset > 0 && std::ranges::none_of(op.bindings, [&](const Binding& next) {
           return next.position == slice.position + sizeof(std::uintptr_t) && next.source == slice.source &&
                  next.bytes == 0 && next.offset > slice.offset;
         });
}

/// A pack for an address that may belong to the buffer or to its neighbour. The pack returns that address
/// while the `Param` still holds the same buffer, and throws once the buffer has moved.
class DoubtfulWord final : public PackRoutine {
 public:
  DoubtfulWord(std::uintptr_t word, std::string doubt) : word_{word}, doubt_{std::move(doubt)} {
    parameters = Signature<std::byte*>::parameters;
    result_bytes = sizeof word;
  }

  void evaluate(const Work& arguments, std::byte* result) const override {
    if (load<std::uintptr_t>(arguments.fields) != word_)
      fail(Errc::bad_argument, "it was rebound to a Param that has now moved, but ", doubt_);
    store(result, word_);
  }

 private:
  std::uintptr_t word_;
  std::string doubt_;
};

bool is_captured_kernel(const Op& op) noexcept {
  return op.kind == NodeKind::kernel && as<Function>(op.subject).captured_on().has_value();
}

std::uintptr_t start_of(const Binding& memory) noexcept {
  return address(as<Memory>(memory.source).data) + memory.offset;
}

/// Whether a capture took the pointer of `memory` for the start of one of its buffers, though it also ends
/// another that the kernel takes.
bool may_be_captured_end(const Op& op, const Binding& memory) noexcept {
  return memory.alignment() != 0 && std::ranges::any_of(op.bindings, [&](const Binding& lower) {
           return lower.source->sort() == Resource::Sort::memory && lower.bytes > 0 &&
                  start_of(lower) + lower.bytes == start_of(memory);
         });
}

class Rebinder {
 public:
  Rebinder(const Graph& top, const Slice& from, const Op& to, const RebindOptions& options)
      : top_{top},
        begin_{address(from.data)},
        end_{begin_ + from.bytes},
        ends_{from, options.pointer_pairs},
        tables_{from} {
    Bytes scratch;
    const Work work = resolve(to, WithoutExec{}, scratch);
    to_address_ = load<std::uintptr_t>(work.fields);
    to_bytes_ = load<std::size_t>(work.fields + sizeof to_address_);
    if (!to.bindings.empty()) to_ = to.bindings[0];
  }

  void prepare(Graph& graph) {
    graph.for_each_node([&](std::uint32_t slot, const NodeRecord& record) {
      blaming([&] { return text("cannot rebind ", label_within(top_, graph, slot)); },
              [&] {
                tables_.check(record.op);
                std::optional<Op> op = moved(record.op);
                if (!op) return;
                Bytes scratch;
                if (info(op->kind).operands > 0) check_fields(resolve(*op, WithoutExec{}, scratch));
                edits_.push_back({&graph, slot, std::move(*op)});
              });
      for (const GraphPtr& body : record.bodies()) prepare(*body);
    });
  }

  std::size_t commit() noexcept {
    for (auto& [graph, slot, op] : edits_) {
      NodeRecord& record = graph->edit(slot);
      ++record.address_sets;
      std::swap(record.op, op);
    }
    return edits_.size();
  }

 private:
  struct Edit {
    Graph* graph;
    std::uint32_t slot;
    Op op;
  };

  /// Returns a copy of `op` that uses the new buffer, or nothing if `op` does not use the old one.
  [[nodiscard]] std::optional<Op> moved(const Op& op) const {
    std::optional<Op> result;
    const auto edited = [&]() -> Op& { return result ? *result : result.emplace(op); };
    for (std::size_t i = 0; i < op.bindings.size(); ++i) {
      const Binding& binding = op.bindings[i];
      if (binding.source->sort() == Resource::Sort::pack) {
        if (std::optional<Op> call = moved(as<PackSource>(binding.source).call))
          edited().bindings[i].source = make_pack_source(std::move(*call));
      } else if (binding.source->sort() == Resource::Sort::memory) {
        const std::uintptr_t start = start_of(binding);
        if ((start == begin_ || start == end_) && may_be_captured_end(op, binding)) {
          const Site site{binding.position, binding.argument, binding.access};
          if (!moves_with_buffer(op, site)) continue;
          Binding word = binding;
          word.bytes = std::min(binding.bytes, end_ - start);
          edited().bindings[i] = unless_in_doubt(op, bound(edited(), word, start));
        } else if (is_end(op, binding) ? start > begin_ && start <= end_ : overlaps(start, binding.bytes)) {
          edited().bindings[i] = bound(edited(), binding, start);
        }
      }
    }
    const auto bound_raw = [&](Site site, std::uintptr_t start, std::size_t bytes) {
      return bound(edited(), {{}, 0, bytes, site.position, site.argument, Binding::Form::owner, site.access},
                   start);
    };
    for (int operand = 0; operand < info(op.kind).operands; ++operand) {
      Site site = operand == 0 ? target_site : source_site;
      const auto region = load<Region>(&op.fields[site.position]);
      const std::size_t bytes = extent(rows_of(region));
      if (is_bound(op, site.position) || !overlaps(address(region.data), bytes)) continue;
      erase_bindings(edited(), [&](const Binding& binding) { return binding.argument == site.argument; });
      edited().bindings.push_back(bound_raw(site, address(region.data), bytes));
      store(&edited().fields[site.position + offsetof(Region, bytes)], bytes);
    }
    for_each_word(op, [&](Site site, std::uintptr_t word) {
      if (op.kind == NodeKind::fill) return edited().bindings.push_back(bound_raw(site, word, end_ - word));
      if (!moves_with_buffer(op, site)) return;
      check_not_in_object(op, site);
      edited().bindings.push_back(unless_in_doubt(op, bound_raw(site, word, end_ - word)));
    });
    return result;
  }

  /// Whether to bind the word at `site`. Throws if its owner is in doubt, unless the new buffer is a `Param`
  /// that still has the old address.
  [[nodiscard]] bool moves_with_buffer(const Op& call, Site site) const {
    const RangeEnds::Owner owner = ends_.owner_of(call, site);
    if (owner == RangeEnds::Owner::in_doubt && (!to_.symbolic() || to_address_ != begin_))
      fail(Errc::bad_argument, ends_.doubt_about(call, site));
    return owner != RangeEnds::Owner::neighbour;
  }

  /// Returns `binding`. If the owner of its word is in doubt, wraps it in a `DoubtfulWord` first.
  [[nodiscard]] Binding unless_in_doubt(const Op& call, Binding binding) const {
    const Site site{binding.position, binding.argument, binding.access};
    if (ends_.owner_of(call, site) != RangeEnds::Owner::in_doubt) return binding;
    Op guard{NodeKind::empty, sizeof(std::uintptr_t)};
    guard.subject = std::make_shared<DoubtfulWord>(load<std::uintptr_t>(&call.fields[site.position]),
                                                   ends_.doubt_about(call, site));
    binding.position = binding.argument = 0;
    guard.bindings.push_back(std::move(binding));
    return {make_pack_source(std::move(guard)),
            0,
            0,
            site.position,
            site.argument,
            Binding::Form::value,
            site.access};
  }

  [[nodiscard]] bool overlaps(std::uintptr_t start, std::size_t bytes) const {
    if (bytes == 0) return start >= begin_ && start < end_;
    if (start >= end_ || start + bytes <= begin_ || begin_ == end_) return false;
    if (start >= begin_ && start + bytes <= end_) return true;
    fail(Errc::bad_argument, "it takes ", bytes,
         " bytes of which only some are in the buffer: rebind all of ", "them, or give the node a slice");
  }

  static bool is_bound(const Op& op, std::uint32_t position) noexcept {
    return std::ranges::any_of(op.bindings, [position](const Binding& binding) {
      return binding.position == position && binding.argument != Binding::no_argument &&
             (binding.source->sort() != Resource::Sort::other || binding.source.get() == &stale_word());
    });
  }

  /// Calls `visit` with each word of an argument or a fill's value that no binding gives, and that is in the
  /// buffer or is at its end.
  template <class Visit>
  void for_each_word(const Op& op, const Visit& visit) const {
    for (std::uint32_t at = source_site.position;
         op.kind == NodeKind::fill && at + sizeof end_ <= op.fields.size(); at += sizeof end_) {
      const auto word = load<std::uintptr_t>(&op.fields[at]);
      if (word >= begin_ && word < end_ && !is_bound(op, at))
        visit(Site{at, source_site.argument, Access::none}, word);
    }
    if (!has_arguments(op) || begin_ == end_) return;
    const auto& routine = as<Routine>(op.subject);
    for (std::size_t i = routine.hidden > 0 ? routine.hidden - 1 : 0; i < routine.parameters.size(); ++i) {
      const Parameter& parameter = routine.parameters[i];
      for (std::uint32_t at = 0; at + sizeof(std::uintptr_t) <= parameter.size; ++at) {
        const Site site{routine.start + parameter.offset + at, static_cast<std::uint16_t>(i),
                        parameter.access()};
        const auto word = load<std::uintptr_t>(&op.fields[site.position]);
        // Neighbouring numbers can look like an address when read unaligned, so in a packed struct only the
        // buffer's exact start counts.
        const bool found = at % sizeof word == 0 ? word >= begin_ && word <= end_ : word == begin_;
        if (found && !is_bound(op, site.position)) visit(site, word);
      }
    }
  }

  static void check_not_in_object(const Op& op, Site site) {
    for (const Binding& binding : op.bindings) {
      if (binding.form == Binding::Form::object && binding.argument == site.argument)
        fail(Errc::unsupported, "a lambda has captured a pointer to the buffer: pass it as an argument");
    }
  }

  /// Returns the binding to the new buffer that replaces `old`, whose address is `start`. Also writes the new
  /// address into the fields of `op`.
  Binding bound(Op& op, Binding old, std::uintptr_t start) const {
    const std::size_t offset = start - begin_;
    if (offset + old.bytes > to_bytes_ || !to_.source) {
      fail(Errc::bad_argument, "it may use ", offset + old.bytes,
           " bytes of the buffer, and the new one has ", to_bytes_);
    }
    old.source = to_.source;
    old.offset = to_.offset + offset;
    if (old.argument == Binding::no_argument) return old;
    if (is_captured_kernel(op)) {
      if (old.alignment() == 0) old.set_alignment(alignment_of(start));
      check_alignment(to_address_ + offset, old.alignment());
    }
    old.form = to_.symbolic() ? Binding::Form::pointer : Binding::Form::owner;
    store(&op.fields[old.position], to_.symbolic() ? 0 : to_address_ + offset);
    return old;
  }

  const Graph& top_;
  std::uintptr_t begin_;
  std::uintptr_t end_;
  RangeEnds ends_;
  PointerTables tables_;
  Binding to_;
  std::uintptr_t to_address_ = 0;
  std::size_t to_bytes_ = 0;
  std::vector<Edit> edits_;
};

}  // namespace
}  // namespace detail

std::size_t GraphDef::rebind_slice(const detail::Slice& from, const detail::Op& to,
                                   const RebindOptions& options) const {
  graph_->check_valid();
  detail::Rebinder rebinder{*graph_, from, to, options};
  rebinder.prepare(*graph_);
  return rebinder.commit();
}

}  // namespace cudag
