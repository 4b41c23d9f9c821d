#pragma once

#include "exec/known_parts.hpp"

namespace cudag::detail {

/// The values of the `Param`s that a recorder has had to read before `submit`, which is where they count.
class EarlyValues {
 public:
  /// Of a function that has been called.
  void note(const Op& op);

  /// Of a part that has been launched.
  void note(const StepPart& part);

  /// Refuses the step if one of those `Param`s has another value by now.
  void check() const;

  void clear() noexcept { readings_.clear(); }

 private:
  struct Reading {
    ResourcePtr param;
    std::shared_ptr<const ParamValue> value;
  };

  std::vector<Reading> readings_;
};

}  // namespace cudag::detail
