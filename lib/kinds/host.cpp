#include "graph/arguments.hpp"
#include "kinds/comparison.hpp"
#include "kinds/raw_words.hpp"

namespace cudag {
namespace detail {
namespace {

void compare_host(FieldComparison& fields) {
  fields.subject("callable");
  const Resource& was = *fields.was.op->subject;
  const Resource& now = *fields.now.op->subject;
  if (typeid(was) == typeid(now)) fields.arguments();
}

/// A callable that takes buffers, and no untracked pointers, is assumed to touch no other memory.
bool may_touch_anything(const Op& op) {
  bool takes_buffers = false;
  for_each_binding(op, [&](const Binding& binding) {
    takes_buffers = takes_buffers || (binding.argument != Binding::no_argument && binding.bytes > 0);
  });
  return !takes_buffers || takes_untracked_memory(op);
}

void check_host(const Work& work) {
  for_each_source(*work.op, Resource::Sort::condition, [](const ResourcePtr&) {
    fail(Errc::bad_argument, "a host node cannot take a condition: write a buffer, and use set_condition");
  });
}

}  // namespace

constinit const KindInfo host_kind{.name = "host",
                                   .toggle = Toggle::rebuild,
                                   .allowed_in_body = false,
                                   .check = check_host,
                                   .obstacle = no_obstacle,
                                   .compare = compare_host,
                                   .hides_accesses = may_touch_anything,
                                   .caption = plain_caption};

}  // namespace detail

HostNode GraphDef::add_host(detail::Op&& call) const { return add<HostNode>(std::move(call)); }

std::shared_ptr<const detail::Op> HostNode::current() const {
  const detail::LiveNode node{*this};
  if (detail::only_an_exec_knows(node.op()))
    detail::fail(Errc::bad_argument, node.label(), " takes a graph buffer, whose address only an exec knows");
  auto call = std::make_shared<detail::Op>(node.op());
  detail::Bytes scratch;
  std::copy_n(resolve(node.op(), detail::WithoutExec{}, scratch).fields, call->fields.size(),
              call->fields.data());
  for_each_source(node.op(), detail::Resource::Sort::param, [&](const detail::ResourcePtr& param) {
    call->bindings.push_back(
        {std::make_shared<detail::Owner>(detail::as<detail::ParamState>(param).value())});
  });
  return call;
}

void HostNode::replace_call(detail::Op&& call) const {
  detail::LiveNode{*this}.replace_call(std::move(call));
}

}  // namespace cudag
