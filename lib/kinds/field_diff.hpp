#pragma once

#include <string>
#include <vector>

#include "graph/resolve.hpp"

namespace cudag::detail {

struct FieldChange {
  std::string field;
  std::string before;  ///< Both are empty where the values cannot be shown.
  std::string after;
};

/// How two ops of one kind differ. `symbols` must give matching symbols equal values.
std::vector<FieldChange> changed_fields(const Op& before, const Op& after, const Environment& symbols);

}  // namespace cudag::detail
