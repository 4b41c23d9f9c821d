#include "driver/context.hpp"
#include "exec/exec.hpp"
#include "graph/live_node.hpp"
#include "inspect/cupti.hpp"
#include "inspect/timers.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// The lower half of CUPTI's id for a node counts the nodes as they were added. No document promises that,
/// so a record that does not fit its step ends the profile.
void check_fits(const Program& program, StepIndex step, const Activity& activity) {
  Bytes scratch;
  if (activity.start == 0 || activity.end < activity.start) {
    refuse_profile(text("it has no times for ", program.label(step)));
  }
  const bool fits = program.steps[step].op.kind == NodeKind::kernel
                        ? config_of(program.work(step, scratch)).grid.x == activity.grid_width
                        : program.steps[step].body_count == 0;
  if (!fits) refuse_profile(text("its record for ", program.label(step), " describes other work"));
}

}  // namespace

std::vector<StepRun> time_by_cupti(GraphExec& exec, const Stream& stream) {
  if (exec.location().is_host()) {
    fail(Errc::unsupported,
         "CUPTI times only a device, and the exec is on the host: pass TimeSource::events");
  }
  Exec& self = Internals::exec(exec);
  const DeviceScope scope{self.location.device().ordinal()};
  const CuptiSession session;
  {
    const Entered entered{*self.backend};
    self.backend->wait();
  }
  // CUPTI loses records from the loops and branches of an exec that was instantiated before it was loaded.
  if (std::ranges::any_of(self.updater.program()->bodies, &Body::conditional))
    self.updater.instantiate_again();
  exec.launch(stream);
  stream.sync();
  const std::vector<Activity> activities = session.collect();

  const Program& program = *self.updater.program();
  const std::vector<StepIndex> steps = self.updater.instance()->steps_as_added();
  const std::uint32_t graph = session.id_of(exec.native_handle());
  std::vector<StepRun> runs;
  for (const Activity& activity : activities) {
    const auto number = static_cast<std::uint32_t>(activity.node);
    const StepIndex step = activity.graph == graph && number < steps.size() ? steps[number] : none;
    if (step == none || !program.steps[step].active()) continue;
    check_fits(program, step, activity);
    // A double cannot hold a whole timestamp to the nanosecond.
    const auto relative = [&](std::uint64_t time) {
      return static_cast<double>(static_cast<std::int64_t>(time - activities[0].start)) / 1000;
    };
    runs.push_back({step, {relative(activity.start), relative(activity.end)}});
  }
  return runs;
}

}  // namespace cudag::detail
