#include "exec/exec_memory.hpp"

#include <chrono>
#include <thread>

namespace cudag::detail {

ExecMemory::~ExecMemory() {
  try {
    if (backend_.idle()) return;
    launches_.hand_over(footprint());
  } catch (...) {  // NOLINT(bugprone-empty-catch): the launches then count as using all memory.
  }
}

void ExecMemory::wait_for_reader() noexcept {
  for (State seen = State::idle; !state_.compare_exchange_strong(seen, State::changing); seen = State::idle) {
    if (seen == State::changing) return;  // A task of this update has begun another.
    std::this_thread::yield();
  }
}

void ExecMemory::note_launch(const Stream& stream) noexcept {
  const auto before = last_stream_.lock();
  const bool all_ended = !launched_ || (before && before->last_wait > last_launch_);
  ran_others_ = !all_ended && (ran_others_ || changed_);
  changed_ = false;
  launched_ = true;
  last_stream_ = Internals::state(stream);
  last_launch_ = unique_number();
  launches_.note(stream, backend_.last_launch(stream));
}

std::unique_ptr<Footprint> ExecMemory::footprint() const {
  auto footprint = std::make_unique<Footprint>();
  if (changed_ || ran_others_) footprint->add_unknown();
  Bytes scratch;
  for (const Program* program : updater_.programs()) {
    for (ExecNodeIndex index = 0; index < program->nodes.size(); ++index) {
      if (program->nodes[index].active()) footprint->add(program->work(index, scratch), *program);
    }
  }
  return footprint;
}

HostConflict ExecMemory::conflict_with(const HostAccess& access) const {
  // The update that is under way may be this thread's own, or may be waiting for this access.
  constexpr std::chrono::milliseconds patience{10};
  const auto deadline = std::chrono::steady_clock::now() + patience;
  for (State seen = State::idle; !state_.compare_exchange_strong(seen, State::being_read);
       seen = State::idle) {
    if (std::chrono::steady_clock::now() > deadline) return HostConflict::possible;
    std::this_thread::yield();
  }
  HostConflict conflict = HostConflict::possible;
  try {
    conflict = footprint()->conflict_with(access);
  } catch (...) {  // NOLINT(bugprone-empty-catch): waiting is always right.
  }
  state_.store(State::idle, std::memory_order_release);
  return conflict;
}

}  // namespace cudag::detail
