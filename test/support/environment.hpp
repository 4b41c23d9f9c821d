#pragma once

#include <cstdlib>
#include <optional>
#include <sstream>

#include "support/catch.hpp"

namespace cudag::test {

inline std::optional<unsigned> number_from_environment(const char* name) {
  const char* text = secure_getenv(name);
  if (text == nullptr) return std::nullopt;
  std::istringstream stream{text};
  unsigned number = 0;
  if (*text == '-' || !(stream >> number) || !stream.eof() || number == 0)
    FAIL(name << " must be a positive number, not \"" << text << '"');
  return number;
}

}  // namespace cudag::test
