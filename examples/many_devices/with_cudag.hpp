#pragma once

#include <cudag/cudag.hpp>

#include "many_devices/ring.hpp"

namespace example {

inline cudag::GraphExec two_sweeps(const Ring& ring) {
  const cudag::GraphDef g;
  for (const int to : {1, 0}) {
    for (std::size_t a = 0; a < ring.size(); ++a) {
      const auto& [device, fields] = ring[a];
      g.for_each(cells, Diffuse{}, fields.at(1 - to), fields.at(to).slice(1, cells)).set_device(device);
      for (const Halo& halo : halos_of(ring, a, to)) g.copy(halo.ghost, halo.cell).set_device(device);
    }
  }
  g.order_by_data();
  return g.instantiate(ring[0].device);
}

}  // namespace example
