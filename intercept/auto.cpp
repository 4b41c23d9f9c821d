#include <cudag/detail/batching.hpp>

#include "packages.hpp"
#include "runtime_functions.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier)
#ifndef __x86_64__
#define __real_cudaRuntimeGetVersion cudaRuntimeGetVersion  // It has no thunk, and so is not wrapped.
#endif
extern "C" [[gnu::visibility("default")]] cudaError_t __real_cudaRuntimeGetVersion(int* version);

extern "C" [[gnu::constructor(101)]] void cudag_start_auto() noexcept {
  int version = 0;
  __real_cudaRuntimeGetVersion(&version);  // This does not load the driver.
  cudag_batches = cudag::detail::start_batching({&cudag_batches, version, CUDAG_NEWEST_RUNTIME});
}
// NOLINTEND(bugprone-reserved-identifier)

[[gnu::visibility("default")]] void cudag_auto_flush() { cudag::detail::flush_batch(); }
[[gnu::visibility("default")]] void cudag_auto_enable(int on) { cudag::detail::enable_batching(on != 0); }
[[gnu::visibility("default")]] cudag_auto_counts cudag_auto_stats() {
  return cudag::detail::batching_counts();
}

// Each function of the runtime that has no wrapper of its own gets a `CallSite`, and a thunk that jumps to
// `call_through`. All references but the one above are weak, since no runtime has every function.
#ifdef __x86_64__
asm(R"(
  .pushsection .text
.Lcudag_wrapped_call:
  cmpb $0, cudag_batches(%rip)
  jne 1f
  jmp *(%r11)
1:
  jmp *_ZN5cudag6detail12call_throughEv@GOTPCREL(%rip)

  .irp name, )" CUDAG_THUNKED_FUNCTIONS R"(
  .ifnc \name, cudaRuntimeGetVersion
  .weak __real_\name
  .endif
  .globl __wrap_\name
  .protected __wrap_\name
  .type __wrap_\name, @function
__wrap_\name:
  endbr64
  lea .Lcudag_site_\name(%rip), %r11
  jmp .Lcudag_wrapped_call

  .pushsection .rodata
.Lcudag_name_\name:
  .asciz "\name"
  .popsection
  .pushsection .data
  .p2align 3
.Lcudag_site_\name:
  .quad __real_\name, .Lcudag_name_\name, 0
  .popsection
  .endr
  .popsection
)");
#endif
