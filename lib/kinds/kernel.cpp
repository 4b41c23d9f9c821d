#include <algorithm>
#include <cudag/detail/for_each_nd.hpp>

#include "graph/arguments.hpp"
#include "kernels/function.hpp"
#include "kernels/launch_attributes.hpp"
#include "kinds/comparison.hpp"
#include "kinds/feeds.hpp"
#include "kinds/launch_config.hpp"
#include "kinds/raw_words.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace detail {
namespace {

std::string triple(Dim size) { return text("(", size.x, ", ", size.y, ", ", size.z, ")"); }

void check_kernel(const Work& work) {
  const LaunchConfig config = config_of(work);
  for (const auto& [what, size] :
       {std::pair{"grid", config.grid}, {"block", config.block}, {"cluster", config.cluster}}) {
    if (size.x == 0 || size.y == 0 || size.z == 0) {
      fail(Errc::bad_argument, "the ", what, " is ", triple(size),
           ", and no size may be zero: to launch nothing, disable the node");
    }
  }
  const auto [grid, cluster] = std::pair{config.grid, config.cluster};
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    fail(Errc::bad_argument, "the grid ", triple(grid), " is not a multiple of the cluster ",
         triple(cluster));
  }
  if (as<KernelRoutine>(work.op->subject).is_for_each() &&
      (grid.volume() != grid.x || config.block.volume() != config.block.x)) {
    fail(Errc::bad_argument, "a for_each node takes a one-dimensional grid and block, but they are ",
         triple(grid), " and ", triple(config.block));
  }
}

const char* kernel_obstacle(const Work& was, const Work& now) {
  const LaunchConfig before = config_of(was);
  const LaunchConfig after = config_of(now);
  // A whole update reports success for a new cluster size, and on some cards keeps the old one.
  if (before.cluster != after.cluster) return "its cluster size changed";
  if (before.cooperative != after.cooperative) return "its cooperative flag changed";
  if (before.programmatic != after.programmatic) return "its programmatic flag changed";
  if (before.priority != after.priority) return "its priority changed";
  if (!same_setting(*was.op, *now.op)) return "its launch attributes changed";
  if (!reads_alike(was, now)) return "it reads other arguments through value_at";
  return nullptr;
}

/// Whether two ops call the same kernel or functor. A functor gets a different kernel if its count comes from
/// `value_at`.
bool same_call(const Op& a, const Op& b) {
  const auto& first = as<KernelRoutine>(a.subject);
  const auto& second = as<KernelRoutine>(b.subject);
  return same_subject(a, b) || (first.is_for_each() && first.host == second.host &&
                                first.parameters.data() == second.parameters.data());
}

void compare_kernel(FieldComparison& fields) {
  fields.spelled("grid", [](const Work& work) { return dim_text(stated_config(work).grid); });
  fields.spelled("block", [](const Work& work) { return dim_text(config_of(work).block); });
  fields.spelled("shared_bytes", [](const Work& work) { return config_of(work).shared_bytes; });
  fields.spelled("cluster", [](const Work& work) { return dim_text(config_of(work).cluster); });
  fields.spelled("cooperative",
                 [](const Work& work) { return config_of(work).cooperative ? "true" : "false"; });
  fields.spelled("programmatic",
                 [](const Work& work) { return config_of(work).programmatic ? "true" : "false"; });
  fields.spelled("priority", [](const Work& work) { return config_of(work).priority; });
  fields.note_unless(same_setting(*fields.was.op, *fields.now.op), "launch attributes");
  if (same_call(*fields.was.op, *fields.now.op)) return fields.arguments();
  fields.changes.push_back({"kernel", short_kernel_name(*fields.was.op), short_kernel_name(*fields.now.op)});
}

std::string extents_text(const Work& for_each) {
  const auto size = [&](std::size_t i) {
    return load<std::size_t>(for_each.fields + launch_fields_bytes + i * sizeof i);
  };
  std::size_t last = size(0);
  std::string extents;
  for (std::size_t i = 1; i + 1 < as<Routine>(for_each.op->subject).hidden && last > 0; ++i) {
    extents += text(size(i), "x");
    last /= size(i);
  }
  return extents + count_text(last);
}

