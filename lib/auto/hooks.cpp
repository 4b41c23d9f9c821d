// The functions that the wrappers and the thunks call.

#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "auto/call_kinds.hpp"
#include "auto/engine.hpp"
#include "auto/import_watch.hpp"
#include "auto/silent_kernels.hpp"
#include "auto/thunks.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

constinit ImportWatch import_watch;

std::string_view variable_value(const char* name) noexcept {
  const char* value = secure_getenv(name);
  return value != nullptr ? value : "";
}

bool variable_is_set(const char* name) noexcept {
  const std::string_view value = variable_value(name);
  return !value.empty() && value != "0";
}

void print_auto_log() {
  if (InsideCall::now()) return;  // A signal handler has called `exit` within a call of CUDA's.
  const InsideCall inside;
  std::fputs(AutoEngine::instance().tally().log().c_str(), stderr);
}

void heed(ImportWatch::Verdict verdict) {
  if (verdict) AutoEngine::instance().stop(std::move(*verdict));
}

/// The engine, once all that the program has loaded has been looked at.
AutoEngine& watched_engine() {
  AutoEngine& engine = AutoEngine::instance();
  if (!engine.has_stopped() && import_watch.is_behind()) heed(import_watch.catch_up());
  return engine;
}

/// The driver's functions that the program has looked up get thunks too.
void hand_out_thunk(const char* name, void** function, const void* caller) {
  if (function == nullptr || *function == nullptr || is_thunk(*function)) return;
  void* thunk = thunk_for(*function, name);
  if (thunk == nullptr) return heed(text(object_at(caller), " looks up more functions than cudag can wrap"));
  *function = thunk;
}

}  // namespace

bool start_batching(const LinkedRuntime& runtime) noexcept {
  const InsideCall inside;
  AutoEngine& engine = AutoEngine::instance();
  static std::once_flag logs;
  if (variable_is_set("CUDAG_LOG")) std::call_once(logs, [] { std::atexit(print_auto_log); });
  if (variable_value("CUDAG_AUTO") == "0") engine.stop("CUDAG_AUTO is 0");
  if (variable_is_set("CUDA_LAUNCH_BLOCKING")) engine.stop("CUDA_LAUNCH_BLOCKING is set");
  if (runtime.version > runtime.newest_known)
    engine.stop("the CUDA runtime is newer than this cudag, and may have functions that it does not wrap");
  if (!has_thunks) engine.stop("it needs an x86-64 processor");
  if (engine.has_stopped()) return false;
  AutoEngine::watch_own_calls();
  heed(import_watch.start(runtime.wrappers));
  return true;
}

[[gnu::hot]] cudaError_t batch_launch(const RuntimeLaunch& launch, RealCall real) noexcept {
  if (InsideCall::now()) return real();
  const InsideCall inside;
  return watched_engine().launch(launch, real);
}

// NOLINTNEXTLINE(bugprone-exception-escape): it reaches only driver functions that have been found before.
cudaError_t batch_transfer(const RuntimeTransfer& transfer, RealCall real) noexcept {
  if (InsideCall::now()) return real();
  const InsideCall inside;
  return watched_engine().transfer(transfer, real);
}

cudaError_t batch_wait(std::optional<cudaStream_t> stream, RealCall real) noexcept {
  if (InsideCall::now()) return real();
  const InsideCall inside;
  return watched_engine().wait(stream, real);
}

cudaError_t pass_on(CallSite& site, RealCall real) noexcept {
  if (InsideCall::now()) return real();
  const InsideCall inside;
  AutoEngine& engine = watched_engine();
  engine.before_call(kind_of_call(site));
  const cudaError_t result = real();
  engine.after_call(kind_of_call(site), result == cudaSuccess);
  return result;
}

[[gnu::used]] std::ptrdiff_t cudag_enter_thunk(const ThunkFrame* frame) noexcept {
  if (InsideCall::now()) return jump_to_target;
  InsideCall::enter();
  const CallKind kind = kind_of_call(*frame->site);
  if (kind == CallKind::registers_code) note_registered_code(frame->first_arguments[0]);
  if (kind <= CallKind::registers_code) return stack_bytes_to_copy(*frame);
  AutoEngine& engine = kind == CallKind::loads_object ? AutoEngine::instance() : watched_engine();
  if (kind == CallKind::loads_object || kind == CallKind::finds_symbol) {
    engine.before_call(CallKind::ordinary);
    if (kind == CallKind::loads_object) import_watch.note_load();
    if (kind == CallKind::finds_symbol && !engine.has_stopped())
      heed(ImportWatch::note_lookup(static_cast<const char*>(frame->first_arguments[1]), frame->caller));
    InsideCall::leave();
    // `dlopen` and `dlsym` choose where to search by their return address, which must stay the program's.
    return jump_to_target;
  }
  if (kind == CallKind::gives_hidden_access)
    heed(text(object_at(frame->caller), " calls ", frame->site->name));
  engine.before_call(kind);
  return stack_bytes_to_copy(*frame);
}

[[gnu::used]] void cudag_leave_thunk(const ThunkFrame* frame) noexcept {
  const CallKind kind = kind_of_call(*frame->site);
  const bool succeeded = static_cast<std::uint32_t>(address(frame->result)) == 0;
  if (kind == CallKind::looks_up_function && succeeded) {
    hand_out_thunk(static_cast<const char*>(frame->first_arguments[0]),
                   static_cast<void**>(frame->first_arguments[1]), frame->caller);
  }
  if (kind > CallKind::registers_code) AutoEngine::instance().after_call(kind, succeeded);
  InsideCall::leave();
}

void flush_batch() noexcept {
  const InsideCall inside;
  AutoEngine::instance().flush();
}

void enable_batching(bool on) noexcept {
  const InsideCall inside;
  AutoEngine::instance().enable(on);
}

cudag_auto_counts batching_counts() noexcept {
  const InsideCall inside;
  return AutoEngine::instance().tally().counts();
}

}  // namespace cudag::detail
