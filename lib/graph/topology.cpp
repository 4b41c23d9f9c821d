#include "graph/topology.hpp"

namespace cudag::detail {
namespace {

std::uint64_t key(std::uint32_t from, std::uint32_t to) noexcept { return std::uint64_t{from} << 32U | to; }

}  // namespace

std::uint32_t Topology::search(std::uint32_t from, std::uint32_t to) const noexcept {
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

void Topology::enter_in_index(std::uint32_t from, std::uint32_t to, std::uint32_t index) {
  if (!index_.empty()) {
    index_.emplace(key(from, to), index);
    return;
  }
  decltype(index_) complete{{key(from, to), index}};
  for (auto e = all_.head; e != none; e = edges_[e].all.next) {
    complete.emplace(key(edges_[e].from, edges_[e].to), e);
  }
  index_.swap(complete);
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
