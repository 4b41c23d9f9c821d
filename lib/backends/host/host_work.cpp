#include <atomic>
#include <cstdio>
#include <cstdlib>

#include "backends/host/host_run.hpp"
#include "kinds/feeds.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

template <class F>
void for_each_row(const Pitch& rows, const F& visit) {
  for (std::size_t z = 0; z < rows.depth; ++z) {
    for (std::size_t y = 0; y < rows.height; ++y) visit(y, z);
  }
}

void copy(const Work& work) {
  const Region dst = target_of(work);
  const Region src = source_of(work);
  const Pitch to = rows_of(dst, src);
  const Pitch from = rows_of(src, dst);
  for_each_row(to, [&](std::size_t y, std::size_t z) {
    std::memmove(dst.data + z * to.slice + y * to.row, src.data + z * from.slice + y * from.row, to.width);
  });
}

void fill(const Work& work) {
  const Region dst = target_of(work);
  const Pitch rows = rows_of(dst);
  const std::span<const std::byte> value = value_of(work);
  for_each_row(rows, [&](std::size_t y, std::size_t z) {
    std::byte* row = dst.data + z * rows.slice + y * rows.row;
    std::memcpy(row, value.data(), value.size());
    for (std::size_t done = value.size(); done < rows.width; done *= 2) {
      std::memcpy(row + done, row, std::min(done, rows.width - done));
    }
  });
}

// This variable must have no destructor: registering one takes the loader's lock, which `dlclose` holds while
// it waits.
thread_local const Routine* running_functor = nullptr;

/// Explains an exit from inside a functor. nvcc gives a `__device__` function a host stub that calls `exit`,
/// and that cannot be detected before the call.
void explain_exit() {
  if (running_functor == nullptr) return;
  const std::string message =
      text("cudag: the functor ", brief_signature(running_functor->name()),
           " ended the process while it ran on Host{}. A __device__ ",
           "function does that: make it __host__ __device__, or use device_for_each\n");
  static_cast<void>(std::fputs(message.c_str(), stderr));
}

void call_functor(const Work& work) {
  [[maybe_unused]] static const int registered = std::atexit(explain_exit);
  const auto clear = [](const Routine* /*functor*/) { running_functor = nullptr; };
  running_functor = &as<Routine>(work.op->subject);
  const std::unique_ptr<const Routine, decltype(clear)> until_return{running_functor, clear};
  call_host_form(work);
}

/// Calls `use` with the node's word, as an atomic of its width, and its value.
template <class F>
auto with_word(const Work& work, const F& use) {
  const auto as_type = [&]<class T>(T) {
    return use(std::atomic_ref<T>{*reinterpret_cast<T*>(target_of(work).data)},
               load<T>(value_of(work).data()));
  };
  return value_of(work).size() == sizeof(std::uint32_t) ? as_type(std::uint32_t{}) : as_type(std::uint64_t{});
}

}  // namespace

void run_on_host(const Work& work) {
  switch (work.op->kind) {
    case NodeKind::kernel:
      return call_functor(work);
    case NodeKind::copy:
      return copy(work);
    case NodeKind::fill:
      return fill(work);
    case NodeKind::host:
      return as<HostCallable>(work.op->subject).call(work);
    case NodeKind::write_value:
      return with_word(work, [](auto word, auto value) { word.store(value); });
    case NodeKind::empty:
    case NodeKind::prefetch:
    // The kinds below only order, contain or select other work, which `HostRun` and the layout handle.
    case NodeKind::record:
    case NodeKind::wait:
    case NodeKind::wait_value:
    case NodeKind::alloc:
    case NodeKind::free:
    case NodeKind::child:
    case NodeKind::task:
    case NodeKind::repeat:
    case NodeKind::if_then:
    case NodeKind::while_loop:
    case NodeKind::switch_on:
      return;
  }
}

bool value_has_arrived(const Work& work) {
  return with_word(work, [until = until_of(work)]<class T>(auto word, T value) {
    const T now = word.load();
    if (until == WaitUntil::at_least) return static_cast<std::make_signed_t<T>>(now - value) >= 0;
    if (until == WaitUntil::equal) return now == value;
    return (until == WaitUntil::any_bit ? now & value : static_cast<T>(~(now | value))) != 0;
  });
}

}  // namespace cudag::detail
