#pragma once

#include <map>
#include <set>

#include "capture/patterns.hpp"
#include "driver/owned_graph.hpp"
#include "graph/pointer_alignment.hpp"

namespace cudag::detail {

/// Gives the symbolic arguments of a capture values that can be recognised, and turns those values back into
/// bindings wherever captured nodes hold them. Captured allocations are treated alike. A value that cannot be
/// turned back causes `Errc::capture`.
class Placeholders final : private Environment {
 public:
  enum class Params : unsigned char { real, placeholders };

  explicit Placeholders(int device, Patterns patterns = Patterns{0})
      : device_{device}, patterns_{std::move(patterns)} {}

  /// The arguments for the function of `call`. They point into this object.
  [[nodiscard]] Work arguments(const Op& call, Params params);

  /// Starts or stops recognising an allocation that captured code made.
  void add_allocation(const ResourcePtr& symbol, std::size_t bytes);
  [[nodiscard]] ResourcePtr remove_allocation(CUdeviceptr address);

  /// The allocations that were added and not removed.
  [[nodiscard]] std::vector<ResourcePtr> open_allocations() const;

  /// Turns the placeholders in one argument or value of `op` into bindings.
  void scan(Op& op, Site site, std::size_t bytes);

  /// Binds the operand at `site`, which touches `bytes` bytes.
  void scan_operand(Op& op, Site site, std::size_t bytes);

  /// Notes memory that the work reads. If that is host memory, `finish` searches it for placeholders.
  void note_source(std::span<const std::byte> memory);

  /// Whether `address` is of memory that will be elsewhere when the graph runs.
  [[nodiscard]] bool moves(CUdeviceptr address) const;

  /// Throws if a `Param` left no trace in the captured work, or host memory holds a placeholder.
  void finish() const;

  /// Hands over the graph whose allocation nodes reserve the placeholder addresses, or null if there is none.
  [[nodiscard]] OwnedGraph take_reservations() noexcept { return std::move(reservations_); }

 private:
  /// Addresses that stand for some bytes of `source`, whose own first byte is at `base`.
  struct Range {
    enum class Of : unsigned char { argument, captured_allocation, pointer_value };

    ResourcePtr source;
    CUdeviceptr base = 0;
    CUdeviceptr begin = 0;
    CUdeviceptr end = 0;
    Access access = Access::write;
    Of of = Of::argument;
    std::uint8_t most_alignment = widest_alignment;  // Lower for a slice with variable bounds.

    [[nodiscard]] bool moves() const noexcept { return source->sort() != Resource::Sort::memory; }
  };

  using Span = std::pair<CUdeviceptr, CUdeviceptr>;

  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override { return values_.at(&symbol); }
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override;

  /// Reserves `bytes` placeholder addresses, which begin `past_alignment` bytes after a
  /// multiple of `widest_alignment`.
  CUdeviceptr reserve(std::size_t bytes, std::uintptr_t past_alignment = 0);
  void add_reference(const Binding& binding, Params params);
  void write_placeholder(const Binding& binding, const Parameter& type, std::span<std::byte> value);
  [[nodiscard]] const Range* find(CUdeviceptr address) const;
  void check_stray(CUdeviceptr address) const;
  void bind(Op& op, Site site, const Range& range, CUdeviceptr address, std::optional<std::size_t> bytes);

  int device_;
  OwnedGraph reservations_;
  std::vector<Span> reserved_;
  std::vector<Span> captured_;  // All captured allocations, including those that have been freed.
  std::vector<Range> ranges_;
  Patterns patterns_;
  std::map<const Resource*, std::uint64_t> values_;
  std::map<const Resource*, ParamValue> buffers_;
  std::map<const Resource*, std::uint16_t> arguments_;  // For messages.
  std::set<const Resource*> untraced_;
  std::vector<std::span<const std::byte>> sources_;
  Bytes fields_;
};

/// Whether the function of `call` gets a placeholder for a number or a struct, which only `passed_on` allows.
bool takes_passed_on(const Op& call);

}  // namespace cudag::detail
