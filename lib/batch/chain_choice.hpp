#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "support/thresholds.hpp"

namespace cudag::detail {

/// The hashes by which a batch is matched with a chain. A collision costs only time.
struct BatchKey {
  std::size_t length = 0;
  std::uint64_t kernels = 0;
  std::uint64_t contents = 0;  ///< Covers the kernels, grids and arguments.
};

/// Chooses among reusable chains the one that needs the fewest changes, and says which length is missing. It
/// knows a chain by its length and its place among those of that length, and calls no driver.
class ChainChoice {
 public:
  /// Adds a chain that has run nothing yet.
  void add(std::size_t length);

  /// The length of the longest chain that is no longer than `length`, or 0.
  [[nodiscard]] std::size_t longest_up_to(std::size_t length) const noexcept;

  /// Notes that a batch has to be split or sent one by one, since no chain has its length.
  void note_missing(const BatchKey& key) noexcept;

  /// Gives the place of the chain that is to run this batch. There must be one of its length.
  [[nodiscard]] std::size_t choose(const BatchKey& key) noexcept;

  /// The length of a chain that would have made a recent batch cheaper.
  [[nodiscard]] std::optional<std::size_t> wanted() const noexcept { return wanted_; }

 private:
  struct Entry {
    BatchKey last;
    std::uint64_t last_use = 0;
  };

  /// Notes a hash, and says whether it has been noted lately.
  [[nodiscard]] bool recurs(std::uint64_t hash) noexcept;
  void want(std::size_t length) noexcept;

  std::array<std::vector<Entry>, threshold::longest_chain + 1> by_length_;
  std::array<std::uint64_t, threshold::recent_batches> recent_{};
  std::optional<std::size_t> wanted_;
  std::size_t nodes_ = 0;
  std::uint64_t uses_ = 0;
};

}  // namespace cudag::detail
