#include <cudag/managed_buffer.hpp>

#include "backends/backends.hpp"
#include "backends/cuda/cuda_instance.hpp"
#include "driver/release_thread.hpp"
#include "driver/stream_state.hpp"
#include "exec/exec.hpp"
#include "exec/wait.hpp"
#include "graph/kind.hpp"
#include "graph/live_node.hpp"
#include "support/checked.hpp"
#include "support/fail.hpp"
#include "support/nvtx.hpp"

namespace cudag {

using detail::Entered;
using detail::Exec;
using detail::ExecNodeIndex;
using detail::Program;

detail::Exec::Exec(Location where, const ExecOptions& exec_options)
    : location{where},
      options{exec_options},
      backend{where.is_host() ? make_host_backend(options) : make_cuda_backend(where.device(), options)},
      updater{*backend, options.cache_size, &tasks, cutting_for(options)},
      checked{is_checked(options)} {
  if (checked && where.is_device()) raw_pointers.emplace(where.device().ordinal());
  start_release_thread();
}

namespace {

[[gnu::noinline]] UpdateReport update_checking(Exec& exec, const Graph& model,
                                               detail::MayInstantiate may_instantiate) {
  if (exec.options.refuse_hazards || exec.checked) exec.hazards.refuse_hazards(model);
  UpdateReport report = exec.updater.update(model, may_instantiate);
  if (exec.raw_pointers) exec.raw_pointers->note(*exec.updater.program());
  return report;
}

[[gnu::always_inline]] inline UpdateReport update_from(Exec& exec, const GraphDef& graph,
                                                       detail::MayInstantiate may_instantiate) {
  const detail::NvtxRange range{"update"};
  const Graph& model = *Internals::graph(graph);
  const detail::ExecMemory::Changing changing{exec.memory};
  if (!exec.hazards.has_passed(model) || exec.checked) return update_checking(exec, model, may_instantiate);
  return exec.updater.update(model, may_instantiate);
}

std::uint32_t slot_of_unfreed(const Exec& exec, const detail::GraphSlice& slice) {
  const Program* program = exec.updater.program();
  if (program == nullptr || !program->symbols.index.contains(slice.symbol.get())) {
    fail(Errc::foreign_node, "the graph buffer is not one of the graph that the exec was last updated from");
  }
  const std::uint32_t slot = program->symbols.slot_of(*slice.symbol);
  const detail::SymbolTable::Slot& symbol = program->symbols.slots[slot];
  if (symbol.user != none) {
    fail(Errc::bad_argument, "the buffer of ", program->label(symbol.maker),
         " does not outlive a launch, since ", program->label(symbol.user), " frees it");
  }
  return slot;
}

/// Does all that a launch would do first, and waits for it, since the user's stream is not known.
void upload_and_wait(Exec& exec) {
  const Entered entered{*exec.backend};
  const detail::SpareStream stream{exec.location.device().ordinal()};
  exec.updater.upload(Stream{stream});
  const detail::AwaitedWork awaited;
  exec.backend->wait();
}

/// What the driver's exec has to be ready for.
enum class NativeUse : unsigned char { inspection, launch };

/// The instance that the next launch would run, or null on the host and while the exec is empty.
const detail::CudaInstance* native_instance(Exec& exec, NativeUse use) {
  if (exec.location.is_host() || exec.updater.empty()) return nullptr;
  const auto instance = [&] { return static_cast<const detail::CudaInstance*>(exec.updater.instance()); };
  const std::scoped_lock lock{exec.native_access};
  if (use == NativeUse::launch) instance()->note_handed_out();
  const bool awaits_upload = instance()->awaits_upload();
  if (exec.updater.damaged() || (use == NativeUse::launch && awaits_upload)) upload_and_wait(exec);
  if (use == NativeUse::launch) instance()->note_handed_out();
  return instance();
}

}  // namespace

GraphExec GraphDef::instantiate(Location location, const ExecOptions& options) const {
  const detail::NvtxRange range{"instantiate"};
  GraphExec exec{location, options};
  exec.update(*this);
  return exec;
}

GraphExec::GraphExec(Location location, const ExecOptions& options)
    : exec_{std::make_unique<Exec>(location, options)} {}
GraphExec::GraphExec(GraphExec&&) noexcept = default;
GraphExec& GraphExec::operator=(GraphExec&&) noexcept = default;
GraphExec::~GraphExec() = default;

[[gnu::hot]] Exec& GraphExec::exec() const {
  if (!exec_) fail(Errc::bad_argument, "the GraphExec has been moved from");
  return *exec_;
}

void GraphExec::launch(const Stream& stream) {
  const detail::NvtxRange range{"launch"};
  Exec& self = exec();
  detail::check_stream(stream, self.location);
  if (self.raw_pointers && !empty()) self.raw_pointers->check(*self.updater.program());
  detail::resume_queued_work();
  detail::catch_up(stream);
  const Entered entered{*self.backend};
  self.updater.launch(stream);
  self.memory.note_launch(stream);
}

UpdateReport GraphExec::launch(const GraphDef& graph, const Stream& stream) {
  detail::check_stream(stream, exec().location);
  UpdateReport report = update(graph);
  launch(stream);
  return report;
}

void GraphExec::wait() {
  const detail::NvtxRange range{"wait"};
  detail::wait_for_results(*exec().backend);
}

void GraphExec::upload(const Stream& stream) {
  Exec& self = exec();
  detail::check_stream(stream, self.location);
  detail::catch_up(stream);
  const Entered entered{*self.backend};
  self.updater.upload(stream);
}

[[gnu::hot]] UpdateReport GraphExec::update(const GraphDef& graph) {
  return update_from(exec(), graph, detail::MayInstantiate::yes);
}

[[gnu::hot]] UpdateReport GraphExec::update(const GraphDef& graph, InPlace /*unused*/) {
  return update_from(exec(), graph, detail::MayInstantiate::no);
}

detail::Slice GraphExec::borrow(const detail::GraphSlice& slice) const {
  Exec& self = exec();
  const std::uint32_t slot = slot_of_unfreed(self, slice);
  const detail::Slice whole = self.backend->borrow(*self.updater.instance(), slot);
  if (!whole.memory) {
    const Program& program = *self.updater.program();
    fail(Errc::bad_argument, "the buffer of ", program.label(program.symbols.slots[slot].maker),
         " is not allocated now: launch the exec first");
  }
  detail::check_slice(slice.offset, slice.bytes, whole.bytes);
  return {whole.memory, whole.data + slice.offset, slice.bytes};
}

detail::Slice GraphExec::take_slice(const detail::GraphSlice& slice) {
  // The graph allocates the same address at each launch, so only a copy can outlive the next one.
  const detail::Slice borrowed = borrow(slice);
  const Location place = borrowed.memory->location;
  detail::Slice owned = borrowed.memory->type == detail::Memory::Type::managed
                            ? detail::allocate_managed(place.device(), borrowed.bytes)
                            : detail::allocate(place, borrowed.bytes);
  Exec& self = exec();
  const Entered entered{*self.backend};
  const detail::AwaitedWork awaited;
  self.backend->wait();
  detail::copy_in(owned, {borrowed.data, borrowed.bytes}, nullptr);
  if (borrowed.bytes == borrowed.memory->bytes) self.backend->release(slot_of_unfreed(self, slice));
  return owned;
}

std::vector<cudaGraphNode_t> GraphExec::native_handles(const Node& node) const {
  std::vector<cudaGraphNode_t> handles;
  const detail::Instance* instance = native_instance(exec(), NativeUse::inspection);
  const Program* program = exec().updater.program();
  const ExecNodeIndex exec_node = instance == nullptr ? none : program->exec_node_of(node);
  if (exec_node == none) return handles;
  if (detail::info(program->nodes[exec_node].op.kind).conditional) {
    instance->append_native_nodes(exec_node, handles);
  } else {
    program->for_each_within(exec_node, [&](ExecNodeIndex inner) {
      if (!program->nodes[inner].removed()) instance->append_native_nodes(inner, handles);
    });
  }
  return handles;
}

std::optional<Node> GraphExec::node_of(cudaGraphNode_t native) const {
  const detail::Instance* instance = native_instance(exec(), NativeUse::inspection);
  const ExecNodeIndex exec_node = instance == nullptr ? none : instance->exec_node_of(native);
  return exec_node == none ? std::nullopt : exec().updater.program()->node_of(exec_node);
}

cudaGraphExec_t GraphExec::native_handle() const {
  const detail::Instance* instance = exec_ ? native_instance(*exec_, NativeUse::launch) : nullptr;
  return instance == nullptr ? nullptr : instance->native_exec();
}

cudaGraph_t GraphExec::native_graph() const {
  const detail::Instance* instance = exec_ ? native_instance(*exec_, NativeUse::inspection) : nullptr;
  return instance == nullptr ? nullptr : instance->native_graph();
}

NodeSet GraphExec::changed_nodes() const {
  NodeSet nodes;
  for (const Node& node : exec().updater.last_changed()) nodes.insert(node);
  return nodes;
}

bool GraphExec::empty() const noexcept { return !exec_ || exec_->updater.empty(); }
Location GraphExec::location() const { return exec().location; }
ExecOptions GraphExec::options() const { return exec().options; }
CacheStats GraphExec::cache_stats() const { return exec().updater.cache_stats(); }

void GraphExec::set_cache_size(std::size_t topologies) {
  const Entered entered{*exec().backend, detail::Calls::set_arguments};
  exec().options.cache_size = topologies;
  exec().updater.set_cache_size(topologies);
}

}  // namespace cudag
