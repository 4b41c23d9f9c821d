// Edits that change the shape of a live graph, at random places.
#include "shape_subjects.hpp"

namespace bench {
namespace {

using namespace shapes;

/// Instantiating takes as long wherever the edit was, so a large graph does it for only some of them.
std::size_t stride_for(const Workload& workload) {
  return std::clamp<std::size_t>(workload.size / 1'000, 1, edit_count / 4);
}

/// Steps that each make an edit. Every `stride`th also updates and launches, and is timed.
template <class Edited>
Contest::Step editing(Edited& subject, Edit kind, std::size_t stride = 1) {
  Laps first;
  subject.update();
  subject.run(first);
  return [&subject, kind, stride, left = edit_count](Laps& laps) mutable {
    Laps unused;
    if (--left % stride != 0) return subject.edit(unused, kind, [] {});
    decltype(subject.update()) displaced;
    subject.edit(laps, kind, [&] { displaced = subject.update(); });
    subject.run(laps);
  };
}

void enter_edits(Contest& contest, const std::string& name, CudagSubject& subject, Edit kind,
                 std::size_t& instantiations) {
  contest.enter(name, [&subject, &instantiations, kind](Laps& laps) {
    UpdateReport report;
    subject.edit(laps, kind, [&] { report = subject.update(); });
    instantiations += report.route == Route::partial || report.route == Route::rebuilt ? 1 : 0;
    subject.run(laps);
  });
}

/// The time on the device, and that of the launch call, once the edits are over.
void enter_runs(Contest& contest, const std::string& name, Subject& subject) {
  contest.enter(name + "_after", [&subject](Laps& laps) {
    laps.time("call", [&] { subject.launch(); });
    subject.track.time_queued(laps, [&] { subject.launch(); });
  });
}

void edit_locally(Contest& contest, const Workload& workload, Edit kind) {
  CudagSubject edited{workload, {}, Kernels::plain};
  std::size_t instantiations = 0;
  enter_edits(contest, "cudag", edited, kind, instantiations);
  std::optional<RawSubject> raw;
  if (workload.on_gpu()) contest.enter("raw", editing(raw.emplace(workload), kind, stride_for(workload)));
  std::optional<SpareSubject> spares;
  std::optional<RawSubject> pieces;
  if (raw && kind == Edit::insert && workload.width == 1) {
    contest.enter("by_hand", editing(spares.emplace(workload), kind));
  } else if (raw && kind != Edit::rewire) {
    // About as cudag cuts, so that the run takes as long.
    contest.enter("by_hand", editing(pieces.emplace(workload, workload.width == 1 ? 384 : 1232), kind));
  }
  contest.run_exactly(edit_count);
  contest.note("cudag.instantiation_count", static_cast<double>(instantiations));
  if (!raw) return;
  enter_runs(contest, "cudag", edited);
  enter_runs(contest, "raw", *raw);
  contest.run();
}

/// Chains of `for_each` get programmatic edges, which spare nodes and cuts interrupt.
void edit_for_each(Contest& contest, const Workload& workload) {
  CudagSubject edited{workload, {}, Kernels::for_each};
  CudagSubject whole{workload, {.cache_size = 0, .reshaping = Reshaping::whole}, Kernels::for_each};
  std::size_t instantiations = 0;
  enter_edits(contest, "cudag", edited, Edit::insert, instantiations);
  contest.enter("whole", editing(whole, Edit::insert, stride_for(workload)));
  contest.run_exactly(edit_count);
  enter_runs(contest, "cudag", edited);
  enter_runs(contest, "whole", whole);
  contest.run();
}

/// The first change of shape, and every one where the graph stays whole.
void instantiate_everything(Contest& contest, const Workload& workload) {
  const std::size_t steps = std::clamp<std::size_t>(40'000 / workload.size, 8, 40);
  constexpr std::size_t steps_per_turn = 2;
  const auto enter = [&](const std::string& name, Reshaping reshaping) {
    contest.enter(name, [&workload, reshaping](Laps& laps) {
      CudagSubject subject{workload, {.reshaping = reshaping}, Kernels::plain};
      subject.edit(laps, Edit::insert, [&] { require_route(subject.update(), Route::rebuilt); });
      subject.run(laps);
    });
  };
  enter("first", Reshaping::adaptive);
  enter("whole", Reshaping::whole);
  contest.enter("raw", [&](Laps& laps) {
    RawSubject subject{workload};
    Laps unused;
    auto displaced = subject.update();
    subject.run(unused);
    subject.edit(laps, Edit::insert, [&] { displaced = subject.update(); });
    subject.run(laps);
  });
  contest.run_exactly(steps, steps_per_turn);
}

void add_benchmarks(const Options& options) {
  const auto add_edits = [](const std::string& name, std::size_t size, std::size_t width, Edit kind) {
    add("reshape/" + name + '/' + std::to_string(size), Needs::gpu, [=](Contest& contest) {
      if (kind == Edit::cluster && Device{0}.attribute(cudaDevAttrClusterLaunch) == 0) return;
      edit_locally(contest, {Device{0}, std::max(size, 4 * width), width}, kind);
    });
  };
  for (const std::size_t size : options.sizes) add_edits("insert/chain", size, 1, Edit::insert);
  for (const std::size_t size : options.sizes_up_to(10'000)) {
    add_edits("branch/chain", size, 1, Edit::branch);
    add_edits("copy/chain", size, 1, Edit::copy);
    add_edits("rewire/chain", size, 1, Edit::rewire);
    add_edits("cluster/chain", size, 1, Edit::cluster);
    add_edits("insert/layers", size, width_of("layers"), Edit::insert);
    add("reshape/for_each/chain/" + std::to_string(size), Needs::gpu,
        [=](Contest& contest) { edit_for_each(contest, {Device{0}, size}); });
    add("reshape/everything/chain/" + std::to_string(size), Needs::gpu,
        [=](Contest& contest) { instantiate_everything(contest, {Device{0}, size}); });
    add("plan/reshape/" + std::to_string(size), Needs::cpu,
        [=](Contest& contest) { edit_locally(contest, {Host{}, size}, Edit::insert); });
  }
}

const Suite suite{add_benchmarks};

}  // namespace
}  // namespace bench
