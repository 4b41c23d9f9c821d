#pragma once

#include <array>
#include <cudag/cudag.hpp>
#include <vector>

namespace example {

inline constexpr std::size_t cells = std::size_t{1} << 16U;

/// An arc of a ring in which heat spreads. Each of its two fields has `cells` cells between two
/// ghosts, which mirror the neighbours' ends. A sweep reads one field and writes the other.
struct Arc {
  cudag::Device device;
  std::array<cudag::Buffer<float>, 2> fields;
};

using Ring = std::vector<Arc>;

struct Diffuse {
  __host__ __device__ void operator()(std::size_t i, const float* from, float* to) const {
    to[i] = (from[i] + from[i + 1] + from[i + 2]) / 3;
  }
};

/// A cell of one arc that goes to a ghost of another.
struct Halo {
  std::size_t neighbour;
  cudag::Buffer<float> ghost;
  cudag::Buffer<float> cell;
};

/// What arc `a` sends after it has written `field`.
inline std::array<Halo, 2> halos_of(const Ring& ring, std::size_t a, int field) {
  const auto at = [&](std::size_t arc, std::size_t i) { return ring[arc].fields.at(field).slice(i, 1); };
  const std::size_t left = (a + ring.size() - 1) % ring.size();
  const std::size_t right = (a + 1) % ring.size();
  return {{{left, at(left, cells + 1), at(a, 1)}, {right, at(right, 0), at(a, cells)}}};
}

}  // namespace example
