#pragma once

#include <string>

// Only the runtime's own waits print what kernels have printed. A faster wait therefore needs proof that no
// kernel can have called `printf`.

namespace cudag::detail {

/// Reads the names of the kernels in the argument of `__cudaRegisterFatBinary`. Compressed code and PTX are
/// passed over, so their kernels stay unknown.
void note_registered_code(const void* wrapper);

/// Whether the kernel with this mangled name has been seen, and only in cubins that do not call `printf`.
[[nodiscard]] bool is_silent_kernel(const std::string& name);

}  // namespace cudag::detail
