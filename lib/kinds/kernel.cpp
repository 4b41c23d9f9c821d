#include <algorithm>

#include "graph/arguments.hpp"
#include "kernels/function.hpp"
#include "kernels/launch_attributes.hpp"
#include "kinds/comparison.hpp"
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
  if (before.priority != after.priority) return "its priority changed";
  if (!same_setting(*was.op, *now.op)) return "its launch attributes changed";
  return nullptr;
}

void compare_kernel(FieldComparison& fields) {
  fields.spelled("grid", [](const Work& work) { return dim_text(config_of(work).grid); });
  fields.spelled("block", [](const Work& work) { return dim_text(config_of(work).block); });
  fields.spelled("shared_bytes", [](const Work& work) { return config_of(work).shared_bytes; });
  fields.spelled("cluster", [](const Work& work) { return dim_text(config_of(work).cluster); });
  fields.spelled("cooperative",
                 [](const Work& work) { return config_of(work).cooperative ? "true" : "false"; });
  fields.spelled("priority", [](const Work& work) { return config_of(work).priority; });
  fields.note_unless(same_setting(*fields.was.op, *fields.now.op), "launch attributes");
  if (same_subject(*fields.was.op, *fields.now.op)) return fields.arguments();
  fields.changes.push_back({"kernel", short_kernel_name(*fields.was.op), short_kernel_name(*fields.now.op)});
}

std::string kernel_caption(const Work& work) {
  std::string name = short_kernel_name(*work.op);
  if (as<KernelRoutine>(work.op->subject).is_for_each())
    name += text(" for each of ", load<std::size_t>(work.fields + launch_fields_bytes));
  return text(name.empty() ? "kernel" : name, "\n", config_text(config_of(work)));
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

[[gnu::always_inline]] inline LaunchFields packed(const LaunchConfig& config) {
  const Dim cluster = config.cluster;
  if (std::max({cluster.x, cluster.y, cluster.z}) > UINT8_MAX) {
    fail(Errc::bad_argument, "a cluster of ", cluster.volume(), " blocks is more than any device runs");
  }
  if (config.shared_bytes > INT32_MAX) {
    fail(Errc::bad_argument, config.shared_bytes, " bytes of shared memory are more than any device has");
  }
  return {config.grid,
          config.block,
          static_cast<std::uint32_t>(config.shared_bytes),
          {static_cast<std::uint8_t>(cluster.x), static_cast<std::uint8_t>(cluster.y),
           static_cast<std::uint8_t>(cluster.z)},
          config.cooperative ? LaunchFields::cooperative : std::uint8_t{0},
          config.priority};
}

/// The usual launch, which no check can refuse: one line of blocks and threads, and no cluster.
bool is_plain_line(const LaunchConfig& config) noexcept {
  const auto is_line = [](Dim size) { return size.x != 0 && size.y == 1 && size.z == 1; };
  return is_line(config.grid) && is_line(config.block) && config.cluster == Dim{} &&
         config.shared_bytes <= INT32_MAX;
}

[[gnu::noinline]] void store_checked(const LaunchConfig& config, Op& op) {
  blaming([&] { return detail::node_label({}, op, none); },
          [&] { detail::store(op.fields.data(), packed(config)); });
  detail::check_new_op(op);
}

bool grid_follows_count(const Op& op) noexcept {
  return (detail::load<LaunchFields>(op.fields.data()).flags & LaunchFields::grid_follows_count) != 0;
}

}  // namespace

Op detail::kernel_op(const Node& who, const Kernel& kernel, const Op& arguments,
                     std::span<const Parameter> types) {
  const auto& routine = as<Routine>(Internals::routine(kernel));
  const auto label = [&] { return who.valid() ? LiveNode{who}.label() : text("\"", routine.name(), "\""); };
  const std::span<const Parameter> parameters = routine.parameters;
  if (parameters.size() != types.size()) {
    fail(Errc::bad_argument, label(), " takes ", parameters.size(), " arguments, but ", types.size(),
         " were given");
  }
  Op op{NodeKind::kernel, routine.start + end_of(parameters)};
  op.subject = Internals::routine(kernel);
  const Binding* next = arguments.bindings.begin();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Binding* first = next;
    while (next != arguments.bindings.end() && next->argument == i) ++next;
    const std::uint32_t position = routine.start + parameters[i].offset;
    const std::string problem =
        convert(parameters[i], {&types[i], arguments.fields.data() + types[i].offset, {first, next}},
                op.fields.data() + position);
    if (!problem.empty()) fail(Errc::bad_argument, "argument ", i, " of ", label(), " ", problem);
    for (Binding binding : std::span{first, next}) {
      binding.position = position;
      if (parameters[i].const_pointee) binding.access = Access::read;
      op.bindings.push_back(std::move(binding));
    }
  }
  return op;
}

KernelNode GraphDef::add_kernel(const LaunchConfig* config, Op&& op) const {
  constexpr unsigned for_each_block = 256;
  if (config == nullptr) {
    static constexpr LaunchFields by_count{
        .grid = {}, .block = for_each_block, .flags = LaunchFields::grid_follows_count};
    detail::store(op.fields.data(), by_count);
  } else if (is_plain_line(*config)) {
    detail::store(op.fields.data(), packed(*config));
  } else {
    store_checked(*config, op);
  }
  // Counting a reference waits for all earlier stores. Here, those to the new record are not among them.
  GraphPtr graph = graph_;
  const detail::NodeId node = graph->add(std::move(op));
  return {detail::Unchecked{}, Internals::make<Node>(std::move(graph), node)};
}

LaunchConfig KernelNode::config() const {
  const LiveNode node{*this};
  std::array<std::byte, sizeof(LaunchFields) + sizeof(std::size_t)> fields{};
  std::copy_n(node.op().fields.data(), sizeof(LaunchFields), fields.data());
  if (grid_follows_count(node.op())) detail::store(fields.data() + sizeof(LaunchFields), count());
  return detail::config_of({&node.op(), fields.data()});
}

void KernelNode::set_config(const LaunchConfig& config) const {
  const LiveNode node{*this};
  LaunchFields fields = blaming([&] { return node.label(); }, [&] { return packed(config); });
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
  // A cluster of one block is kept among the attributes, and must not come back after a larger one.
  if (config.cluster != Dim{} && detail::setting_of(node.op()) != nullptr) {
    node.edit().bindings = detail::with_attributes(
        node.op(), [](auto& others) { others.values.erase(cudaLaunchAttributeClusterDimension); });
  }
  detail::store(node.edit().fields.data(), fields);
}

std::vector<cudaLaunchAttribute> KernelNode::attributes() const {
  return detail::attributes_of(LiveNode{*this}.op());
}

void KernelNode::set_attribute(const cudaLaunchAttribute& attribute) const {
  const LiveNode node{*this};
  const int id = blaming([&] { return node.label(); }, [&] { return detail::checked_id(attribute); });
  LaunchConfig launch = config();
  auto bindings =
      detail::with_attributes(node.op(), [&](auto& others) { others.set(id, attribute.val, launch); });
  set_config(launch);  // The last thing that can fail.
  node.edit().bindings = std::move(bindings);
}

Kernel KernelNode::kernel() const { return Internals::make<Kernel>(LiveNode{*this}.op().subject); }

void KernelNode::replace_call(Op&& call) const {
  detail::store(call.fields.data(), packed(config()));
  LiveNode{*this}.replace_call(std::move(call));
}

}  // namespace cudag
