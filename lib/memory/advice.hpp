#pragma once

#include <cudag/managed_buffer.hpp>

#include "driver/context.hpp"

namespace cudag::detail {

/// Whether there are pages, and the driver keeps advice about them.
bool keeps_advice(const Slice& pages);

/// Whether `location` can be the subject of a hint. Throws `Errc::no_device` if it is an absent device.
bool can_be_advised(Location location);

/// Both need `keeps_advice(pages)`.
void advise(const Slice& pages, CUmem_advise advice, Location location = Host{});
void read_advice(const Slice& pages, CUmem_range_attribute attribute, std::span<int> values);

}  // namespace cudag::detail
