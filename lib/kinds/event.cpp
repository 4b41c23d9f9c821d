#include "driver/event_state.hpp"
#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
namespace {

void compare_event(FieldComparison& fields) { fields.subject("event"); }

constexpr KindInfo event_kind(std::string_view name) {
  return {.name = name,
          .toggle = Toggle::rebuild,
          .allowed_in_body = false,
          .check = always_valid,
          .obstacle = no_obstacle,
          .compare = compare_event,
          .hides_accesses = hides_nothing,
          .caption = plain_caption};
}

}  // namespace

constinit const KindInfo record_kind = event_kind("record");
constinit const KindInfo wait_kind = event_kind("wait");

Event get_event(const Node& node) {
  return Internals::make<Event>(std::const_pointer_cast<EventState>(
      std::static_pointer_cast<const EventState>(LiveNode{node}.op().subject)));
}

void set_event(const Node& node, const Event& event) {
  LiveNode{node}.edit().subject = Internals::state(event);
}

}  // namespace detail

RecordNode GraphDef::record(const Event& event) const {
  return add<RecordNode>(detail::with_subject(NodeKind::record, Internals::state(event)));
}

WaitNode GraphDef::wait(const Event& event) const {
  return add<WaitNode>(detail::with_subject(NodeKind::wait, Internals::state(event)));
}

}  // namespace cudag
