#ifdef CUDAG_TEST_SOLVERS

#include <cmath>

#include "order/cholesky.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a tiled Cholesky factorization with no hand-written edge matches cuSOLVER", "[gpu]") {
  constexpr int n = TiledCholesky::order;
  std::vector<double> plain(std::size_t{n} * n);
  std::vector<double> tiled(plain.size());
  for (int column = 0; column < n; ++column) {
    for (int row = 0; row < n; ++row) {
      plain[column * n + row] = tiled[TiledCholesky::place_of(row, column)] =
          std::cos(row * column) + (row == column ? n : 0);
    }
  }
  const TiledCholesky cholesky;
  const Buffer<double> reference{place(), plain};
  const Buffer<double> scratch{place(), cholesky.scratch_size(n)};
  const auto info = filled(TiledCholesky::tiles, -1);
  const Stream stream{place()};
  cholesky.factor(stream.native_handle(), n, reference.data(), scratch.data(), info.data());
  stream.sync();

  const Buffer<double> matrix{place(), tiled};
  const GraphDef g = cholesky.describe(matrix, info);
  REQUIRE(g.edges().empty());
  g.order_by_data();
  CHECK(g.hazards().empty());
  CHECK(unknown_accesses(g).empty());
  CHECK(g.nodes().front().succ().size() == TiledCholesky::tiles - 1);
  run(g);

  CHECK(info.to_vector() == std::vector(TiledCholesky::tiles, 0));
  plain = reference.to_vector();
  tiled = matrix.to_vector();
  std::size_t wrong = 0;
  for (int column = 0; column < n; ++column) {
    for (int row = column; row < n; ++row) {
      wrong +=
          std::abs(plain[column * n + row] - tiled[TiledCholesky::place_of(row, column)]) < 1e-11 ? 0 : 1;
    }
  }
  CHECK(wrong == 0);
}

#endif
