#pragma once

#include <cstdlib>
#include <map>
#include <random>
#include <sstream>

#include "support/environment.hpp"
#include "support/random_graph.hpp"
#include "support/test.hpp"

// Runs a random test for a range of seeds. The environment can change the range and the graphs:
//   CUDAG_RANDOM_SEED     the first seed, 1 by default
//   CUDAG_RANDOM_COUNT    how many seeds
//   CUDAG_RANDOM_SIZE     how many items each graph starts with at the top
//   CUDAG_RANDOM_ONLY     the members of `Features` to keep, with commas between them
//   CUDAG_RANDOM_WITHOUT  those to leave out
//   CUDAG_RANDOM_HISTORY  how many of its last steps a failure reports, 30 by default

namespace cudag::test::randomized {

/// Sets the features that the variable `name` lists.
inline void set_listed(Features& features, const char* name, bool value) {
  const char* list = secure_getenv(name);
  std::istringstream words{list == nullptr ? "" : list};
  for (std::string word; std::getline(words, word, ',');) {
    const auto found =
        std::ranges::find_if(feature_names, [&](const auto& known) { return known.first == word; });
    if (found == feature_names.end())
      FAIL(name << " names \"" << word << "\", which is no member of Features");
    features.*(found->second) = value;
  }
}

inline Features features_from_environment() {
  Features features;
  if (secure_getenv("CUDAG_RANDOM_ONLY") != nullptr) {
    for (const auto& known : feature_names) features.*(known.second) = false;
  }
  // Under compute-sanitizer, the driver crashes when it uploads a graph with a launch_completion edge.
  if (sanitized()) features.special_edges = false;
  set_listed(features, "CUDAG_RANDOM_ONLY", true);
  set_listed(features, "CUDAG_RANDOM_WITHOUT", false);
  return features;
}

/// Whether the run has the test's own seeds and graphs, which are known to reach all that it counts.
inline bool usual_seeds() {
  constexpr std::array names{"CUDAG_RANDOM_SEED", "CUDAG_RANDOM_COUNT", "CUDAG_RANDOM_SIZE",
                             "CUDAG_RANDOM_ONLY", "CUDAG_RANDOM_WITHOUT"};
  return std::ranges::none_of(names, [](const char* name) { return secure_getenv(name) != nullptr; });
}

/// Ends the work on one seed unless the cells are as expected.
inline void require_cells(const Cells& found, const Cells& expected, std::string_view when) {
  if (found == expected) return;
  std::ostringstream message;
  message << "wrong result " << when << ':';
  for (unsigned cell = 0; cell < cell_count; ++cell) {
    if (found[cell] != expected[cell])
      message << " cell " << cell << " is " << found[cell] << ", not " << expected[cell] << ';';
  }
  throw std::runtime_error{message.str()};
}

/// The graphs that a test takes: each starts with `fewest` to `most` items at the top.
struct Sizes {
  unsigned fewest;
  unsigned most;
};

/// Calls `test(model, choose)` for each seed. A seed fails by an exception, and is reported with what was
/// done last. A few more are then tried, unless the device has faulted.
template <class F>
void for_each_seed(unsigned usual_count, Sizes sizes, const Features& features, const F& test) {
  constexpr unsigned most_failures = 5;
  const unsigned history_lines = number_from_environment("CUDAG_RANDOM_HISTORY").value_or(30);
  if (const auto size = number_from_environment("CUDAG_RANDOM_SIZE")) sizes = {*size, *size};
  const unsigned first = number_from_environment("CUDAG_RANDOM_SEED").value_or(1);
  const unsigned count = number_from_environment("CUDAG_RANDOM_COUNT")
                             .value_or(sanitized() ? (usual_count + 4) / 5 : usual_count);
  for (unsigned seed = first, failures = 0; seed - first < count && failures < most_failures; ++seed) {
    INFO("CUDAG_RANDOM_SEED=" << seed);
    std::mt19937 random{seed};
    const Choose choose = [&random](unsigned n) { return static_cast<unsigned>(random() % n); };
    std::optional<RandomGraph> model;
    std::string failure;
    try {
      model.emplace(place(), choose, sizes.fewest + choose(sizes.most - sizes.fewest + 1), features);
      test(*model, choose);
    } catch (const std::exception& error) {
      failure = error.what();
      ++failures;
    }
    INFO((model ? model->report(history_lines) : "while the graph was built"));
    CHECK(failure == "");
    // A failure may have left launches behind, and those use the model's memory.
    if (place().is_device()) REQUIRE(cudaDeviceSynchronize() == cudaSuccess);
  }
}

}  // namespace cudag::test::randomized
