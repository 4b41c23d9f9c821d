#pragma once

#include <cudag/node.hpp>

namespace cudag::detail {

/// The ends and length of a doubly linked list whose entries live in an array.
struct List {
  std::uint32_t head = none;
  std::uint32_t tail = none;
  std::uint32_t size = 0;
};

struct Links {
  std::uint32_t previous = none;
  std::uint32_t next = none;
};

/// Appends `entry`, which is `entries[index]`.
template <auto Member, class Array, class Entry>
void link_back(List& list, Array& entries, Entry& entry, std::uint32_t index) noexcept {
  const std::uint32_t tail = list.tail;
  entry.*Member = {tail, none};
  (tail == none ? list.head : (entries[tail].*Member).next) = index;
  list.tail = index;
  ++list.size;
}

/// Puts `index` after `previous`, or first if that is `none`.
template <auto Member, class Array>
void link_after(List& list, Array& entries, std::uint32_t previous, std::uint32_t index) noexcept {
  std::uint32_t& forward = previous == none ? list.head : (entries[previous].*Member).next;
  entries[index].*Member = {previous, forward};
  (forward == none ? list.tail : (entries[forward].*Member).previous) = index;
  forward = index;
  ++list.size;
}

template <auto Member, class Array>
void unlink(List& list, Array& entries, std::uint32_t index) noexcept {
  const Links links = entries[index].*Member;
  (links.previous == none ? list.head : (entries[links.previous].*Member).next) = links.next;
  (links.next == none ? list.tail : (entries[links.next].*Member).previous) = links.previous;
  --list.size;
}

}  // namespace cudag::detail
