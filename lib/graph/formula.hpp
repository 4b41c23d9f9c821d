#pragma once

#include "graph/symbols.hpp"

namespace cudag::detail {

/// Every walk over a pack is recursive, and visits a shared term once for each use. Arithmetic with more
/// terms than this is therefore flattened into a formula, which is evaluated in a loop.
inline constexpr std::size_t most_arithmetic_terms = 64;

/// Flattens `arithmetic` into one pack with the same result. The pack's arguments are the distinct `Param`s
/// and other packs that the arithmetic starts from. Evaluating or destroying nested formulas
/// does not recurse.
std::shared_ptr<const PackSource> as_formula(const ResourcePtr& arithmetic);

}  // namespace cudag::detail
