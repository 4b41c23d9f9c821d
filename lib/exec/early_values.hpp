#pragma once

#include "exec/known_parts.hpp"

namespace cudag::detail {

/// The values of the `Param`s that a recorder has had to read before `submit`, which is where they count.
class EarlyValues {
 public:
  /// Takes the values as they are now.
  void note(const Op& op);

  /// Takes those with which the part has been launched.
  void note(const StepPart& part);

  void add(const EarlyValues& more) {
    readings_.insert(readings_.end(), more.readings_.begin(), more.readings_.end());
  }

  /// Refuses the step if one of those `Param`s has another value by now.
  void check() const;

  void clear() noexcept { readings_.clear(); }

 private:
  struct Reading {
    ResourcePtr param;
    ParamValue value;
  };

  std::vector<Reading> readings_;
};

}  // namespace cudag::detail
