#include <cctype>

#include "support/chain.hpp"
#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("disabling, removing and implied edges are patches") {
  Chain chain{6};
  auto& n = chain.nodes;
  n[1].set_enabled(false);
  CHECK(chain.after(Route::patched) == 13456);
  CHECK(chain.report.driver_calls == 1);
  n[1].set_enabled(true);
  n[2].bypass();
  n[5].destroy();
  CHECK(chain.after(Route::patched) == 1245);
  CHECK(chain.report.driver_calls == 3);
  CHECK(chain.after(Route::unchanged, chain.graph.clone()) == 1245);
  n[0] >> n[4];
  CHECK(chain.after(Route::patched) == 1245);
  CHECK(chain.report.driver_calls == 0);
  n[1] >> n[4];
  n[3].destroy();
  CHECK(chain.after(Route::patched) == 125);
}

TEST_CASE("removed nodes are dropped once they are more than 32 and more than a quarter") {
  Chain chain{140};
  for (int i = 0; i < 35; ++i) chain.nodes[i].destroy();
  CHECK(chain.exec.update(chain.graph).route == Route::patched);
  chain.nodes[35].destroy();
  CHECK(chain.exec.update(chain.graph, in_place).route == Route::patched);
  for (int i = 36; i < 138; ++i) chain.nodes[i].destroy();
  CHECK(chain.after(Route::rebuilt) == 45);
  CHECK(chain.report.nodes_changed == 2);
}

TEST_CASE("a disabled node does nothing, and still orders its neighbours") {
  const bool in_body = GENERATE(false, true);
  const Location memory = GENERATE(false, true) ? Location{Host{}} : place();
  const Buffer<unsigned> cells{memory, 4};
  const auto cell = [&](std::size_t i) { return cells.slice(i, 1); };
  const auto slow = [] __host__ __device__(std::size_t, unsigned* out) {
    dawdle(400'000);
    *out = 1;
  };
  std::string wrong;
  for (const std::string_view middle :
       {"f", "c", "k", "w", "ff", "fc", "cf", "fk", "kf", "Ff", "fF", "Cf", "fC", "Fk", "kF", "Ck", "Fc"}) {
    for (const char last : {'K', 'C', 'F'}) {
      const GraphDef g;
      const GraphDef body = in_body ? g.if_then(g.condition(1)).then_body() : g;
      Flow flow = body.for_each(1, slow, cell(0));
      // A capital is enabled. The wide fill is a kernel to the driver.
      for (const char kind : middle) {
        const Buffer<unsigned> to = cell(std::isupper(kind) != 0 ? 3 : 2);
        Node node = body.join();
        if (std::tolower(kind) == 'f') node = body.fill(to, 9U);
        if (std::tolower(kind) == 'c') node = body.copy(to, cell(0));
        if (kind == 'k') node = body.for_each(1, Add{}, to, 9);
        if (kind == 'w') node = body.fill(filled(1, 0.0), 9.0);
        node.set_enabled(std::isupper(kind) != 0);
        flow = flow >> node;
      }
      if (last == 'K') flow >> body.for_each(1, AddFrom{}, cell(1), cell(0));
      if (last == 'C') flow >> body.copy(cell(1), cell(0));
      if (last == 'F') flow >> body.fill(cell(0), 5U);
      cells.assign({0U, 0U, 0U, 0U});
      GraphExec exec = g.instantiate(place(), {.programmatic_edges = false});
      run(exec);
      const std::vector<unsigned> got = cells.to_vector();
      if (got[2] != 0 || (last == 'F' ? got[0] != 5 : got[1] != 1))
        (wrong += middle) += {last, got[2] != 0 ? '!' : ' ', ' '};
    }
  }
  INFO("in a body: " << in_body << ", memory on " << to_string(memory));
  CHECK(wrong == "");
}
