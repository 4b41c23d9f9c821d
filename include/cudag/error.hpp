#pragma once

#include <cudag/detail/api.hpp>
#include <stdexcept>
#include <string>
#include <string_view>

namespace cudag {

/// The rule that a call broke.
enum class Errc : unsigned char {
  cycle,           ///< An edge would close a cycle. A self edge is one.
  foreign_node,    ///< A node, condition or graph buffer belongs to another graph.
  destroyed_node,  ///< A node, or the body that held it, was destroyed.
  bad_argument,    ///< A value, type or size is wrong.
  not_updatable,   ///< An `in_place` update would have to instantiate.
  unsupported,     ///< The place, the driver or a stated limit rules it out.
  no_device,       ///< There is no driver, or no such device.
  capture,         ///< A capture failed, or is still open.
  driver,          ///< The driver reported an error.
};

CUDAG_API std::string_view to_string(Errc code) noexcept;

/// The one exception type that cudag throws.
class CUDAG_API Error : public std::runtime_error {
 public:
  Error(Errc code, const std::string& message, int driver_code = 0)
      : std::runtime_error{message}, code_{code}, driver_code_{driver_code} {}

  [[nodiscard]] Errc code() const noexcept { return code_; }

  /// The driver's own `CUresult`, or 0 where the driver was not the cause.
  [[nodiscard]] int driver_code() const noexcept { return driver_code_; }

 private:
  Errc code_;
  int driver_code_;
};

}  // namespace cudag
