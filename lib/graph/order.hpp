#pragma once

#include <span>

#include "graph/list.hpp"
#include "graph/part_ranks.hpp"
#include "support/chunked_vector.hpp"

namespace cudag::detail {

class Topology;

/// Detects a cycle at the edge that would close it, by giving each slot a rank that rises along every edge.
/// The ranks take three forms in turn. While all edges lead from earlier slots to later ones, as in most
/// graphs, a slot is its own rank and nothing is stored. While backward edges only join unconnected parts,
/// `PartRanks` keeps the ranks. After that the slots lie in a linked list, with gaps between their ranks. An
/// edge that agrees with the list costs nothing. For any other edge, two searches start from its ends and
/// advance at equal cost until they pass each other, and only the slots that they visited are moved.
class Order {
 public:
  /// Gives a rank to `slot`, which has no edges.
  void place(std::uint32_t slot) {
    if (form_ != Form::slots) put_last(slot);
  }

  /// The rank of `slot`, which is valid until the next node or edge is added.
  [[nodiscard]] std::int64_t rank(std::uint32_t slot) const noexcept {
    return form_ == Form::slots ? slot : form_ == Form::list ? entries_[slot].rank : parts_.rank(slot);
  }

  /// Makes the ranks fit a new edge. Returns false if it would close a cycle.
  [[nodiscard]] bool admit(const Topology& topology, std::uint32_t from, std::uint32_t to) {
    return (form_ == Form::slots && from < to) || adjust(topology, from, to);
  }

 private:
  class Search;

  struct Entry {
    std::int64_t rank = 0;
    std::uint64_t search = 0;  // The number of the last search that reached this slot.
    Links links;
  };

  enum class Form : unsigned char { slots, parts, list };

  void find_parts(const Topology& topology);
  void make_list(const Topology& topology);
  void put_last(std::uint32_t slot);
  [[nodiscard]] bool adjust(const Topology& topology, std::uint32_t from, std::uint32_t to);
  void insert_after(std::uint32_t previous, std::span<const std::uint32_t> slots) noexcept;
  void make_room(std::uint32_t first, std::uint32_t last, std::int64_t count, std::int64_t near) noexcept;
  void spread(std::uint32_t first, std::int64_t count, std::int64_t below, std::int64_t gap) noexcept;

  Form form_ = Form::slots;
  PartRanks parts_;
  ChunkedVector<Entry> entries_;
  List list_;
  std::uint64_t searches_ = 0;
};

}  // namespace cudag::detail
