#pragma once

#include "support/random_seeds.hpp"

namespace cudag::test::randomized {

/// Edits a random graph between the updates, uploads and launches of an exec. A round waits only at its end,
/// where the cells must be what all its launches make of them.
template <class Exec>
class Rounds {
 public:
  Rounds(RandomGraph& model, Choose choose, std::map<Route, int>& routes)
      : model_{model}, choose_{std::move(choose)}, routes_{routes} {
    detour_.join().named("detour");
  }
  Rounds(const Rounds&) = delete;
  Rounds& operator=(const Rounds&) = delete;

  void play(Exec& exec) {
    if (choose_(6) == 0) model_.move_memory();
    model_.write(first_values);
    expected_ = first_values;
    try {
      for (const char step : choose_(2) == 0 ? any_edits() : burst()) take(exec, step);
      take(exec, 'L');
    } catch (...) {
      // Queued launches use the model's memory. After a device fault, this throws the better error.
      wait();
      throw;
    }
    // An exec's launches run one after another, so the last stands for all.
    if constexpr (std::is_same_v<Exec, GraphExec>) {
      model_.features().optimize&& choose_(2) == 0 ? exec.wait() : wait();
    } else {
      wait();
    }
    require_cells(model_.read(), expected_, "after a round");
    if (exec.update(model_.graph()).route != Route::unchanged)
      throw std::runtime_error{"an update with no edit found a change"};
  }

  int insertions_in_place = 0;

 private:
  // A round is a string of steps. Capitals act on the exec, and each begins with an update.
  //   e  any edit            N  nothing more
  //   p  set the Params      U  upload
  //   f  focus on a node     L  launch
  //   s  set it              D  go to another shape, so that the next comes from the cache
  //   t  toggle it
  //   r  remove it           W  ask for the driver's exec, which joins any pieces
  //   i  insert a kernel

  std::string steps_from(std::string_view letters, unsigned count) const {
    std::string steps;
    while (steps.size() < count) steps += letters[choose_(static_cast<unsigned>(letters.size()))];
    return steps;
  }

  [[nodiscard]] std::string any_edits() const {
    return steps_from("eeeeeeeeiiippNNNNUULLLLLLDDW", 2 + choose_(10));
  }

  /// Many steps on one node. A driver may lose a change that it holds when the node is disabled.
  [[nodiscard]] std::string burst() const {
    constexpr std::array known{"LsNtLtL", "LstLtL",   "tLsLtL",   "tNUsNtLtNtNtL", "LpNtLtL",
                               "LsNrLsL", "LsNtDLtL", "LtDsLDtL", "pLsLpLsNpL",    "pLsNpNsLpL"};
    if (choose_(4) == 0) return "fpNpN" + steps_from("ssttrei", 1) + steps_from("NNLD", 1) + "pLpL";
    if (choose_(2) == 0) return std::string{"f"} + known.at(choose_(known.size()));
    return 'f' + steps_from("sssttttrpNNNULLLLD", 6 + choose_(12));
  }

  void take(Exec& exec, char step) {
    if (step == 'e') return model_.edit();
    if (step == 'i') return insert(exec);
    if (step == 'f') return model_.focus();
    if (step == 's') return model_.set_focused();
    if (step == 't') return model_.toggle_focused();
    if (step == 'r') return model_.remove_focused();
    if (step == 'p') return model_.set_params();
    const Features& features = model_.features();
    const unsigned lane = choose_(2) == 1 && features.two_streams ? 1 : 0;
    const Stream& stream = streams_.at(lane);
    const bool in_one_call = step == 'L' && choose_(2) == 0 && features.launch_with_graph;
    if (!in_one_call) count(update(exec));
    if (step == 'D' && features.detours) {
      model_.note("go to another shape");
      exec.update(detour_);
    } else if (step == 'U' && features.uploads) {
      model_.note("upload in stream " + std::to_string(lane));
      exec.upload(stream);
    } else if (step == 'W') {
      model_.note("ask for the native handle");
      static_cast<void>(exec.native_handle());
    } else if (step == 'L') {
      model_.note((in_one_call ? "update and launch in stream " : "launch in stream ") +
                  std::to_string(lane));
      in_one_call ? count(exec.launch(model_.graph(), stream)) : exec.launch(stream);
      model_.compute(expected_);
    }
    if (!features.queueing) wait();
  }

  /// Now and then it asks for `in_place` first.
  UpdateReport update(Exec& exec) {
    if constexpr (std::is_same_v<Exec, GraphExec>) {
      try {
        if (++updates_ % 3 == 0) return exec.update(model_.graph(), in_place);
      } catch (const Error& error) {
        if (error.code() != Errc::not_updatable) throw;
        model_.note(error.what());
      }
    }
    return exec.update(model_.graph());
  }

  void insert(Exec& exec) {
    count(exec.update(model_.graph()));
    model_.splice();
    const UpdateReport report = exec.update(model_.graph());
    count(report);
    insertions_in_place += report.route == Route::patched ? 1 : 0;
  }

  void count(const UpdateReport& report) {
    model_.note("update: " + std::string{to_string(report.route)} + ' ' + report.reason);
    ++routes_[report.route];
  }

  void wait() const {
    for (const Stream& stream : streams_) stream.sync();
  }

  RandomGraph& model_;
  Choose choose_;
  std::map<Route, int>& routes_;
  std::array<Stream, 2> streams_{Stream{model_.where()}, Stream{model_.where()}};
  GraphDef detour_;
  Cells expected_{};
  unsigned updates_ = 0;
};

/// Checks that the usual seeds take every route.
inline void check_routes(std::map<Route, int>& routes) {
  if (!usual_seeds()) return;
  for (const Route route :
       {Route::unchanged, Route::patched, Route::cached, Route::rebuilt, Route::partial}) {
    INFO(to_string(route));
    CHECK(routes[route] > 0);
  }
}

}  // namespace cudag::test::randomized
