#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
namespace {

void check_word(const Work& work) {
  const Region word = target_of(work);
  if (word.bytes != value_of(work).size() || is_pitched(word)) {
    fail(Errc::bad_argument, "the operand must be one word of ", value_of(work).size(), " bytes, but is ",
         word.bytes, " bytes: slice it");
  }
}

void compare_word(FieldComparison& fields) {
  fields.operand("word", target_site);
  if (fields.was.op->kind == NodeKind::wait_value)
    fields.note_unless(until_of(fields.was) == until_of(fields.now), "until");
  fields.value();
}

constexpr KindInfo word_kind(std::string_view name, Touch target) {
  return {.name = name,
          .toggle = Toggle::rebuild,
          .operands = 1,
          .target = target,
          .allowed_in_body = false,
          .check = check_word,
          .obstacle = no_obstacle,
          .compare = compare_word,
          .hides_accesses = hides_nothing,
          .caption = operand_caption};
}

}  // namespace

constinit const KindInfo write_value_kind = word_kind("write_value", Touch::written);
constinit const KindInfo wait_value_kind = word_kind("wait_value", Touch::awaited);

}  // namespace detail

WaitValueNode GraphDef::add_wait(Op&& op, WaitUntil until) const {
  detail::append_field(op, until);
  return add<WaitValueNode>(std::move(op));
}

WaitUntil WaitValueNode::until() const {
  const Op& op = LiveNode{*this}.op();
  return detail::until_of({&op, op.fields.data()});
}

void WaitValueNode::set_until(WaitUntil until) const {
  detail::store(LiveNode{*this}.edit().fields.end() - sizeof until, until);
}

}  // namespace cudag
