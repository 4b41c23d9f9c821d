#include "driver/event_state.hpp"
#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
namespace {

void compare_event(FieldComparison& fields) { fields.subject("event"); }

}  // namespace

constinit const KindInfo record_kind{.name = "record",
                                     .toggle = Toggle::rebuild,
                                     .allowed_in_body = false,
                                     .check = always_valid,
                                     .obstacle = no_obstacle,
                                     .compare = compare_event,
                                     .hides_accesses = hides_nothing,
                                     .caption = plain_caption};

constinit const KindInfo wait_kind{.name = "wait",
                                   .toggle = Toggle::rebuild,
                                   .allowed_in_body = false,
                                   .check = always_valid,
                                   .obstacle = no_obstacle,
                                   .compare = compare_event,
                                   .hides_accesses = hides_nothing,
                                   .caption = plain_caption};

Event get_event(const Node& node) {
  return Internals::make<Event>(std::const_pointer_cast<EventState>(
      std::static_pointer_cast<const EventState>(LiveNode{node}.op().subject)));
}

void set_event(const Node& node, const Event& event) {
  LiveNode{node}.edit().subject = Internals::state(event);
}

}  // namespace detail

using detail::Internals;

RecordNode GraphDef::record(const Event& event) const {
  detail::Op op{NodeKind::record};
  op.subject = Internals::state(event);
  return add<RecordNode>(std::move(op));
}

WaitNode GraphDef::wait(const Event& event) const {
  detail::Op op{NodeKind::wait};
  op.subject = Internals::state(event);
  return add<WaitNode>(std::move(op));
}

}  // namespace cudag
