#include <array>
#include <atomic>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "driver/context.hpp"
#include "exec/exec.hpp"
#include "inspect/sampling.hpp"
#include "inspect/timers.hpp"
#include "kernels/routine.hpp"
#include "support/fail.hpp"
#include "support/toolkit_library.hpp"

// <cupti.h> would also bring in a description of every call, which fits one toolkit only.
#if __has_include(<cupti_activity.h>)
#include <cupti_activity.h>
#endif

namespace cudag::detail {
namespace {

[[noreturn]] void refuse_profile(std::string_view why) {
  fail(Errc::unsupported, "cannot profile with CUPTI: ", why,
       ". Pass TimeSource::events to time by events instead");
}

#if __has_include(<cupti_activity.h>)
/// One run of a kernel, copy or fill node, in nanoseconds.
struct Activity {
  std::uint32_t graph = 0;
  std::uint64_t node = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t grid_width = 0;  ///< 0 unless the node is a kernel.
};

constexpr std::array recorded_kinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                    CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};

/// Collects the records that CUPTI delivers. The one instance is global and never destroyed, since CUPTI's
/// callbacks take no user pointer and stay registered until the process ends.
struct CuptiRecords {
  std::mutex session_mutex;
  std::mutex mutex;
  std::vector<Activity> activities;
  bool incomplete = false;
  std::atomic<decltype(&cuptiActivityGetNextRecord)> next_record{nullptr};
};

CuptiRecords& cupti_records() {
  static auto& instance = *new CuptiRecords;
  return instance;
}

/// CUPTI hooks into the driver, so it is never unloaded.
LoadedLibrary load_cupti() {
  const char* chosen = secure_getenv("CUDAG_CUPTI_LIBRARY");
  LoadedLibrary library = chosen != nullptr ? load_library(chosen)
                                            : load_toolkit_library(text("libcupti.so.", CUDA_VERSION / 1000));
  if (library.handle != nullptr) return library;
  refuse_profile(
      text("it cannot be loaded (", library.problem, "), and CUDAG_CUPTI_LIBRARY can give its path"));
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
  cupti_records().activities.push_back({record.graphId, record.graphNodeId, record.start, record.end});
  if constexpr (requires { record.gridX; }) cupti_records().activities.back().grid_width = record.gridX;
}

void CUPTIAPI take_buffer(CUcontext /*context*/, std::uint32_t /*stream*/, std::uint8_t* buffer,
                          std::size_t /*bytes*/, std::size_t filled) {
  const std::scoped_lock lock{cupti_records().mutex};
  try {
    // Later versions of these records only add fields at the end.
    for (CUpti_Activity* record = nullptr;
         cupti_records().next_record.load()(buffer, filled, &record) == CUPTI_SUCCESS;) {
      if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) keep<CUpti_ActivityKernel9>(record);
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY) keep<CUpti_ActivityMemcpy5>(record);
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) keep<CUpti_ActivityMemcpyPtoP4>(record);
      if (record->kind == CUPTI_ACTIVITY_KIND_MEMSET) keep<CUpti_ActivityMemset4>(record);
    }
  } catch (const std::bad_alloc&) {
    cupti_records().incomplete = true;
  }
  delete[] buffer;
}

#define CUDAG_CUPTI(name) static_cast<decltype(&(name))>(find(#name))

/// Has CUPTI record what graphs run, for the lifetime of this object. Only one session exists at a time.
class CuptiSession : boost::noncopyable {
 public:
  /// Loads CUPTI. Throws `Errc::unsupported` if it is missing or not permitted.
  CuptiSession() {
    cupti_records().next_record = CUDAG_CUPTI(cuptiActivityGetNextRecord);
    check(CUDAG_CUPTI(cuptiActivityRegisterCallbacks)(&lend_buffer, &take_buffer));
    try {
      for (const CUpti_ActivityKind kind : recorded_kinds) check(CUDAG_CUPTI(cuptiActivityEnable)(kind));
      static_cast<void>(collect());  // Discard the records that a failed session left.
    } catch (...) {
      stop_recording();
      throw;
    }
  }
  ~CuptiSession() { stop_recording(); }

