#pragma once

#include <atomic>

// The program's `operator new` is replaced by one that counts, and fails on request.

/// Allocations on this thread succeed this many more times. Negative is for ever.
inline thread_local long allocations_left = -1;

inline std::atomic<long> live_allocations{0};
