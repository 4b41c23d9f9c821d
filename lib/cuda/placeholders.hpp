#pragma once

#include <map>

#include "cuda/owned_graph.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

/// Gives the symbolic arguments of a capture values that can be recognised, and turns those values
/// back into bindings wherever captured nodes hold them. Captured allocations are treated alike.
class Placeholders final : public Environment {
 public:
  enum class Params : unsigned char { real, placeholders };

  explicit Placeholders(int device) noexcept : device_{device} {}

  /// Prepares for the arguments of `call`.
  void add_arguments(const Op& call, Params params);

  /// Starts or stops recognising an allocation that captured code made.
  void add_allocation(const ResourcePtr& symbol, std::size_t bytes);
  [[nodiscard]] ResourcePtr remove_allocation(CUdeviceptr address);

  /// The allocations that were added and not removed.
  [[nodiscard]] std::vector<ResourcePtr> open_allocations() const;

  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override { return values_.at(&symbol); }
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override;

  /// Binds what one argument or value of `op` holds. Throws `Errc::capture` for what it cannot.
  void scan(Op& op, Site site, std::size_t bytes);

  /// Binds the operand at `site`, which touches `bytes` bytes.
  void scan_operand(Op& op, Site site, std::size_t bytes);

  /// Throws `Errc::capture` if a `Param` left no trace in the captured work.
  void check_all_found() const;

  /// The graph whose allocation nodes reserve the addresses. It may be null.
  [[nodiscard]] OwnedGraph take_reservations() noexcept { return std::move(reservations_); }

 private:
  /// Addresses that stand for some bytes of `source`, whose own first byte is at `base`.
  struct Range {
    ResourcePtr source;
    CUdeviceptr base = 0;
    CUdeviceptr begin = 0;
    CUdeviceptr end = 0;
    Access access = Access::write;
    bool captured = false;
  };

  /// Bytes that stand for a condition or the value of a `Param`.
  struct Pattern {
    ResourcePtr source;
    SmallVector<std::byte, 16> bytes;
    bool found = false;
  };

  CUdeviceptr reserve(std::size_t bytes);
  const Pattern& add_pattern(const ResourcePtr& source, std::size_t bytes);
  void add_param(const Binding& binding);
  [[nodiscard]] const Range* find(CUdeviceptr address) const;
  void bind(Op& op, Site site, const Range& range, CUdeviceptr address,
            std::optional<std::size_t> bytes) const;
  void scan_patterns(Op& op, Site site, std::size_t bytes);

  int device_;
  OwnedGraph reservations_;
  std::vector<std::pair<CUdeviceptr, CUdeviceptr>> reserved_;
  std::vector<Range> ranges_;
  std::vector<Pattern> patterns_;
  std::map<const Resource*, std::uint64_t> values_;
  std::map<const Resource*, ParamValue> params_;
};

}  // namespace cudag::detail
