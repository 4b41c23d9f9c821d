#include <cudag/kernel_node.hpp>

#include "graph/live_node.hpp"
#include "kernels/launch_attributes.hpp"
#include "support/fail.hpp"

namespace cudag {

std::vector<cudaLaunchAttribute> KernelNode::attributes() const {
  return detail::attributes_of(detail::LiveNode{*this}.op());
}

void KernelNode::set_attribute(const cudaLaunchAttribute& attribute) const {
  const detail::LiveNode node{*this};
  const int id = detail::blaming([&] { return node.label(); }, [&] { return detail::checked_id(attribute); });
  LaunchConfig launch = config();
  auto bindings =
      detail::with_attributes(node.op(), [&](auto& others) { others.set(id, attribute.val, launch); });
  set_config(launch);  // The last thing that can fail.
  node.edit().bindings = std::move(bindings);
}

}  // namespace cudag
