#pragma once

#include <cudag/node.hpp>
#include <string>

namespace cudag {

/// Two unordered nodes that touch the same bytes, where not both only read and not both are `concurrent`.
struct Hazard {
  Node first;  ///< The one that was created earlier.
  Node second;
  std::string message;
};

}  // namespace cudag
