#pragma once

#include <cudag/detail/op.hpp>

namespace cudag::detail {

/// Runs a kernel, copy, fill, host or write_value node on this thread. Other kinds do nothing.
void run_on_host(const Work& work);

/// Whether a wait_value node may let its successors start.
bool value_has_arrived(const Work& work);

}  // namespace cudag::detail
