#pragma once

#include "kinds/raw_words.hpp"
#include "program/program.hpp"

namespace cudag::detail {

/// Checked mode's record of the allocations that a program's raw pointers lead to.
class RawPointers {
 public:
  explicit RawPointers(int device) noexcept : device_{device} {}

  /// Must be called after each update. A pointer keeps its allocation until its node is given a pointer
  /// again.
  void note(const Program& program);

  /// Throws `Errc::bad_argument`, naming the node and argument, if a noted allocation has been freed.
  void check(const Program& program) const;

 private:
  struct Pointer {
    ExecNodeIndex index;
    RawWord word;
    std::array<std::uint64_t, 5> origin;  // Stays equal until the pointer is set again.
    unsigned long long allocation;        // The driver's id, or 0.
  };

  int device_;
  std::vector<Pointer> pointers_;
};

}  // namespace cudag::detail
