#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
namespace {

void compare_prefetch(FieldComparison& fields) {
  fields.operand("range", target_site);
  fields.spelled("destination", [](const Work& work) { return to_string(destination_of(work)); });
}

}  // namespace

constinit const KindInfo prefetch_kind{.name = "prefetch",
                                       .toggle = Toggle::nothing,
                                       .operands = 1,
                                       .target = Touch::untouched,
                                       .allowed_in_body = false,
                                       .check = always_valid,
                                       .obstacle = no_obstacle,
                                       .compare = compare_prefetch,
                                       .hides_accesses = hides_nothing,
                                       .caption = operand_caption};

}  // namespace detail

PrefetchNode GraphDef::add_prefetch(Op&& op, Location destination) const {
  detail::append_field(op, destination);
  return add<PrefetchNode>(std::move(op));
}

Location PrefetchNode::destination() const {
  const Op& op = LiveNode{*this}.op();
  return detail::destination_of({&op, op.fields.data()});
}

void PrefetchNode::set_destination(Location destination) const {
  detail::store(LiveNode{*this}.edit().fields.end() - sizeof destination, destination);
}

}  // namespace cudag
