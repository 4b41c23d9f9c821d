#pragma once

#include <cstddef>
#include <vector>

inline constexpr int unreached = -1;

/// A directed graph in compressed rows.
struct Network {
  [[nodiscard]] std::size_t size() const { return offsets.size() - 1; }

  std::vector<unsigned> offsets{0};
  std::vector<unsigned> targets;
};

/// A square grid with some of its streets closed, and a few long roads.
Network road_network(unsigned side);

std::vector<int> levels_by_boost(const Network& network, unsigned source);
