#pragma once

#include <array>
#include <boost/container/static_vector.hpp>
#include <cstdint>
#include <optional>
#include <span>

#include "support/thresholds.hpp"

namespace cudag::detail {

/// Predicts the downloads that follow a wait with no other work in between. Their copies can run before that
/// wait, which saves each of them a round trip to the device. This class calls no driver.
class ReadAhead {
 public:
  struct Read {
    const void* from;
    std::size_t bytes;
    std::size_t offset;  ///< Where its bytes go in a block of `threshold::host_copy_bytes`.

    friend bool operator==(const Read&, const Read&) = default;
  };

  /// A wait begins, at a place in the program that `place` is a hash of. Gives the downloads that followed it
  /// the last two times. The caller must copy each, or `drop` it.
  [[nodiscard]] std::span<const Read> begin(std::uint64_t place);
  void drop(const Read& read) noexcept {
    fetched_[static_cast<std::size_t>(&read - fetched_.data())].bytes = 0;
  }

  /// Notes a download after that wait, and gives its offset if it has been copied.
  [[nodiscard]] std::optional<std::size_t> find(const void* from, std::size_t bytes);

  /// The device's memory may change from now on.
  void end() noexcept {
    current_ = nullptr;
    fetched_.clear();
  }

 private:
  using Reads = boost::container::static_vector<Read, threshold::most_reads_ahead>;

  struct Place {
    std::uint64_t hash = 0;
    Reads last;
    Reads before_last;
  };

  std::array<Place, 61> places_;
  Place* current_ = nullptr;
  Reads fetched_;
};

}  // namespace cudag::detail
