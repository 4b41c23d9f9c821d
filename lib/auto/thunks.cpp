#include "auto/thunks.hpp"

#include <array>
#include <cstddef>
#include <map>
#include <mutex>
#include <string>

#include "driver/driver.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {

constexpr std::size_t thunk_count = 4096;
constexpr std::size_t thunk_bytes = 16;

extern "C" {
[[gnu::used]] constinit std::array<CallSite, thunk_count> cudag_thunk_sites{};
[[gnu::visibility("hidden")]] extern std::byte cudag_thunks[];  // NOLINT(modernize-avoid-c-arrays)
}

#ifdef __x86_64__
static_assert(sizeof(CallSite) == 24 && sizeof(ThunkFrame) == 72 && thunk_count == 4096);

// `call_through` keeps a ThunkFrame at -80(%rbp), the vector registers below it, and then room for 512 bytes
// of arguments.
asm(R"(
  .macro cudag_vectors save
  .irp i, 0, 1, 2, 3, 4, 5, 6, 7
  .if \save
  movaps %xmm\i, -208 + 16 * \i(%rbp)
  .else
  movaps -208 + 16 * \i(%rbp), %xmm\i
  .endif
  .endr
  .endm

  .macro cudag_restore_arguments
  cudag_vectors 0
  mov -80(%rbp), %rdi
  mov -72(%rbp), %rsi
  mov -64(%rbp), %rdx
  mov -56(%rbp), %rcx
  mov -48(%rbp), %r8
  mov -40(%rbp), %r9
  mov -32(%rbp), %rax
  mov -24(%rbp), %r11
  .endm

  .pushsection .text
  .globl _ZN5cudag6detail12call_throughEv
  .type _ZN5cudag6detail12call_throughEv, @function
  .p2align 4
_ZN5cudag6detail12call_throughEv:
.Lcudag_call_through:
  .cfi_startproc
  endbr64
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
  sub $720, %rsp
  mov %rdi, -80(%rbp)
  mov %rsi, -72(%rbp)
  mov %rdx, -64(%rbp)
  mov %rcx, -56(%rbp)
  mov %r8, -48(%rbp)
  mov %r9, -40(%rbp)
  mov %rax, -32(%rbp)
  mov %r11, -24(%rbp)
  mov 8(%rbp), %rax
  mov %rax, -16(%rbp)
  cudag_vectors 1
  lea -80(%rbp), %rdi
  call cudag_enter_thunk
  test %rax, %rax
  jns 1f
  cudag_restore_arguments
  .cfi_remember_state
  leave
  .cfi_def_cfa %rsp, 8
  jmp *(%r11)
1:
  .cfi_restore_state
  jmp 3f
2:
  movaps 16(%rbp, %rax), %xmm8
  movaps %xmm8, (%rsp, %rax)
3:
  sub $16, %rax
  jns 2b
  cudag_restore_arguments
  call *(%r11)
  mov %rax, -32(%rbp)
  mov %rdx, -8(%rbp)
  cudag_vectors 1
  lea -80(%rbp), %rdi
  call cudag_leave_thunk
  cudag_vectors 0
  mov -32(%rbp), %rax
  mov -8(%rbp), %rdx
  leave
  .cfi_def_cfa %rsp, 8
  ret
  .cfi_endproc
  .size _ZN5cudag6detail12call_throughEv, . - _ZN5cudag6detail12call_throughEv

  .p2align 4
  .globl cudag_thunks
  .hidden cudag_thunks
cudag_thunks:
  .set .Lcudag_at, 0
  .rept 4096
  endbr64
  lea cudag_thunk_sites + .Lcudag_at(%rip), %r11
  jmp .Lcudag_call_through
  .p2align 4
  .set .Lcudag_at, .Lcudag_at + 24
  .endr
  .popsection
)");
#else
extern "C" {
std::byte cudag_thunks[1];
}
#endif

std::ptrdiff_t stack_bytes_to_copy(const ThunkFrame& frame) noexcept {
  constexpr std::uintptr_t from_frame = 96;
  constexpr std::uintptr_t most = 512;
  constexpr std::uintptr_t page = 4096;
  const std::uintptr_t first = address(&frame) + from_frame;
  const std::uintptr_t last_page = (first + most - 1) / page * page;
  // A fibre's stack can end there. Asking takes a system call, so the answer is kept.
  static constinit thread_local std::uintptr_t readable_page = 0;
  if (last_page < first || last_page == readable_page) return most;
  if (!host_can_read(pointer(last_page))) return static_cast<std::ptrdiff_t>(last_page - first);
  readable_page = last_page;
  return most;
}

bool is_thunk(const void* address) noexcept {
  return reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(cudag_thunks) <
         thunk_count * thunk_bytes;
}

void* thunk_for(void* target, std::string_view name) {
  static std::mutex mutex;
  static auto& known = *new std::map<void*, std::pair<std::size_t, std::string>>;
  const std::scoped_lock lock{mutex};
  if (!known.contains(target) && known.size() == thunk_count) return nullptr;
  const auto [entry, is_new] = known.try_emplace(target, known.size(), name);
  const auto& [index, kept_name] = entry->second;
  if (is_new) {
    cudag_thunk_sites.at(index).target = target;
    cudag_thunk_sites.at(index).name = kept_name.c_str();
  }
  return &cudag_thunks[index * thunk_bytes];
}

}  // namespace cudag::detail
