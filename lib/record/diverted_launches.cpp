#include "record/diverted_launches.hpp"

#include "backends/cuda/kernel_launch.hpp"
#include "capture/read_graph.hpp"
#include "kernels/launch_attributes.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

bool is_programmatic(const cudaLaunchConfig_t& config) noexcept {
  return std::ranges::any_of(std::span{config.attrs, config.numAttrs},
                             [](const cudaLaunchAttribute& attribute) {
                               return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization &&
                                      attribute.val.programmaticStreamSerializationAllowed != 0;
                             });
}

}  // namespace

void DivertedLaunches::start(CUstream stream, cuuint64_t capture) noexcept {
  stream_ = stream;
  capture_ = capture;
  checks_.next_round();
  open_ = true;
}

void DivertedLaunches::clear() noexcept {
  launches_.clear();
  bytes_.clear();
  tails_.clear();
  nodes_ = most_shared_bytes_ = 0;
  last_exposed_ = nullptr;
  can_be_cut_ = true;
}

/// Whether the `added` nodes that the capture has gained lead in one line from its earlier tail to `tails`.
bool DivertedLaunches::has_grown_as_chain(std::span<const CUgraphNode> tails, std::size_t added) {
  if (tails.size() > 1) return false;
  CUgraphNode earlier = tails_.empty() ? nullptr : tails_.back().node;
  CUgraphNode node = tails.empty() ? nullptr : tails[0];
  for (; added > 0 && node != nullptr && node != earlier; --added) {
    CUgraphNodeType type{};
    cu::GraphNodeGetType(node, &type);
    can_be_cut_ = can_be_cut_ && type <= CU_GRAPH_NODE_TYPE_MEMSET;
    CUgraphNode before = nullptr;
    CUgraphEdgeData kind{};
    std::size_t count = 0;
    cu::GraphNodeGetDependencies(node, nullptr, nullptr, &count);
    if (count > 1) return false;
    if (count == 1) cu::GraphNodeGetDependencies(node, &before, &kind, &count);
    node = before;
  }
  return added == 0 && node == earlier;
}

bool DivertedLaunches::note_tails() {
  CUstreamCaptureStatus status{};
  cuuint64_t capture = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* kinds = nullptr;
  std::size_t count = 0;
  if (cu::StreamGetCaptureInfo.attempt(stream_, &status, &capture, &graph, &nodes, &kinds, &count) !=
          CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE || capture != capture_)
    return false;
  // A library's fork makes no call that is seen, and leaves the last nodes as they are until its join.
  const std::size_t all = node_count_of(graph);
  if (all == 0 && nodes_ == 0) return true;
  open_ = all <= threshold::most_captured_nodes && has_grown_as_chain({nodes, count}, all - nodes_);
  if (open_ && all != std::exchange(nodes_, all)) {
    CUgraphNodeType type{};
    cu::GraphNodeGetType(nodes[0], &type);
    tails_.push_back({size(), nodes[0], type == CU_GRAPH_NODE_TYPE_KERNEL});
  }
  return open_;
}

bool DivertedLaunches::any_follows(CUgraphNode node) const noexcept {
  return !tails_.empty() && tails_.back().node == node && tails_.back().launch < size();
}

bool DivertedLaunches::is_time_to_cut(CUstream stream, std::size_t weight) {
  if (!open_ || !can_be_cut_ || stream != stream_ ||
      size() + nodes_ * threshold::captured_node_weight < weight)
    return false;
  return note_tails() && can_be_cut_;
}

