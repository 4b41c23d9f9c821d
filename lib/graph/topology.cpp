#include "graph/topology.hpp"

namespace cudag::detail {
namespace {

constexpr std::uint32_t longest_scan = 32;

std::uint64_t key(std::uint32_t from, std::uint32_t to) noexcept { return std::uint64_t{from} << 32U | to; }

}  // namespace

void Topology::open(std::uint32_t slot, std::uint64_t serial) {
  if (slot == vertices_.size()) vertices_.emplace_back();
  order_.place(slot, serial);
}

std::uint32_t Topology::find(std::uint32_t from, std::uint32_t to) const noexcept {
  if (!index_.empty()) {
    const auto found = index_.find(key(from, to));
    return found == index_.end() ? none : found->second;
  }
  if (out(from).size < in(to).size) {
    auto e = out(from).head;
    while (e != none && edges_[e].to != to) e = edges_[e].out.next;
    return e;
  }
  auto e = in(to).head;
  while (e != none && edges_[e].from != from) e = edges_[e].in.next;
  return e;
}

bool Topology::add(std::uint32_t from, std::uint32_t to, EdgeKind kind, std::uint64_t serial) {
  if (!order_.admit(*this, from, to)) return false;
  if (free_ == none) {
    edges_.emplace_back();
    free_ = edges_.size() - 1;
  }
  const std::uint32_t index = free_;
  if (!index_.empty()) {
    index_.emplace(key(from, to), index);
  } else if (out(from).size > longest_scan && in(to).size > longest_scan) {
    decltype(index_) complete{{key(from, to), index}};
    for (auto e = all_.head; e != none; e = edges_[e].all.next) {
      complete.emplace(key(edges_[e].from, edges_[e].to), e);
    }
    index_.swap(complete);
  }

  EdgeRecord& edge = edges_[index];
  free_ = edge.all.next;
  edge.from = from;
  edge.to = to;
  edge.serial = serial & ((std::uint64_t{1} << 56U) - 1);
  edge.kind = kind;
  link_back<&EdgeRecord::out>(vertices_[from].out, edges_, index);
  link_back<&EdgeRecord::in>(vertices_[to].in, edges_, index);
  link_back<&EdgeRecord::all>(all_, edges_, index);
  return true;
}

void Topology::erase(std::uint32_t index) noexcept {
  EdgeRecord& edge = edges_[index];
  if (!index_.empty()) index_.erase(key(edge.from, edge.to));
  unlink<&EdgeRecord::out>(vertices_[edge.from].out, edges_, index);
  unlink<&EdgeRecord::in>(vertices_[edge.to].in, edges_, index);
  unlink<&EdgeRecord::all>(all_, edges_, index);
  edge.serial = 0;
  edge.all.next = std::exchange(free_, index);
}

}  // namespace cudag::detail
