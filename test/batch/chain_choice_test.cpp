#include "batch/chain_choice.hpp"

#include "support/catch.hpp"

using namespace cudag::detail;

namespace {

/// Chooses a chain for each key, and adds every chain that is asked for. Gives how many it added.
std::size_t run_batches(ChainChoice& choice, const std::vector<BatchKey>& keys, int rounds) {
  std::size_t added = 0;
  for (int round = 0; round < rounds; ++round) {
    for (const BatchKey& key : keys) {
      choice.longest_up_to(key.length) == key.length ? static_cast<void>(choice.choose(key))
                                                     : choice.note_missing(key);
      if (const auto wanted = choice.wanted()) {
        choice.add(*wanted);
        ++added;
      }
    }
  }
  return added;
}

}  // namespace

TEST_CASE("batches that recur end up with a chain each") {
  ChainChoice choice;
  // Two have the same kernels, as a step that swaps its buffers does.
  const std::vector<BatchKey> keys{{13, 1, 10}, {13, 1, 11}, {13, 2, 12}};
  run_batches(choice, keys, 20);
  CHECK(run_batches(choice, keys, 20) == 0);
  const std::size_t first = choice.choose(keys[0]);
  const std::size_t second = choice.choose(keys[1]);
  const std::size_t third = choice.choose(keys[2]);
  CHECK((first != second && second != third && first != third));
  CHECK(choice.choose(keys[0]) == first);
}

TEST_CASE("batches that never recur share a few chains") {
  ChainChoice choice;
  std::vector<BatchKey> keys;
  for (std::uint64_t i = 1; i <= 100'000; ++i) keys.push_back({2 + i % 31, 2 * i, 2 * i + 1});
  CHECK(run_batches(choice, keys, 1) == 4 + threshold::chains_in_turn);
}

TEST_CASE("a batch with new arguments goes to the chain that has its kernels") {
  ChainChoice choice;
  choice.add(8);
  choice.add(8);
  const std::size_t own = choice.choose({8, 1, 10});
  CHECK(choice.choose({8, 2, 20}) != own);
  for (std::uint64_t contents = 30; contents < 40; ++contents) CHECK(choice.choose({8, 1, contents}) == own);
  CHECK_FALSE(choice.wanted());
}
