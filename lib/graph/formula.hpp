#pragma once

#include "graph/symbols.hpp"

namespace cudag::detail {

/// Flattens `arithmetic` into one pack with the same result. The pack's arguments are the distinct `Param`s
/// and other packs that the arithmetic starts from. Evaluating or destroying nested formulas
/// does not recurse.
std::shared_ptr<const PackSource> as_formula(const ResourcePtr& arithmetic);

}  // namespace cudag::detail