  [[nodiscard]] std::uint32_t id_of(CUgraphExec exec) const {
    std::uint32_t id = 0;
    check(CUDAG_CUPTI(cuptiGetGraphExecId)(exec, &id));
    return id;
  }

  /// The work that has finished since the session began.
  [[nodiscard]] std::vector<Activity> collect() const {
    check(CUDAG_CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
    std::size_t dropped = 0;
    check(CUDAG_CUPTI(cuptiActivityGetNumDroppedRecords)(nullptr, 0, &dropped));
    const std::scoped_lock lock{cupti_records().mutex};
    std::vector<Activity> activities = std::exchange(cupti_records().activities, {});
    if (std::exchange(cupti_records().incomplete, false) || dropped > 0)
      refuse_profile("it ran out of memory and dropped records");
    return activities;
  }

 private:
  [[nodiscard]] LoadedLibrary::Symbol find(const char* name) const {
    const auto symbol = library_.find(name);
    if (symbol.address == nullptr) refuse_profile(text("the library has no ", name));
    return symbol;
  }

  void check(CUptiResult result) const {
    if (result == CUPTI_SUCCESS) return;
    const char* name = "an unknown error";
    CUDAG_CUPTI(cuptiGetResultString)(result, &name);
    refuse_profile(text("it answers ", name));
  }

  void stop_recording() const noexcept {
    if (const decltype(&cuptiActivityDisable) disable = library_.find("cuptiActivityDisable"))
      std::ranges::for_each(recorded_kinds, disable);
  }

  std::scoped_lock<std::mutex> session_lock_{cupti_records().session_mutex};
  LoadedLibrary library_ = load_cupti();
};

/// The lower half of CUPTI's id for a node counts the nodes as they were added. No document promises that,
/// so a record that does not fit its exec node ends the profile.
void check_fits(const Program& program, ExecNodeIndex exec_node, const Activity& activity) {
  Bytes scratch;
  if (activity.start == 0 || activity.end < activity.start) {
    refuse_profile(text("it has no times for ", program.label(exec_node)));
  }
  const bool fits = program.nodes[exec_node].op.kind == NodeKind::kernel
                        ? config_of(program.work(exec_node, scratch)).grid.x == activity.grid_width
                        : program.nodes[exec_node].body_count == 0;
  if (!fits) refuse_profile(text("its record for ", program.label(exec_node), " describes other work"));
}
#endif

}  // namespace

std::vector<ExecNodeRun> time_by_cupti(GraphExec& exec, [[maybe_unused]] const Stream& stream) {
  if (exec.location().is_host()) {
    fail(Errc::unsupported,
         "CUPTI times only a device, and the exec is on the host: pass TimeSource::events");
  }
#if __has_include(<cupti_activity.h>)
  Exec& self = Internals::exec(exec);
  const DeviceScope scope{self.location.device().ordinal()};
  const CuptiSession session;
  self.wait();
  // CUPTI loses records from the loops and branches of an exec that was instantiated before it was loaded.
  if (std::ranges::any_of(self.updater.program()->bodies, &Body::conditional))
    self.updater.instantiate_again();
  static_cast<void>(self.updater.instance());  // CUPTI records by exec, so join any pieces.
  launch_whole_and_wait(exec, stream);
  const std::vector<Activity> activities = session.collect();

  const Program& program = *self.updater.program();
  const std::vector<ExecNodeIndex> exec_nodes = self.updater.instance()->exec_nodes_as_added();
  const std::uint32_t graph = session.id_of(exec.native_handle());
  std::vector<ExecNodeRun> runs;
  for (const Activity& activity : activities) {
    const auto number = static_cast<std::uint32_t>(activity.node);
    const ExecNodeIndex exec_node =
        activity.graph == graph && number < exec_nodes.size() ? exec_nodes[number] : none;
    if (exec_node == none || !program.nodes[exec_node].active()) continue;
    check_fits(program, exec_node, activity);
    // A double cannot hold a whole timestamp to the nanosecond.
    const auto relative = [&](std::uint64_t time) {
      return static_cast<double>(static_cast<std::int64_t>(time - activities[0].start)) / 1000;
    };
    runs.push_back({exec_node, {relative(activity.start), relative(activity.end)}});
  }
  return runs;
#else
  refuse_profile("cudag was built without its headers");
#endif
}

}  // namespace cudag::detail
