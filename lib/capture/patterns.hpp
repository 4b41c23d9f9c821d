#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "graph/resolve.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Computes `out` from the bytes of a value.
using Derivation = std::function<void(const std::byte* value, std::byte* out)>;

/// A pack of `out_bytes` that is computed from the `bytes` bytes of `source`, a `Param` or a pack.
ResourcePtr derive(ResourcePtr source, std::size_t bytes, std::size_t out_bytes, Derivation derivation);

/// Traces `Param` values through a stream capture. Captured code gets a recognisable bit pattern instead of
/// each value, and the pattern becomes a binding wherever a captured node holds it. Each 32-bit word is drawn
/// anew for each capture. As an integer a word is over a billion, and as a `float` it is an ordinary large
/// number, which survives conversion to `double` and back.
class Patterns {
 public:
  /// Equal seeds give equal patterns.
  explicit Patterns(std::uint32_t seed) : next_{seed} {}

  /// Draws a pattern for `source` and writes it to `value`, which on entry holds the real value of `source`.
  void add(const ResourcePtr& source, const Parameter& type, std::span<std::byte> value);

  /// As `add`, for a struct that a pack returns, whose members captured code may pass on separately. Only the
  /// `live` words are overwritten, so that the code can compute with the others. `real` is the
  /// pack's value now.
  void add_members(const ResourcePtr& pack, std::span<std::byte> value, std::span<const std::byte> real,
                   std::vector<bool> live);

  /// Binds the patterns in the `bytes` bytes at `site`, and zeroes them.
  void scan(Op& op, Site site, std::size_t bytes);

  /// Whether some aligned word of `memory` is from a pattern.
  [[nodiscard]] bool any_in(std::span<const std::byte> memory) const;

  /// The source of a pattern that no scan has found, or null. Conditions may go unused.
  [[nodiscard]] const Resource* missing() const;

 private:
  /// The words of a struct that captured code got unchanged, with their offsets. The captured work may depend
  /// on them in any way, so they must never change.
  using Constants = std::vector<std::pair<std::size_t, std::vector<std::byte>>>;

  struct Pattern {
    ResourcePtr source;
    std::vector<std::byte> bytes;
    std::vector<bool> live;    // By word.
    std::vector<bool> wanted;  // The live words that have not been found.
    bool may_be_signed = false;
    std::shared_ptr<Constants> constants;  // Null unless `add_members` made the pattern.
  };

  Pattern& open(const ResourcePtr& source, std::span<const std::byte> value, std::vector<bool> live);
  void draw(std::size_t word, std::uint32_t sign);
  std::size_t bind(Op& op, Site site, std::span<std::byte> argument, std::size_t at, Pattern& pattern,
                   std::size_t word);
  [[nodiscard]] const std::pair<Pattern*, std::size_t>* find(std::uint32_t word) const;

  std::uint32_t next_;
  std::deque<Pattern> patterns_;
  std::unordered_map<std::uint32_t, std::pair<Pattern*, std::size_t>> words_;
};

/// Finds which words of the struct that `pack` returns depend on its `Param`s, by trying other
/// values for them.
std::vector<bool> live_words(const Binding& pack, std::span<const std::byte> real);

}  // namespace cudag::detail
