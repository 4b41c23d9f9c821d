#pragma once

#include <cudag/node.hpp>
#include <iterator>
#include <span>

namespace cudag::detail {

/// A position in one of a graph's lists, which stays valid while the list is edited. The cursor skips removed
/// entries, and stops before the entries that were added after its creation.
class CUDAG_API Cursor {
 public:
  enum class List : unsigned char { nodes, edges, pred, succ };

  Cursor() = default;
  Cursor(std::shared_ptr<Graph> graph, List list, NodeId owner = {});

  void advance();
  void read(Node& node) const;
  void read(Edge& edge) const;

  friend bool operator==(const Cursor& a, const Cursor& b) noexcept { return a.at_.serial == b.at_.serial; }

 private:
  struct Entry {
    std::uint32_t index = none;
    std::uint64_t serial = 0;
  };
  [[nodiscard]] Entry entry(std::uint32_t index) const;
  [[nodiscard]] Entry first() const;
  [[nodiscard]] Entry after(Entry entry) const;
  [[nodiscard]] bool present(Entry entry) const;
  void arrive(Entry entry);

  std::shared_ptr<Graph> graph_;
  NodeId owner_;
  Entry at_;
  Entry next_;
  std::uint64_t last_serial_ = 0;
  NodeId from_;
  NodeId to_;
  EdgeKind kind_ = EdgeKind::full;
  List list_ = List::nodes;
};

template <class Member>
class CursorIterator {
 public:
  using value_type = Member;
  using reference = Member;
  using difference_type = std::ptrdiff_t;
  using iterator_concept = std::forward_iterator_tag;
  using iterator_category = std::input_iterator_tag;

  struct pointer {
    Member value;
    const Member* operator->() const noexcept { return &value; }
  };

  CursorIterator() = default;
  explicit CursorIterator(Cursor cursor) noexcept : cursor_{std::move(cursor)} {}

  Member operator*() const {
    Member value;
    cursor_.read(value);
    return value;
  }
  pointer operator->() const { return {**this}; }
  CursorIterator& operator++() {
    cursor_.advance();
    return *this;
  }
  CursorIterator operator++(int) {
    CursorIterator before = *this;
    cursor_.advance();
    return before;
  }
  friend bool operator==(const CursorIterator&, const CursorIterator&) = default;

 private:
  Cursor cursor_;
};

CUDAG_API std::size_t list_size(const Graph& graph, Cursor::List list) noexcept;

}  // namespace cudag::detail
