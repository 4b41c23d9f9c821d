#include "support/random_rounds.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace cudag::test::randomized;

namespace {

/// Edits one graph under several execs that are updated at different times.
/// Gives the number of insertions that took no instantiation.
int edit_and_compare(RandomGraph& model, const Choose& choose, std::map<Route, int>& routes) {
  constexpr std::array names{"default options",        "device patching", "checks",
                             "no cache and no passes", "small pieces",    "pieces from the start"};
  const Features& features = model.features();
  const ExecOptions defaults{.programmatic_edges = features.programmatic_edges,
                             .optimize = features.optimize};
  ExecOptions patching = defaults;
  patching.device_patching = features.device_patching;
  ExecOptions checking = defaults;
  checking.checked = features.checked;
  const auto in_pieces = [&](ExecOptions options, Reshaping reshaping) {
    options.reshaping = features.pieces ? reshaping : Reshaping::whole;
    options.piece_size = 1 + choose(8);
    return options;
  };
  std::array<GraphExec, names.size()> execs{
      GraphExec{place(), defaults},
      GraphExec{place(), patching},
      GraphExec{place(), checking},
      GraphExec{
          place(),
          {.cache_size = 0, .drop_implied_edges = false, .programmatic_edges = false, .optimize = false}},
      GraphExec{place(), in_pieces(defaults, Reshaping::adaptive)},
      GraphExec{place(), in_pieces(choose(2) == 0 ? patching : checking, Reshaping::expected)}};
  Rounds<GraphExec> rounds{model, choose, routes};
  for (int round = 0; round < 48; ++round) {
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
  return rounds.insertions_in_place;
}

void check_seeds(unsigned count, Sizes sizes, const Features& features) {
  std::map<Route, int> routes;
  int insertions_in_place = 0;
  for_each_seed(count, sizes, features, [&](RandomGraph& model, const Choose& choose) {
    insertions_in_place += edit_and_compare(model, choose, routes);
  });
  check_routes(routes);
  CHECK((insertions_in_place > 0 || !usual_seeds()));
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

TEST_CASE("after any edits of a graph that can always be cut, it does too", "[random]") {
  Features features = features_from_environment();
  features.waits = features.prefetch = false;
  check_seeds(10, {8, 31}, features);
}

TEST_CASE("each way of measure_updates runs the graph as it was last edited", "[random]") {
  for_each_seed(4, {2, 24}, features_from_environment(), [](RandomGraph& model, const Choose& choose) {
    const Stream stream{place()};
    Cells expected = first_values;
    model.write(expected);
    std::size_t not_run = 0;
    const auto edit = [&](std::size_t step) {
      stream.sync();
      // The step at which a way is left out does not run.
      if (const Cells found = model.read(); found != expected) {
        require_cells(found, first_values, "from a way of measure_updates");
        ++not_run;
      }
      step > 8 && choose(4) == 0 ? model.edit() : model.set_params();
      model.write(expected = first_values);
      model.compute(expected);
    };
    const UpdateComparison times =
        measure_updates(model.graph(), stream, edit, {.warmups = 2, .rounds = 1, .steps_per_turn = 1});
    if (not_run > times.left_out.size()) throw std::runtime_error{"a step of measure_updates did not run"};
    static_cast<void>(times.at("cudag"));

    // Folding hides one box and one arrow for each node of a chain but the first.
    const auto drawn = [&](std::size_t fold_chains) {
      std::array<std::size_t, 2> boxes_and_arrows{};
      std::istringstream lines{to_mermaid(model.graph(), {.fold_chains = fold_chains})};
      for (std::string line; std::getline(lines, line);) {
        boxes_and_arrows[0] += line.find("style n") != std::string::npos ? 1 : 0;
        boxes_and_arrows[1] += line.find("->") != std::string::npos ? 1 : 0;
        if (!line.ends_with(" nodes in a chain")) continue;
        for (std::size_t& count : boxes_and_arrows) count += std::stoul(line.substr(line.find('"') + 1)) - 1;
      }
      return boxes_and_arrows;
    };
    if (drawn(0) != drawn(2 + choose(2))) throw std::runtime_error{"a folded picture lost a node or an edge"};
  });
}
