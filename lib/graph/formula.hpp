#pragma once

#include "graph/symbols.hpp"

namespace cudag::detail {

/// Every walk over a pack is recursive, and visits a shared term once for each use. So arithmetic of more
/// terms than this becomes a formula.
inline constexpr std::size_t most_arithmetic_terms = 64;

/// One pack that gives what `arithmetic` does, and whose arguments are the distinct `Param`s and other packs
/// that the arithmetic starts from. Evaluating or destroying formulas that are made of formulas does not
/// recurse.
std::shared_ptr<const PackSource> as_formula(const ResourcePtr& arithmetic);

}  // namespace cudag::detail
