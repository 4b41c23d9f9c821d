#pragma once

#include "support/random_items.hpp"

// What a launch must do, worked out from the description alone. It calls neither cudag nor the kernels.

namespace cudag::test::randomized {

inline void compute(const Scope& scope, const Shared& shared, Cells& cells);

inline void compute_bodies(const Item& item, const Shared& shared, Cells& cells) {
  const unsigned choice = cells[item.from] % 3;
  unsigned arm = 0;
  if (item.kind == Kind::switch_on) arm = choice;
  if (item.kind == Kind::if_then || item.kind == Kind::if_else) arm = choice == 0 ? 1 : 0;
  if (arm >= item.bodies.size()) return;
  for (unsigned pass = 0; pass < (item.kind == Kind::loop ? loop_passes : 1); ++pass)
    compute(item.bodies[arm], shared, cells);
}

inline void compute(const Scope& scope, const Shared& shared, Cells& cells) {
  for (const Item& item : scope.items) {
    if (!item.enabled || item.idle) continue;
    unsigned value = item.source == Source::param ? 0 : item.value;
    if (item.source != Source::plain) value ^= shared.value;
    unsigned& to = cells[item.to];
    const unsigned from = cells[item.moving ? shared.cell : item.from];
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
        compute_bodies(item, shared, cells);
        break;
    }
  }
}

}  // namespace cudag::test::randomized
