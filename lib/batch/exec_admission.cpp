#include "batch/exec_admission.hpp"

#include <utility>

namespace cudag::detail {

bool ExecAdmission::admits(std::uint64_t work, std::size_t nodes) {
  if (const auto found = seen_.find(work); found != seen_.end())
    return found->second.admitted = found->second.admitted || allowance_.covers_exec_of(nodes);
  if (seen_.size() >= threshold::most_hints) {
    std::erase_if(seen_, [](const auto& entry) { return !entry.second.admitted; });
    if (seen_.size() >= threshold::most_hints / 2) seen_.clear();
  }
  seen_.emplace(work, Entry{});
  return false;
}

bool ExecAdmission::note_instantiation(std::uint64_t work, std::size_t nodes, Seconds time) noexcept {
  allowance_.spend(time);
  const auto found = seen_.find(work);
  if (found == seen_.end()) return false;
  Entry& entry = found->second;
  if (!std::exchange(entry.instantiated, true)) return entry.admitted;
  entry.admitted = allowance_.covers_exec_of(nodes);
  return false;
}

}  // namespace cudag::detail
