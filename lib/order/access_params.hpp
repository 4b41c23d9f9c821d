#pragma once

#include <unordered_map>

#include "graph/param_state.hpp"

namespace cudag::detail {

/// Watches the `Param`s that decide which bytes the nodes of one graph touch: buffers, and the bounds of
/// slices.
class AccessParams : boost::noncopyable {
 public:
  using List = std::vector<ResourcePtr>;

  /// Appends the `Param`s that decide the accesses of `op`, not counting its bodies.
  static void append(const Op& op, List& params);

  /// Appends all watched `Param`s.
  void append_watched(List& params) const;

  [[nodiscard]] bool any_set() const noexcept { return !inbox_.empty(); }

  /// Appends the slots of the nodes whose `Param`s were set since `forget_sets`.
  void append_users_of_set(std::vector<std::uint32_t>& slots) const;
  void forget_sets() noexcept { inbox_.clear(); }

  /// Watches `params` for the node in `slot`. No `Param` may have been set since `forget_sets`.
  void assign(std::uint32_t slot, const List& params);

  void clear() noexcept;

 private:
  // A `Use` and its `User` hold each other's indices, so that either is removed in constant time.
  struct Use {
    const Resource* param;
    std::uint32_t user;  // The index in the `Param`'s `users`.
  };
  struct User {
    std::uint32_t slot;
    std::uint32_t use;  // The index in `by_slot_[slot]`.
  };

  struct Watched {
    Watched(const ResourcePtr& source, ParamInbox& inbox) : param{source}, watch{source, inbox} {}

    ResourcePtr param;
    ParamWatch watch;
    std::vector<User> users;
  };

  void remove_user(Use use);

  ParamInbox inbox_;
  std::unordered_map<const Resource*, Watched> watched_;
  std::vector<SmallVector<Use, 2>> by_slot_;  // Ends at the last slot that has had a `Param`.
};

}  // namespace cudag::detail
