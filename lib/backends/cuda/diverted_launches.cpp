#include "backends/cuda/diverted_launches.hpp"

#include <bit>
#include <cudag/device.hpp>

#include "backends/capture/read_graph.hpp"
#include "backends/cuda/kernel_launch.hpp"
#include "graph/resolve_in_line.hpp"
#include "kernels/launch_attributes.hpp"

namespace cudag::detail {
namespace {

constinit std::atomic<bool> intercepting{false};
constinit thread_local DivertedLaunches* diverting = nullptr;

/// Whether a capture would give the stream's launches nothing of the stream's but its priority.
bool is_plain(CUstream stream, int device) {
  CUcontext context = nullptr;
  cu::StreamGetCtx(stream, &context);
  if (context != context_of(device)) return false;
  NativeAttributes attributes;
  LaunchConfig unused;
  for (const auto id : {CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW, CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
                        CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP}) {
    if (id != CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW && Device{device}.compute_capability().major < 9)
      break;
    CUlaunchAttributeValue value{};
    if (cu::StreamGetAttribute.attempt(stream, id, &value) == CUDA_SUCCESS)
      attributes.set(id, std::bit_cast<cudaLaunchAttributeValue>(value), unused);
  }
  return attributes.empty();
}

/// The fields of a launch that the runtime is sure to accept, and that needs no others.
std::optional<LaunchFields> plain_fields(const cudaLaunchConfig_t& config, const LoadedFunction& function) {
  constexpr unsigned deepest_block = 64;
  constexpr unsigned tallest_grid = 65535;
  constexpr unsigned largest_portable_cluster = 8;
  const Dim grid = config.gridDim;
  const Dim block = config.blockDim;
  const auto most = static_cast<unsigned>(function.max_threads);
  // Subtracting one makes a size of zero the largest.
  if (grid.x - 1 >= INT32_MAX || grid.y - 1 >= tallest_grid || grid.z - 1 >= tallest_grid ||
      block.x - 1 >= most || block.y - 1 >= most || block.z - 1 >= deepest_block || block.volume() > most)
    return std::nullopt;
  if (config.dynamicSmemBytes > 0 &&
      std::cmp_greater(config.dynamicSmemBytes,
                       attribute_of(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)))
    return std::nullopt;
  if (function.cluster_must_be_set || function.required_cluster.volume() != 0) return std::nullopt;

  LaunchFields fields{grid, block, static_cast<std::uint32_t>(config.dynamicSmemBytes)};
  if (config.numAttrs == 0) return fields;
  if (config.numAttrs > 1 || config.attrs == nullptr ||
      config.attrs->id != cudaLaunchAttributeClusterDimension ||
      Device{function.device}.compute_capability().major < 9)
    return std::nullopt;
  const auto [x, y, z] = config.attrs->val.clusterDim;
  if (std::max({x - 1, y - 1, z - 1}) >= largest_portable_cluster || x * y * z == 1 ||
      x * y * z > largest_portable_cluster || grid.x % x != 0 || grid.y % y != 0 || grid.z % z != 0)
    return std::nullopt;
  fields.cluster = {static_cast<std::uint8_t>(x), static_cast<std::uint8_t>(y), static_cast<std::uint8_t>(z)};
  return fields;
}

/// Null if it cannot be found without touching the runtime's last error.
CUfunction function_of(const RuntimeLaunch& launch) {
  CUfunction function = nullptr;
  if (launch.kernel == nullptr) return nullptr;
  if (launch.look_up == nullptr) {
    auto* kernel = static_cast<CUkernel>(const_cast<void*>(launch.kernel));
    return cu::KernelGetFunction.attempt(&function, kernel) == CUDA_SUCCESS ? function : nullptr;
  }
  if (launch.errors.peek() != cudaSuccess) return nullptr;
  if (launch.look_up(&function, launch.kernel) == cudaSuccess) return function;
  launch.errors.take();
  return nullptr;
}

}  // namespace

void announce_interception() noexcept { intercepting = true; }

[[gnu::hot]] bool divert(const RuntimeLaunch& launch) noexcept try {
  return diverting != nullptr && diverting->take(launch);
} catch (...) {
  return false;  // The real launch will say what is wrong.
}

void stop_diverting(cudaStream_t stream) noexcept {
  if (diverting != nullptr) diverting->stop(stream);
}

void note_wait(cudaStream_t stream) noexcept {
  if (diverting != nullptr) diverting->note_wait(stream);
}

DivertedLaunches::Scope::Scope(DivertedLaunches& launches, std::optional<CUstream> stream)
    : launches_{launches}, outer_{diverting} {
  launches.clear();
  wanted_ = intercepting && (!stream || is_plain(*stream, launches.device_));
  diverting = &launches;
}

DivertedLaunches::Scope::~Scope() {
  launches_.open_ = false;
  diverting = outer_;
}

void DivertedLaunches::Scope::start(CUstream stream) {
  launches_.stream_ = stream;
  if (!wanted_) return;
  CUstreamCaptureStatus status{};
  cu::StreamGetCaptureInfo(launches_.stream_, &status, &launches_.capture_, nullptr, nullptr, nullptr,
                           nullptr);
  launches_.open_ = true;
}

void DivertedLaunches::clear() noexcept {
  launches_.clear();
  bytes_.clear();
  tails_.clear();
  last_kernel_ = {};
  forks_ = 0;
}

const DivertedLaunches::Known& DivertedLaunches::kernel_of(const RuntimeLaunch& launch) {
  if (last_kernel_.second != nullptr && last_kernel_.first == launch.kernel) return *last_kernel_.second;
  Known& known = kernels_[launch.kernel];
  // Once for each capture, since code may have been unloaded, and other code given its addresses.
  if (known.capture != capture_) {
    known.loaded = nullptr;
    known.capture = capture_;
    const DeviceScope scope{device_};
    if (CUfunction handle = function_of(launch)) {
      known.function = functions_.of(handle, device_);
      known.loaded = &as<Function>(known.function).on(device_);
    }
  }
  last_kernel_ = {launch.kernel, &known};
  return known;
}

bool DivertedLaunches::note_tails() {
  CUstreamCaptureStatus status{};
  cuuint64_t capture = 0;
  const CUgraphNode* nodes = nullptr;
  const CUgraphEdgeData* kinds = nullptr;
  std::size_t count = 0;
  if (cu::StreamGetCaptureInfo.attempt(stream_, &status, &capture, nullptr, &nodes, &kinds, &count) !=
          CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE || capture != capture_)
    return false;
  const std::span now{nodes, count};
  if (tails_.empty() ? count > 0 : !std::ranges::equal(now, tails_.back().nodes))
    tails_.push_back({size(), {now.begin(), now.end()}});
  return true;
}

[[gnu::hot]] bool DivertedLaunches::take(const RuntimeLaunch& launch) {
  if (!open_ || forks_ > 0 || launch.config.stream != stream_) return false;
  const Known& kernel = kernel_of(launch);
  if (kernel.loaded == nullptr) return false;
  const LoadedFunction& function = *kernel.loaded;
  const std::optional<LaunchFields> fields = plain_fields(launch.config, function);
  if (!fields || (launch.arguments == nullptr && !function.layout.empty())) return false;
  const std::size_t start = bytes_.size();
  bytes_.resize(start + launch_fields_bytes + function.bytes);
  store(&bytes_[start], *fields);
  std::byte* arguments = bytes_.data() + start + launch_fields_bytes;
  for (std::size_t i = 0; i < function.layout.size(); ++i) {
    if (launch.arguments[i] == nullptr) return false;
    copy_few(static_cast<const std::byte*>(launch.arguments[i]), function.layout[i].size,
             arguments + function.layout[i].offset);
  }
  if (!note_tails()) return false;
  launches_.push_back({&kernel, start});
  return true;
}

[[gnu::hot]] const ResourcePtr& DivertedLaunches::write(std::uint32_t i, Op& op) const {
  const auto& [kernel, fields] = launches_[i];
  op.start(NodeKind::kernel, launch_fields_bytes + kernel->loaded->bytes);
  std::memcpy(op.fields.data(), &bytes_[fields], op.fields.size());
  op.subject = immortal(*kernel->function);
  return kernel->function;
}

DivertedLaunches::Order DivertedLaunches::order(CUgraph graph, const std::vector<CUgraphNode>& nodes) const {
  const auto count = static_cast<std::uint32_t>(nodes.size());
  const Dag captured = dag_of(graph, nodes);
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
      bool follows = last_launch == none;
      for (const Link link : captured.preds(vertex))
        follows = follows || (link.kind == EdgeKind::full && positions[link.from] > last_launch);
      for (const Link link : captured.preds(vertex))
        order.dag.links.push_back({positions[link.from], link.kind});
      if (!follows) order.dag.links.push_back({last_launch});
      positions[vertex] = close(vertex);
    }
  };

  auto tails = tails_.begin();
  for (std::uint32_t launch = 0; launch < size(); ++launch) {
    if (tails != tails_.end() && tails->launch == launch) {
      for (CUgraphNode node : tails->nodes) find(index.at(node));
      add_group();
      for (CUgraphNode node : tails->nodes) order.dag.links.push_back({positions[index.at(node)]});
      ++tails;
    }
    if (last_launch != none) order.dag.links.push_back({last_launch});
    last_launch = close(count + launch);
  }
  for (std::uint32_t vertex = 0; vertex < count; ++vertex) find(vertex);
  add_group();
  return order;
}

void DivertedLaunches::insert(CUgraph graph, const std::vector<CUgraphNode>& nodes, int priority) const {
  const auto [vertices, dag] = order(graph, nodes);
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
    store(&op.fields[offsetof(LaunchFields, priority)], priority);
    const Work work{&op, op.fields.data()};
    prepare_launch(work, device_);
    cu::GraphAddKernelNode(&handle, graph, before.data(), before.size(),
                           &description.describe(as<Function>(function).on(device_), work));
    write_attributes(handle, work, device_);
  }
}

}  // namespace cudag::detail
