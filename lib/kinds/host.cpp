#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
namespace {

void compare_host(FieldComparison& fields) { fields.subject("callable"); }
bool may_touch_anything(const Op& /*op*/) { return true; }

}  // namespace

constinit const KindInfo host_kind{.name = "host",
                                   .toggle = Toggle::rebuild,
                                   .allowed_in_body = false,
                                   .check = always_valid,
                                   .obstacle = no_obstacle,
                                   .compare = compare_host,
                                   .hides_accesses = may_touch_anything,
                                   .caption = plain_caption};

}  // namespace detail

HostNode GraphDef::add_host(detail::ResourcePtr callable) const {
  return add<HostNode>(detail::with_subject(NodeKind::host, std::move(callable)));
}

std::shared_ptr<const detail::HostCallable> HostNode::current() const {
  return std::static_pointer_cast<const detail::HostCallable>(LiveNode{*this}.op().subject);
}

void HostNode::replace(detail::ResourcePtr callable) const { LiveNode{*this}.edit().subject.swap(callable); }

}  // namespace cudag
