// Giving one kernel of a chain another buffer, against giving it another number.
#include "workload.hpp"

namespace bench {
namespace {

using namespace cudag;

enum class Swapped : unsigned char { buffer, number };

/// A workload, and one more kernel that writes either of two allocations.
class Swapper {
 public:
  explicit Swapper(const Workload& workload)
      : cells_{workload},
        graph_{describe(cells_).graph},
        sides_{Buffer<unsigned>{workload.where, {0U}}, Buffer<unsigned>{workload.where, {0U}}},
        node_{graph_.launch({}, mix, sides_[0], value_)},
        exec_{graph_.instantiate(workload.where)} {}

  void step(Laps& laps, Swapped what) {
    laps.time("host", [&] {
      what == Swapped::buffer ? node_.set_arg(0, sides_[side_ ^= 1U]) : node_.set_arg(1, ++value_);
      require_route(exec_.update(graph_), Route::patched);
    });
    cells_.run(laps, [&] { exec_.launch(cells_.track.stream); });
    expected_[side_] = mixed(expected_[side_], value_);
    require(sides_[side_].to_vector(cells_.track.stream)[0] == expected_[side_], "the change takes effect");
  }

 private:
  Cells cells_;
  GraphDef graph_;
  std::array<Buffer<unsigned>, 2> sides_;
  std::array<unsigned, 2> expected_{};
  unsigned side_ = 0;
  unsigned value_ = 1;
  KernelNode node_;
  GraphExec exec_;
};

const Suite suite{[](const Options& options) {
  const Workload workload{Device{0}, options.smallest()};
  add("edit/swap/" + std::to_string(workload.size), Needs::gpu, [=](Contest& contest) {
    Swapper buffers{workload};
    Swapper numbers{workload};
    contest.enter("buffer", [&](Laps& laps) { buffers.step(laps, Swapped::buffer); });
    contest.enter("number", [&](Laps& laps) { numbers.step(laps, Swapped::number); });
    contest.run();
  });
}};

}  // namespace
}  // namespace bench
