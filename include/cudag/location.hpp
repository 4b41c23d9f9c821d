#pragma once

#include <cudag/detail/api.hpp>
#include <cudag/device.hpp>
#include <optional>
#include <string>

namespace cudag {

/// The CPU and its memory: anywhere, or on one NUMA node.
class CUDAG_API Host {
 public:
  constexpr Host() noexcept = default;

  /// NUMA node `node`. Throws `Errc::bad_argument` if it is negative.
  static Host numa(int node);

  /// The NUMA node of whichever thread uses this value.
  static constexpr Host numa_current() noexcept { return Host{current_node}; }

  /// The node given to `numa`, if one was.
  [[nodiscard]] constexpr std::optional<int> numa_node() const noexcept {
    return node_ >= 0 ? std::optional<int>{node_} : std::nullopt;
  }

  friend constexpr bool operator==(Host, Host) = default;

 private:
  friend class Location;
  static constexpr int any_node = -1;
  static constexpr int current_node = -2;
  constexpr explicit Host(int node) noexcept : node_{node} {}

  int node_ = any_node;
};

/// A `Device` or a `Host`.
class CUDAG_API Location {
 public:
  constexpr Location(Device device) noexcept : index_{device.ordinal()}, sort_{Sort::device} {}
  constexpr Location(Host host) noexcept : index_{host.node_}, sort_{Sort::host} {}

  [[nodiscard]] constexpr bool is_device() const noexcept { return sort_ == Sort::device; }
  [[nodiscard]] constexpr bool is_host() const noexcept { return sort_ == Sort::host; }

  /// Each throws `Errc::bad_argument` if the location is of the other sort.
  [[nodiscard]] Device device() const;
  [[nodiscard]] Host host() const;

  friend constexpr bool operator==(Location, Location) = default;

 private:
  // As wide as the index, since nodes compare their fields by bytes and padding could differ.
  enum class Sort : int { host, device };

  int index_;
  Sort sort_;
};

/// Device 0, or `Host{}` where there is none.
CUDAG_API Location default_location() noexcept;

/// Such as "device 0", "host" or "host (NUMA node 1)".
CUDAG_API std::string to_string(Location location);

}  // namespace cudag
