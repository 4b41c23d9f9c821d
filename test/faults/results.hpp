#pragma once

#include "support/random_rounds.hpp"

namespace cudag::test::randomized {

template <class Exec>
Cells result_of(Exec& exec, const RandomGraph& model) {
  const Stream stream{place()};
  model.write(first_values);
  exec.launch(stream);
  stream.sync();
  return model.read();
}

inline Cells expected_of(const RandomGraph& model) {
  Cells cells = first_values;
  model.compute(cells);
  return cells;
}

}  // namespace cudag::test::randomized
