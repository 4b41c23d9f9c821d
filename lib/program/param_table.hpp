#pragma once

#include <unordered_map>
#include <vector>

#include "graph/param_state.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {

using ExecNodeIndex = std::uint32_t;

/// What one program knows of one `Param`.
struct ParamUse : ParamWatch {
  ParamUse(const ResourcePtr& source, ParamInbox& inbox) : ParamWatch{source, inbox}, seen{param().value()} {}

  std::shared_ptr<const ParamValue> seen;  ///< The value that the program runs with.
  std::size_t bindings = 0;
  bool maybe_idle = false;  ///< The table lists this use among those that may have no bindings.
  bool ran = false;         ///< The `Param` has been part of the program, not only expected.

  /// The nodes that take the `Param`. Until `tidy` is set, the list may have repeats and former users.
  std::vector<ExecNodeIndex> users;
  bool tidy = false;
  std::size_t broadcast_users = 0;  ///< How many of the first users a broadcast reaches.
  /// How many users come next that are kernels with a fixed grid and take the `Param` as an argument.
  std::size_t argument_users = 0;
  /// How many users come after those that are kernels whose grid may change with a new value.
  std::size_t grid_users = 0;
  std::size_t bytes_needed = 0;     ///< The smallest buffer that a broadcast may give the users.
  std::uintptr_t address_mask = 0;  ///< The bits that captured kernels need clear in the buffer's address.
  /// Identifies the back end's list of broadcast users, while that list is valid.
  std::shared_ptr<const void> targets;
};

/// The `Param`s that a program takes, and the nodes that take each.
class ParamTable {
 public:
  [[nodiscard]] bool any_set() const noexcept { return !inbox_.empty(); }

  template <class F>
  void for_each_set(F visit) const {
    inbox_.for_each([&](ParamWatch& watch) { visit(static_cast<ParamUse&>(watch)); });
  }

  [[nodiscard]] ParamUse* find(const Resource& param) noexcept;
  [[nodiscard]] const ParamValue& seen(const ParamState& param) const { return *uses_.at(&param).seen; }

  /// Notes that the node at `index` may come to run `op`. This is the part of a change that can throw, and it
  /// is harmless if the change is then given up.
  void expect(ExecNodeIndex index, const Op& op);

  /// `add` counts the bindings of an op that has been expected, and `remove` takes them off again.
  void add(const Op& op) noexcept;
  void remove(const Op& op) noexcept;

  /// Returns an upper bound on the number of values that `accept` will displace.
  [[nodiscard]] std::size_t displaced_bound(std::size_t removed_bindings) const noexcept;

  /// Takes the new values, and forgets the `Param`s that nothing takes. Buffers that queued work
  /// may still use go to `displaced`, which has room for them.
  void accept(std::vector<ResourcePtr>* displaced) noexcept;

  /// Takes the values that `other` runs with. A `Param` that has a newer value counts as just set.
  void take_values(const ParamTable& other) noexcept;

  /// Forgets how the users were sorted, because the instance has been replaced.
  void forget_targets() noexcept {
    for (auto& [param, use] : uses_) use.tidy = false;
  }

  /// Forgets the `Param`s that were only expected.
  void abandon() noexcept;

  /// Forgets every `Param`. The values go to `displaced`, which has room for `size()` more.
  void clear(std::vector<ResourcePtr>& displaced) noexcept;
  [[nodiscard]] std::size_t size() const noexcept { return uses_.size(); }

 private:
  void mark_idle(ParamUse& use) noexcept;

  ParamInbox inbox_;
  std::unordered_map<const Resource*, ParamUse> uses_;
  std::vector<const Resource*> maybe_idle_;  // Always has room for every use.
};

}  // namespace cudag::detail