std::string kernel_caption(const Work& work) {
  std::string name = short_kernel_name(*work.op);
  if (as<KernelRoutine>(work.op->subject).is_for_each()) name += text(" for each of ", extents_text(work));
  return text(name.empty() ? "kernel" : name, "\n", config_text(stated_config(work)));
}

}  // namespace

constinit const KindInfo kernel_kind{.name = "kernel",
                                     .toggle = Toggle::patch,
                                     .check = check_kernel,
                                     .obstacle = kernel_obstacle,
                                     .compare = compare_kernel,
                                     .hides_accesses = takes_untracked_memory,
                                     .caption = kernel_caption};

}  // namespace detail

using detail::LaunchFields;

namespace {

[[gnu::noinline]] void store_checked(const LaunchConfig& config, Op& op) {
  blaming([&] { return detail::node_label({}, op, none); },
          [&] { detail::store(op.fields.data(), detail::packed(config)); });
  detail::check_new_op(op);
}

bool grid_follows_count(const Op& op) noexcept {
  return (detail::load<LaunchFields>(op.fields.data()).flags & LaunchFields::grid_follows_count) != 0;
}

}  // namespace

void detail::write_kernel(Op& op, const Node& who, const Kernel& kernel, const Op& arguments,
                          std::span<const Parameter> types) {
  const auto& routine = as<Routine>(Internals::routine(kernel));
  const auto label = [&] {
    return who.valid() ? LiveNode{who}.label() : text("\"", brief_signature(routine.name()), "\"");
  };
  const std::span<const Parameter> parameters = routine.parameters;
  if (parameters.size() != types.size()) {
    fail(Errc::bad_argument, label(), " takes ", parameters.size(), " arguments, but ", types.size(),
         " were given");
  }
  op.start(NodeKind::kernel, routine.start + end_of(parameters));
  op.subject = op.borrows ? immortal(routine) : Internals::routine(kernel);
  const Binding* next = arguments.bindings.begin();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Binding* first = next;
    while (next != arguments.bindings.end() && next->argument == i) ++next;
    const std::uint32_t position = routine.start + parameters[i].offset;
    Argument given{&types[i], arguments.fields.data() + types[i].offset, {first, next}};
    const std::optional<Op> other = adapted(parameters[i], given);
    if (other)
      given = {&parameters[i], other->fields.data(), {other->bindings.data(), other->bindings.size()}};
    const std::string problem = convert(parameters[i], given, op.fields.data() + position);
    if (!problem.empty()) fail(Errc::bad_argument, "argument ", i, " of ", label(), " ", problem);
    for (Binding binding : given.bindings) {
      binding.position = position;
      binding.argument = static_cast<std::uint16_t>(i);
      if (parameters[i].const_pointee && binding.access != Access::concurrent) binding.access = Access::read;
      op.bindings.push_back(std::move(binding));
    }
  }
  place_feeds(op);
}

void detail::bind_extents(Op& kernel, const Op& extents) {
  std::ranges::copy(extents.fields, &kernel.fields[launch_fields_bytes]);
  for (Binding binding : extents.bindings) {
    binding.position += launch_fields_bytes;
    kernel.bindings.push_back(std::move(binding));
  }
}

void detail::write_launch(Op& op, const LaunchConfig* config) {
  if (!write_plain_launch(op.fields.data(), config)) [[unlikely]]
    store_checked(*config, op);
}

[[gnu::flatten, gnu::hot]] KernelNode GraphDef::add_kernel(const LaunchConfig* config, Op&& op) const {
  detail::write_launch(op, config);
  // Copy the graph pointer first: the atomic increment waits for all earlier stores, and would otherwise wait
  // for those to the new record.
  GraphPtr graph = graph_;
  const detail::NodeId node = graph->add(std::move(op));
  return {detail::Unchecked{}, Internals::make<Node>(std::move(graph), node)};
}