void DivertedLaunches::expose_all() {
  stop();
  if (launches_.empty()) return;
  const DeviceScope scope{device_};
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  const CUgraphNode* tails = nullptr;
  const CUgraphEdgeData* kinds = nullptr;
  std::size_t count = 0;
  cu::StreamGetCaptureInfo(stream_, &status, nullptr, &graph, &tails, &kinds, &count);
  if (status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return;
  const bool launch_is_last = count == 0 || (count == 1 && !tails_.empty() && tails[0] == tails_.back().node);
  CUgraphNode last = insert(graph, nodes_of(graph));
  if (launch_is_last)
    cu::StreamUpdateCaptureDependencies(stream_, &last, nullptr, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  clear();
  last_exposed_ = last;
  nodes_ = node_count_of(graph);
}

void DivertedLaunches::order_after_exposed(CUgraph graph) const {
  if (last_exposed_ == nullptr) return;
  const std::vector<CUgraphNode> nodes = nodes_of(graph);
  const Dag dag = dag_of(nodes);
  std::vector<bool> follows(nodes.size());
  for (const std::uint32_t vertex : dag.order) {
    const auto passes_it_on = [&](Link link) { return follows[link.from]; };
    follows[vertex] = nodes[vertex] == last_exposed_ || std::ranges::any_of(dag.preds(vertex), passes_it_on);
    if (follows[vertex] || vertex < nodes_) continue;
    cu::GraphAddDependencies(graph, &last_exposed_, &nodes[vertex], nullptr, 1);
    follows[vertex] = true;
  }
}

[[gnu::hot]] bool DivertedLaunches::take(const RuntimeLaunch& launch) {
  if (!open_ || launch.config.stream != stream_) return false;
  const std::size_t start = bytes_.size();
  const LaunchChecks::Known* kernel = checks_.append(launch, bytes_);
  if (kernel == nullptr || !note_tails()) return false;
  most_shared_bytes_ = std::max(most_shared_bytes_, launch.config.dynamicSmemBytes);
  launches_.push_back({kernel, start, is_programmatic(launch.config)});
  return true;
}

[[gnu::hot]] const ResourcePtr& DivertedLaunches::write(std::uint32_t i, Op& op) const {
  const auto& [kernel, fields, programmatic] = launches_[i];
  op.start(NodeKind::kernel, launch_fields_bytes + kernel->loaded->bytes);
  std::memcpy(op.fields.data(), &bytes_[fields], op.fields.size());
  op.subject = immortal(*kernel->function);
  return kernel->function;
}

DivertedLaunches::Order DivertedLaunches::order(const std::vector<CUgraphNode>& nodes) const {
  const auto count = static_cast<std::uint32_t>(nodes.size());
  const Dag captured = dag_of(nodes);
  std::unordered_map<CUgraphNode, std::uint32_t> index;
  for (std::uint32_t i = 0; i < count && !tails_.empty(); ++i) index.emplace(nodes[i], i);

  Order order;
  order.vertices.reserve(count + size());
  std::vector<std::uint32_t> positions(count, none);
  std::vector<bool> found(count);
  std::vector<std::uint32_t> group;
  std::uint32_t last_launch = none;
  const auto close = [&](std::uint32_t vertex) {
    order.dag.close_vertex();
    order.vertices.push_back(vertex);
    return order.dag.size() - 1;
  };
  const auto find = [&](std::uint32_t vertex) {
    if (!found[vertex]) group.push_back(vertex);
    found[vertex] = true;
  };
  const auto add_group = [&] {
    for (std::size_t next = 0; next < group.size(); ++next) {  // NOLINT(modernize-loop-convert): it grows.
      for (const Link link : captured.preds(group[next])) find(link.from);
    }
    std::ranges::sort(group, {}, [&](std::uint32_t vertex) { return captured.rank[vertex]; });
    for (const std::uint32_t vertex : std::exchange(group, {})) {
      // An edge from a node before the last launch is implied, and would keep a chain from being batched.
      const std::size_t links = order.dag.links.size();
      for (const Link link : captured.preds(vertex)) {
        if (last_launch == none || positions[link.from] > last_launch)
          order.dag.links.push_back({positions[link.from], link.kind});
      }
      if (last_launch != none && order.dag.links.size() == links) order.dag.links.push_back({last_launch});
      positions[vertex] = close(vertex);
    }
  };

  auto tails = tails_.begin();
  for (std::uint32_t launch = 0; launch < size(); ++launch) {
    // In a stream, only a kernel that comes just before a programmatic launch may overlap it.
    const EdgeKind after_kernel = launches_[launch].programmatic ? EdgeKind::programmatic : EdgeKind::full;
    if (tails != tails_.end() && tails->launch == launch) {
      find(index.at(tails->node));
      add_group();
      order.dag.links.push_back(
          {positions[index.at(tails->node)], tails->is_kernel ? after_kernel : EdgeKind::full});
      ++tails;
    } else if (last_launch != none) {
      order.dag.links.push_back({last_launch, after_kernel});
    }
    last_launch = close(count + launch);
  }
  for (std::uint32_t vertex = 0; vertex < count; ++vertex) find(vertex);
  add_group();
  return order;
}

CUgraphNode DivertedLaunches::insert(CUgraph graph, const std::vector<CUgraphNode>& nodes) const {
  CUgraphNode last = nullptr;
  const auto [vertices, dag] = order(nodes);
  std::vector<CUgraphNode> handles(vertices.size());
  std::vector<CUgraphNode> before;
  KernelLaunch description;
  for (std::uint32_t position = 0; position < vertices.size(); ++position) {
    const bool is_launch = vertices[position] >= nodes.size();
    before.clear();
    for (const Link link : dag.preds(position)) {
      if (is_launch || vertices[link.from] >= nodes.size()) before.push_back(handles[link.from]);
    }
    CUgraphNode& handle = handles[position];
    if (!is_launch) {
      handle = nodes[vertices[position]];
      if (!before.empty()) cu::GraphAddDependencies(graph, before.data(), &handle, nullptr, 1);
      continue;
    }
    Op op;
    const ResourcePtr& function = write(vertices[position] - static_cast<std::uint32_t>(nodes.size()), op);
    store(&op.fields[offsetof(LaunchFields, priority)], priority_);
    const Work work{&op, op.fields.data()};
    prepare_launch(work, device_);
    const LoadedFunction& loaded = as<Function>(function).on(device_);
    description.describe(loaded, work);
    // Code that edits the node expects the form that the runtime gives it.
    const bool is_early = !before.empty() && dag.preds(position)[0].kind == EdgeKind::programmatic;
    cu::GraphAddKernelNode(&handle, graph, before.data(), is_early ? 0 : before.size(),
                           &description.with_separate_arguments(loaded));
    if (is_early) {
      const CUgraphEdgeData edge{
          CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};
      cu::GraphAddDependencies(graph, before.data(), &handle, &edge, 1);
    }
    write_attributes(handle, work, device_);
    last = handle;
  }
  return last;
}

}  // namespace cudag::detail
