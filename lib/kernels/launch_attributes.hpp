#pragma once

#include <map>
#include <vector>

#include "driver/driver.hpp"
#include "kernels/routine.hpp"

// An attribute's id is an `int` here, since a driver may know ids that lie outside this toolkit's enums.

namespace cudag::detail {

/// Holds the launch attributes of a kernel node that `LaunchConfig` has no field for. Nodes share these
/// objects, so an object never changes once it is bound to a node.
class NativeAttributes final : public Resource {
 public:
  /// The attributes of `kernel`, or null if it has none.
  static const NativeAttributes* of(const Op& kernel) noexcept {
    return static_cast<const NativeAttributes*>(setting_of(kernel));
  }

  [[nodiscard]] bool same_as(const Resource& other) const override;

  /// Puts an attribute in `config` if that has a field for it, and otherwise here. The default value clears
  /// the attribute.
  void set(int id, const cudaLaunchAttributeValue& value, LaunchConfig& config);

  [[nodiscard]] bool empty() const noexcept { return values.empty() && green_context == nullptr; }

  /// Moves the attributes into a binding, for a node to hold as its setting.
  [[nodiscard]] Binding bound() && {
    auto shared = std::make_shared<NativeAttributes>();
    shared->values = std::move(values);
    shared->green_context = green_context;
    return {.source = std::move(shared), .form = Binding::Form::object};
  }

  std::map<int, cudaLaunchAttributeValue> values;  ///< The unused bytes of each value are zero.
  /// The green context of the kernel, if any. Its creator keeps it alive.
  CUcontext green_context = nullptr;
};

/// The bindings of `kernel`, with a copy of its `NativeAttributes` that `edit` has changed.
template <class Edit>
decltype(Op::bindings) with_attributes(const Op& kernel, const Edit& edit) {
  NativeAttributes others;
  if (const auto* before = NativeAttributes::of(kernel)) {
    others.values = before->values;
    others.green_context = before->green_context;
  }
  edit(others);
  decltype(Op::bindings) bindings;
  for (const Binding& binding : kernel.bindings) {
    if (!is_setting(binding)) bindings.push_back(Binding{binding});
  }
  if (!others.empty()) bindings.push_back(std::move(others).bound());
  return bindings;
}

/// The id of `attribute`. Throws `Errc::bad_argument` unless a kernel node can hold it.
int checked_id(const cudaLaunchAttribute& attribute);

/// The attributes of a kernel node that differ from the default, with those in its configuration first.
std::vector<cudaLaunchAttribute> attributes_of(const Work& kernel);

/// The ids of the attributes that the driver can report for `node`, in rising order.
std::vector<int> readable_attributes(CUgraphNode node, int device);
cudaLaunchAttributeValue read_attribute(CUgraphNode node, int id);

/// Gives the driver's new node the attributes of `kernel`, and returns how many calls that took.
std::size_t write_attributes(CUgraphNode node, const Work& kernel, int device);

}  // namespace cudag::detail