LaunchConfig KernelNode::config() const {
  const LiveNode node{*this};
  detail::Bytes scratch;
  return detail::blaming([&] { return node.label(); },
                         [&] { return stated_config(with_present_config(node.op(), scratch)); });
}

void KernelNode::set_config(const LaunchConfig& config) const {
  const LiveNode node{*this};
  LaunchFields fields = blaming([&] { return node.label(); }, [&] { return detail::packed(config); });
  if (grid_follows_count(node.op()) && config.cluster.volume() == 1) {
    const LaunchConfig before = this->config();
    if (config.grid == before.grid && config.block == before.block) {
      fields.grid = {};
      fields.flags |= LaunchFields::grid_follows_count;
    }
  }
  std::array<std::byte, sizeof(LaunchFields) + sizeof(std::size_t)> candidate{};
  detail::store(candidate.data(), fields);
  blaming([&] { return node.label(); }, [&] { detail::check_fields({&node.op(), candidate.data()}); });
  // An explicit cluster of one block is stored as an attribute. Erase that attribute, or it would apply again
  // when the larger cluster is removed.
  if (config.cluster != Dim{} && detail::setting_of(node.op()) != nullptr) {
    node.edit().bindings = detail::with_attributes(
        node.op(), [](auto& others) { others.values.erase(cudaLaunchAttributeClusterDimension); });
  }
  detail::store(node.edit().fields.data(), fields);
  if (has_variable_config(node.op())) erase_bindings(node.edit(), detail::is_config);
}

void KernelNode::follow_config(Op&& config) const {
  const LiveNode node{*this};
  Op op = node.op();
  if (detail::setting_of(op) != nullptr) {
    op.bindings = detail::with_attributes(
        op, [](auto& others) { others.values.erase(cudaLaunchAttributeClusterDimension); });
  }
  bind_config(op, std::move(config));
  node.replace(std::move(op));
}

void KernelNode::set_extents(const Op& extents) const {
  const LiveNode node{*this};
  const std::size_t rank = extents.fields.size() / sizeof(std::size_t);
  if (detail::as<detail::Routine>(node.op().subject).hidden != rank + 1)
    fail(Errc::bad_argument, node.label(), " is not a for_each node of ", rank, " extents");
  Op op = node.op();
  erase_bindings(op, [rank](const detail::Binding& binding) { return binding.argument < rank; });
  bind_extents(op, extents);
  node.replace(std::move(op));
}

std::vector<cudaLaunchAttribute> KernelNode::attributes() const {
  detail::Bytes scratch;
  return attributes_of(with_present_config(LiveNode{*this}.op(), scratch));
}

void KernelNode::set_attribute(const cudaLaunchAttribute& attribute) const {
  const LiveNode node{*this};
  const int id = blaming([&] { return node.label(); }, [&] { return detail::checked_id(attribute); });
  const bool variable = has_variable_config(node.op());
  if (variable && (id == cudaLaunchAttributeClusterDimension || id == cudaLaunchAttributeCooperative ||
                   id == cudaLaunchAttributePriority)) {
    fail(Errc::bad_argument, node.label(), " takes that attribute from its Pack<LaunchConfig>: set it there");
  }
  LaunchConfig launch = config();
  auto bindings =
      detail::with_attributes(node.op(), [&](auto& others) { others.set(id, attribute.val, launch); });
  if (!variable) set_config(launch);  // Nothing after this call can fail.
  node.edit().bindings = std::move(bindings);
}

Kernel KernelNode::kernel() const { return Internals::make<Kernel>(LiveNode{*this}.op().subject); }

void KernelNode::replace_call(Op&& call) const {
  const Op& old = LiveNode{*this}.op();
  detail::store(call.fields.data(), has_variable_config(old) ? detail::load<LaunchFields>(old.fields.data())
                                                             : detail::packed(config()));
  LiveNode{*this}.replace_call(std::move(call));
}

}  // namespace cudag
