#include "inspect/cupti.hpp"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <cstdlib>
#include <utility>

#include "support/fail.hpp"
#include "support/toolkit_library.hpp"

// <cupti.h> would also bring in a description of every call, which fits one toolkit only.
#if __has_include(<cupti_activity.h>)
#include <cupti_activity.h>
#endif

namespace cudag::detail {

void refuse_profile(std::string_view why) {
  fail(Errc::unsupported, "cannot profile with CUPTI: ", why,
       ". Pass TimeSource::events to time by events instead");
}

#if __has_include(<cupti_activity.h>)
namespace {

constexpr std::array recorded_kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                    CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};

/// CUPTI's callbacks take no argument of ours, and it keeps them until the process ends.
struct Inbox {
  std::mutex turn;
  std::mutex mutex;
  std::vector<Activity> activities;
  bool incomplete = false;
  std::atomic<decltype(&cuptiActivityGetNextRecord)> next_record{nullptr};
};

Inbox& inbox() {
  static auto& instance = *new Inbox;
  return instance;
}

/// CUPTI hooks into the driver, so it is never unloaded.
void* load_cupti() {
  const char* chosen = secure_getenv("CUDAG_CUPTI_LIBRARY");
  const LoadedLibrary library = chosen != nullptr
                                    ? load_library(chosen)
                                    : load_toolkit_library(text("libcupti.so.", CUDA_VERSION / 1000));
  if (library.handle != nullptr) return library.handle;
  refuse_profile(
      text("it cannot be loaded (", library.problem, "), and CUDAG_CUPTI_LIBRARY can give its path"));
}

template <class Function>
Function find(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) refuse_profile(text("the library has no ", name));
  return reinterpret_cast<Function>(address);
}

#define CUDAG_CUPTI(name) find<decltype(&(name))>(library_, #name)

void check(void* library, CUptiResult result) {
  if (result == CUPTI_SUCCESS) return;
  const char* name = "an unknown error";
  find<decltype(&cuptiGetResultString)>(library, "cuptiGetResultString")(result, &name);
  refuse_profile(text("it answers ", name));
}

void CUPTIAPI lend_buffer(std::uint8_t** buffer, std::size_t* bytes, std::size_t* max_records) {
  constexpr std::size_t size = std::size_t{1} << 20U;
  *buffer = new (std::nothrow) std::uint8_t[size];
  *bytes = *buffer != nullptr ? size : 0;
  *max_records = 0;
}

template <class Record>
void keep(const CUpti_Activity* activity) {
  const auto& record = *reinterpret_cast<const Record*>(activity);
  if (record.graphId == 0) return;
  inbox().activities.push_back({record.graphId, record.graphNodeId, record.start, record.end});
  if constexpr (requires { record.gridX; }) inbox().activities.back().grid_width = record.gridX;
}

void CUPTIAPI take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*bytes*/, std::size_t filled) {
  const std::scoped_lock lock{inbox().mutex};
  try {
    // Later versions of these records only add fields at the end.
    for (CUpti_Activity* record = nullptr;
         inbox().next_record.load()(buffer, filled, &record) == CUPTI_SUCCESS;) {
      if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) keep<CUpti_ActivityKernel9>(record);
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) keep<CUpti_ActivityMemcpy5>(record);
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) keep<CUpti_ActivityMemcpyPtoP4>(record);
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) keep<CUpti_ActivityMemset4>(record);
    }
  } catch (const std::bad_alloc&) {
    inbox().incomplete = true;
  }
  delete[] buffer;
}

void stop_recording(void* library) noexcept {
  const auto disable =
      reinterpret_cast<decltype(&cuptiActivityDisable)>(dlsym(library, "cuptiActivityDisable"));
  if (disable == nullptr) return;
  for (const CUpti_ActivityKind kind : recorded_kinds) disable(kind);
}

}  // namespace

CuptiSession::CuptiSession() : turn_{inbox().turn}, library_{load_cupti()} {
  inbox().next_record = CUDAG_CUPTI(cuptiActivityGetNextRecord);
  check(library_, CUDAG_CUPTI(cuptiActivityRegisterCallbacks)(&lend_buffer, &take_buffer));
  try {
    for (const CUpti_ActivityKind kind : recorded_kinds)
      check(library_, CUDAG_CUPTI(cuptiActivityEnable)(kind));
    static_cast<void>(collect());  // What a session that failed has left.
  } catch (...) {
    stop_recording(library_);
    throw;
  }
}

CuptiSession::~CuptiSession() { stop_recording(library_); }

std::uint32_t CuptiSession::id_of(CUgraphExec exec) const {
  std::uint32_t id = 0;
  check(library_, CUDAG_CUPTI(cuptiGetGraphExecId)(exec, &id));
  return id;
}

std::vector<Activity> CuptiSession::collect() const {
  check(library_, CUDAG_CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  std::size_t dropped = 0;
  check(library_, CUDAG_CUPTI(cuptiActivityGetNumDroppedRecords)(nullptr, 0, &dropped));
  const std::scoped_lock lock{inbox().mutex};
  std::vector<Activity> activities = std::exchange(inbox().activities, {});
  if (std::exchange(inbox().incomplete, false) || dropped > 0)
    refuse_profile("it ran out of memory and dropped records");
  return activities;
}

#else
CuptiSession::CuptiSession() { refuse_profile("cudag was built without its headers"); }
CuptiSession::~CuptiSession() = default;
std::uint32_t CuptiSession::id_of(CUgraphExec /*exec*/) const { return 0; }
std::vector<Activity> CuptiSession::collect() const { return {}; }
#endif

}  // namespace cudag::detail
