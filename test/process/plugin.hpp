#pragma once

#include <cudag/cudag.hpp>

/// What a plugin exports: it queues work in `stream` that appends to `digits`, and drops every handle it
/// made.
extern "C" [[gnu::visibility("default")]] void work(const cudag::Stream& stream,
                                                    const cudag::Buffer<unsigned>& digits,
                                                    const std::shared_ptr<int>& token);
