#pragma once

#include <array>
#include <deque>
#include <functional>
#include <map>
#include <unordered_map>

#include "backends/capture/lookalikes.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Computes `out` from the bytes of a value.
using Derivation = std::function<void(const std::byte* value, std::byte* out)>;

/// A pack of `out_bytes` that is computed from the `bytes` bytes of `source`, a `Param` or a pack.
ResourcePtr derive(ResourcePtr source, std::size_t bytes, std::size_t out_bytes, Derivation derivation);

/// Bytes that stand for values during one capture, and that become bindings where its nodes hold them.
/// Each word is a signalling NaN with a payload of its own, drawn anew for each capture. No program has
/// that as a constant, and as an integer it is just under the largest.
class Patterns {
 public:
  /// The words of patterns that arrived as quiet NaNs, by the scan that met them and their place in it.
  /// Arithmetic does that to them, but so does a library that only takes a `float` through a `double`.
  using Quieted = std::map<std::pair<std::size_t, std::size_t>, std::uint32_t>;

  /// The signs and exponents of 2^-100, 2^100 and -2^100. A sum or a rounding changes the first, and a
  /// clamp or a curve one of the others.
  static constexpr std::array<std::uint32_t, 3> magnitudes{0x0d800000, 0x71800000, 0xf1800000};

  /// Equal seeds give equal patterns. Those words that an earlier capture found `quieted` are ordinary
  /// numbers of `magnitude` instead, which must arrive unchanged in the same places.
  explicit Patterns(std::uint32_t seed, Quieted quieted = {}, std::uint32_t magnitude = 0);

  /// Overwrites `value`, the real one of `source`, with its pattern.
  void add(const ResourcePtr& source, const Parameter& type, std::span<std::byte> value);

  /// The same for a struct that a pack gives, of which captured code may also pass single members. Only
  /// the `live` words are overwritten, so that it can use the others. `real` is the pack's value now.
  void add_members(const ResourcePtr& pack, std::span<std::byte> value, std::span<const std::byte> real,
                   std::vector<bool> live);

  /// Binds the patterns in the `bytes` bytes at `site`, and zeroes them.
  void scan(Op& op, Site site, std::size_t bytes);

  /// Whether some aligned word of `memory` is from a pattern.
  [[nodiscard]] bool any_in(std::span<const std::byte> memory) const;

  /// The source of a pattern that no scan has found, or null. Conditions may go unused.
  [[nodiscard]] const Resource* missing() const;

  /// Unless this is empty, the bindings are guesses, and the capture must be made again with it, at each
  /// magnitude.
  [[nodiscard]] const Quieted& quieted() const noexcept { return quieted_; }

  [[nodiscard]] const Lookalikes& lookalikes() const noexcept { return lookalikes_; }

 private:
  /// The words of a struct that captured code got as they were, by their place. They may be anywhere in
  /// its work, and so must never change.
  using Constants = std::vector<std::pair<std::size_t, std::vector<std::byte>>>;

  struct Pattern {
    ResourcePtr source;
    std::vector<std::byte> bytes;
    std::vector<bool> live;    // By word.
    std::vector<bool> wanted;  // The live words that have not been found.
    bool may_be_signed = false;
    std::shared_ptr<Constants> constants;  // Null unless it has members.
  };

  Pattern& open(const ResourcePtr& source, std::span<const std::byte> value, std::vector<bool> live);
  std::uint32_t draw(std::size_t word, std::uint32_t sign);
  std::size_t bind(Op& op, Site site, std::span<std::byte> argument, std::size_t at, Pattern& pattern,
                   std::size_t word);
  [[nodiscard]] const std::pair<Pattern*, std::size_t>* find(std::uint32_t word) const;
  [[nodiscard]] std::uint32_t as_ordinary(std::uint32_t bits) const noexcept;
  void take_quieted(std::span<std::byte> argument);

  std::uint32_t next_;
  std::size_t scans_ = 0;
  Quieted expected_;
  std::uint32_t magnitude_;
  Quieted quieted_;
  std::deque<Pattern> patterns_;
  std::unordered_map<std::uint32_t, std::pair<Pattern*, std::size_t>> words_;
  Lookalikes lookalikes_;
};

/// Throws `Errc::capture`, saying that `what` was computed from a placeholder.
[[noreturn]] void refuse_computed(const char* what);

/// Which words of the struct that `pack` gives follow its `Param`s, as far as other values of those show.
std::vector<bool> live_words(const Binding& pack, std::span<const std::byte> real);

}  // namespace cudag::detail
