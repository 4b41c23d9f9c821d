#include "support/random_rounds.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace cudag::test::randomized;

namespace {

/// Edits one graph under several execs that are updated at different times.
void edit_and_compare(RandomGraph& model, const Choose& choose, std::map<Route, int>& routes) {
  constexpr std::array names{"default options", "device patching", "checks", "no cache and no passes"};
  const Features& features = model.features();
  const ExecOptions defaults{.programmatic_edges = features.programmatic_edges};
  ExecOptions patching = defaults;
  patching.device_patching = features.device_patching;
  ExecOptions checking = defaults;
  checking.checked = features.checked;
  std::array<GraphExec, names.size()> execs{
      GraphExec{place(), defaults}, GraphExec{place(), patching}, GraphExec{place(), checking},
      GraphExec{place(), {.cache_size = 0, .drop_implied_edges = false, .programmatic_edges = false}}};
  Rounds<GraphExec> rounds{model, choose, routes};
  for (int round = 0; round < 40; ++round) {
    const unsigned which = choose(names.size());
    model.note("round " + std::to_string(round) + ", on the exec with " + names.at(which));
    rounds.play(execs.at(which));

    if (round % 8 != 0) continue;
    Cells expected = first_values;
    model.compute(expected);
    model.write(first_values);
    model.note("launch a fresh exec");
    GraphExec fresh = model.graph().instantiate(place(), defaults);
    run(fresh);
    require_cells(model.read(), expected, "from a fresh exec");
  }
}

void check_seeds(unsigned count, Sizes sizes, const Features& features) {
  std::map<Route, int> routes;
  for_each_seed(count, sizes, features,
                [&](RandomGraph& model, const Choose& choose) { edit_and_compare(model, choose, routes); });
  check_routes(routes);
}

}  // namespace

TEST_CASE("after any edits, an updated exec does what a fresh one does", "[random]") {
  check_seeds(20, {2, 31}, features_from_environment());
}

TEST_CASE("after any edits of a graph of kernels, copies and fills, it does too", "[random]") {
  Features features = features_from_environment();
  features.host_work = false;
  check_seeds(10, {2, 48}, features);
}
