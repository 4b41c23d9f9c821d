#pragma once

#include "support/random_items.hpp"

// What a launch must do, worked out from the description alone. It calls neither cudag nor the kernels.

namespace cudag::test::randomized {

inline void compute(const Scope& scope, const Shared& shared, Cells& cells, unsigned index = 0);

inline unsigned value_for(const Item& item, const Shared& shared, const Cells& cells, unsigned index) {
  const std::array by_source{
      item.value,       shared.value, item.value ^ shared.value, item.value + shared.value,
      cells[item.from], index};
  return by_source.at(static_cast<unsigned>(item.source));
}

inline void compute_bodies(const Item& item, const Shared& shared, Cells& cells, unsigned index) {
  if (item.kind == Kind::repeat) {
    const unsigned passes = value_for(item, shared, cells, index) % repeat_modulus;
    for (unsigned pass = 0; pass < passes; ++pass) compute(item.bodies[0], shared, cells, pass);
    return;
  }
  const unsigned choice = cells[item.from] % 3;
  unsigned arm = 0;
  if (item.kind == Kind::switch_on) arm = choice;
  if (item.kind == Kind::if_then || item.kind == Kind::if_else) arm = choice == 0 ? 1 : 0;
  if (arm >= item.bodies.size()) return;
  for (unsigned pass = 0; pass < (item.kind == Kind::loop ? loop_passes : 1); ++pass)
    compute(item.bodies[arm], shared, cells, index);
}

inline void compute(const Scope& scope, const Shared& shared, Cells& cells, unsigned index) {
  for (const Item& item : scope.items) {
    if (!item.enabled || item.idle || (item.gated && (shared.cell + item.value) % 2 == 0)) continue;
    const unsigned value = value_for(item, shared, cells, index);
    const bool swapped = item.alternating && index % 2 == 1;
    unsigned& to = cells[swapped ? item.from : item.to];
    const unsigned from = cells[swapped ? item.to : item.moving ? shared.cell : item.from];
    switch (facts(item.kind).effect) {
      case Effect::none:
        break;
      case Effect::mix:
        to = to * 31 + from + value + item.cluster;
        break;
      case Effect::digest:
        for (unsigned cell = 0; cell <= managed_cell; ++cell) to = to * 33 + cells[cell];
        break;
      case Effect::copy:
        to = from;
        break;
      case Effect::fill:
        to = value;
        break;
      case Effect::host:
        to = to * 7 + value;
        break;
      case Effect::bodies:
        compute_bodies(item, shared, cells, index);
        break;
    }
  }
}

}  // namespace cudag::test::randomized
