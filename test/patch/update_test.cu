#include "support/chain.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Axpy {
  __host__ __device__ void operator()(std::size_t i, float a, const float* x, float* y) const {
    y[i] += a * x[i];
  }
};

}  // namespace

TEST_CASE("a changed argument reaches the next launch in one driver call") {
  const Buffer<float> x{place(), 1024};
  const Buffer<float> y{place(), 1024};
  int runs = 0;

  const GraphDef g;
  const auto ones = g.fill(x, 1.0F);
  const auto zeros = g.fill(y, 0.0F);
  const auto axpy = g.for_each(1024, Axpy{}, 2.0F, x, y).named("axpy");
  const auto done = g.host([&runs] { ++runs; });
  (ones | zeros) >> axpy >> done;

  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(y.to_vector() == std::vector<float>(1024, 2.0F));

  axpy.set_arg(0, 3.0F);
  const UpdateReport report = exec.update(g);
  CHECK(report.route == Route::patched);
  CHECK(report.nodes_changed == 1);
  CHECK(report.driver_calls == 1);
  run(exec);
  CHECK(y.to_vector() == std::vector<float>(1024, 3.0F));
  CHECK(runs == 2);
}

TEST_CASE("an exec starts empty, and nothing changes it before update") {
  GraphExec empty{place()};
  CHECK(empty.empty());
  run(empty);
  check_refused(Errc::not_updatable, {"empty"}, [&] { empty.update(GraphDef{}, in_place); });
  CHECK(empty.update(GraphDef{}).route == Route::rebuilt);
  run(empty);

  Chain chain{3};
  chain.nodes[0].set_arg(1, 9);
  CHECK(chain.result() == 123);
  chain.nodes[0].set_arg(1, 1);
  CHECK(chain.after(Route::unchanged) == 123);
  CHECK(chain.report.driver_calls == 0);
  CHECK(chain.report.nodes_changed == 0);
}

TEST_CASE("a rebuild says why, and in_place refuses it with the exec unchanged") {
  Chain chain{3};
  auto& n = chain.nodes;
  n[0].set_arg(1, 7);
  n[2].set_enabled(false);
  std::string cause;
  unsigned expected = 72;
  SECTION("a new node") {
    chain.extend(4).named("late");
    cause = "\"late\" is new";
    expected = 724;
  }
  SECTION("another order") {
    n[0].succ() = {n[2]};
    n[1].succ() = {n[0]};
    cause = "\"n1\" -> \"n0\"";
    expected = 27;
  }
  SECTION("a lost order") {
    n[2].pred().clear();
    cause = "\"n1\" is no longer ordered before \"n2\"";
  }
  check_refused(Errc::not_updatable, {cause}, [&] { chain.exec.update(chain.graph, in_place); });
  CHECK(chain.result() == 123);
  CHECK(chain.after(Route::rebuilt) == expected);
  CHECK(chain.report.reason.find(cause) != std::string::npos);
}

TEST_CASE("execs of any age catch up, also past the end of the edit log") {
  Chain chain{3};
  GraphExec old = chain.graph.instantiate(place());
  chain.nodes[0].set_arg(1, 4);
  CHECK(chain.after(Route::patched) == 423);
  for (unsigned i = 0; i < 10'000; ++i) chain.nodes[2].set_arg(1, i % 10);
  CHECK(chain.after(Route::patched) == 429);
  CHECK(chain.report.nodes_changed == 1);
  chain.exec = std::move(old);
  CHECK(chain.after(Route::patched) == 429);
  CHECK(chain.report.nodes_changed == 2);
}
