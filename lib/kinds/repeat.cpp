#include "kinds/repeat.hpp"

#include "graph/arguments.hpp"
#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
namespace {

RepeatFields repeat_fields(const Work& work) noexcept { return load<RepeatFields>(work.fields); }

void check_repeat(const Work& work) {
  constexpr std::size_t most = 1 << 16;
  const std::size_t unroll = repeat_fields(work).unroll;
  if (unroll == 0 || unroll > most)
    fail(Errc::bad_argument, "its unroll is ", unroll, ", and can be 1 to ", most);
}

void compare_repeat(FieldComparison& fields) {
  fields.count(repeat_fields(fields.was).count, repeat_fields(fields.now).count);
  fields.spelled("unroll", [](const Work& work) { return repeat_fields(work).unroll; });
}

std::string repeat_caption(const Work& work) {
  const auto [count, unroll] = repeat_fields(work);
  return text("repeat ", count_text(count), unroll > 1 ? text("\nunroll ", unroll) : "");
}

}  // namespace

constinit const KindInfo repeat_kind{.name = "repeat",
                                     .toggle = Toggle::nothing,
                                     .check = check_repeat,
                                     .obstacle = no_obstacle,
                                     .compare = compare_repeat,
                                     .hides_accesses = hides_nothing,
                                     .caption = repeat_caption};

}  // namespace detail

using detail::Binding;

RepeatNode GraphDef::add_repeat(Op&& count, const RepeatOptions& options) const {
  detail::check_depth(*graph_, 1);
  Op op = std::move(count);
  op.kind = NodeKind::repeat;
  op.subject = std::make_shared<detail::PassSymbol>();
  detail::append_field(op, options.unroll);
  detail::check_new_op(op);
  const detail::NodeId id = graph_->add(std::move(op), {std::make_shared<detail::Graph>()});
  return {detail::Unchecked{}, detail::Internals::make<Node>(graph_, id)};
}

GraphDef RepeatNode::body() const {
  return detail::Internals::make<GraphDef>(LiveNode{*this}.record().bodies()[0]);
}

ValueAt<unsigned> RepeatNode::index() const {
  Op call{NodeKind::empty, sizeof(detail::ViewFields)};
  detail::store(call.fields.data(),
                detail::ViewFields{.bytes = sizeof(unsigned), .element_bytes = sizeof(unsigned)});
  call.bindings.push_back({LiveNode{*this}.op().subject, 0, sizeof(unsigned), 0, 0, Binding::Form::pointer,
                           detail::Access::read});
  return ValueAt<unsigned>{
      detail::make_view(detail::ViewKind::locator, std::move(call), detail::number_type<unsigned>())};
}

detail::ResourcePtr RepeatNode::by_pass(Op&& call) const {
  detail::bind_value(call, detail::view_site(offsetof(detail::ViewFields, pass)),
                     LiveNode{*this}.op().subject);
  return detail::make_view(detail::ViewKind::alternate, std::move(call));
}

std::size_t RepeatNode::count() const {
  const detail::Parameter& type = detail::Signature<std::size_t>::parameters[0];
  std::array<std::byte, sizeof(std::size_t)> count{};
  detail::read_field(LiveNode{*this}, {0, 0}, type, type, count.data(), "the count");
  return detail::load<std::size_t>(count.data());
}

void RepeatNode::replace_count(const Op& count) const {
  const detail::Parameter& type = detail::Signature<std::size_t>::parameters[0];
  detail::write_field(LiveNode{*this}, {0, 0}, type,
                      {&type, count.fields.data(), {count.bindings.data(), count.bindings.size()}},
                      "the count");
}

RepeatOptions RepeatNode::options() const {
  return {detail::load<detail::RepeatFields>(LiveNode{*this}.op().fields.data()).unroll};
}

void RepeatNode::set_options(const RepeatOptions& options) const {
  const LiveNode node{*this};
  Op op = node.op();
  detail::store(&op.fields[offsetof(detail::RepeatFields, unroll)], options.unroll);
  node.replace(std::move(op));
}

}  // namespace cudag
