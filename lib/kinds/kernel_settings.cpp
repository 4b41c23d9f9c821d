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
  detail::NativeAttributes others;
  if (const auto* before = detail::NativeAttributes::of(node.op())) {
    others.values = before->values;
    others.green_context = before->green_context;
  }
  LaunchConfig launch = config();
  others.set(id, attribute.val, launch);
  decltype(detail::Op::bindings) bindings;
  for (const detail::Binding& binding : node.op().bindings) {
    if (!detail::is_setting(binding)) bindings.push_back(detail::Binding{binding});
  }
  if (!others.empty()) bindings.push_back(std::move(others).bound());
  set_config(launch);  // The last thing that can fail.
  node.edit().bindings = std::move(bindings);
}

}  // namespace cudag
