#include "capture/placeholders.hpp"

#include <algorithm>
#include <cudag/passed_on.hpp>

#include "graph/graph.hpp"
#include "graph/views.hpp"
#include "kinds/fields.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Sort = Resource::Sort;

// Unused addresses on each side of a placeholder, so that a pointer just outside it is noticed.
// The odd size also makes the placeholder's bytes unlike any small number.
constexpr std::size_t guard_bytes = 0x1a700;

std::size_t size_of_allocation(const Binding& binding) {
  const WeakNode& node = as<Allocation>(binding.source).node;
  const GraphPtr graph = node.graph.lock();
  const std::size_t whole =
      graph && graph->contains(node.id) ? allocation_bytes((*graph)[node.id.slot].op) : 0;
  return std::max(whole, binding.offset + binding.bytes);
}

bool is_arithmetic(const Parameter& type) noexcept {
  return is_integer_type(type) || *type.type == typeid(float) || *type.type == typeid(double);
}

/// Whether captured code must get a pattern for this argument. A pointer or a struct that follows only
/// from buffers is made of their placeholders instead.
bool needs_pattern(const Binding& binding, const Parameter& type) {
  bool needs = false;
  for_each_leaf(binding, [&](const Binding& leaf) {
    needs =
        needs || leaf.source->sort() == Sort::pass ||
        (leaf.source->sort() == Sort::param &&
         (leaf.form == Binding::Form::value || is_arithmetic(type) || is_view(binding, ViewKind::pointer)));
  });
  return needs;
}

const Parameter& type_of(const Binding& binding, const Op& call) noexcept {
  return as<Routine>(call.subject).parameters[binding.argument];
}

bool needs_promise(const Binding& binding, const Op& call) {
  return binding.argument != Binding::no_argument &&
         type_of(binding, call).category != Parameter::Category::pointer &&
         !is_view(binding, ViewKind::span) && needs_pattern(binding, type_of(binding, call));
}

/// How far captured code may reach through the pointer that `binding` gives, which is `real` now.
std::size_t reach_of(const Binding& binding, const std::byte* real) {
  // A null pointer says nothing of the memory that it will lead to.
  std::size_t reach = std::size_t{1} << (real == nullptr ? 30U : 20U);
  for_each_leaf(binding, [&](const Binding& leaf) {
    if (leaf.source->sort() == Sort::allocation) reach = std::max(reach, size_of_allocation(leaf));
  });
  const auto start = pointer_attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, real);
  if (start == 0 || memory_type_of(real) == Memory::Type::pageable) return reach;
  // A pool's range is all that the pool could ever hold.
  constexpr std::size_t farthest = std::size_t{16} << 30;
  const auto size = pointer_attribute<std::size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, real);
  return std::clamp<std::size_t>(start + size - address(real), reach, std::max(reach, farthest));
}

}  // namespace

void check_passed_on(const Op& call, std::span<const bool> promised) {
  for (const Binding& binding : call.bindings) {
    if (!needs_promise(binding, call) || promised[binding.argument]) continue;
    fail(Errc::capture, "argument ", binding.argument,
         " follows a Param, and capture would keep whatever its function computes from it: use stream_task, ",
         "or promise with passed_on() that the function only passes it on");
  }
}

bool takes_passed_on(const Op& call) {
  return std::ranges::any_of(call.bindings,
                             [&](const Binding& binding) { return needs_promise(binding, call); });
}

CUdeviceptr Placeholders::reserve(std::size_t bytes, std::uintptr_t past_alignment) {
  // An allocation node that never runs takes addresses and no memory, and copies and fills accept them.
  if (!reservations_) reservations_ = make_graph(device_);
  auto params = zeroed<CUgraphNodeParams>();
  params.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
  params.alloc.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  params.alloc.poolProps.location = native_location(Device{device_});
  params.alloc.bytesize = bytes + 2 * guard_bytes;
  CUgraphNode node = nullptr;
  cu::GraphAddNode(&node, reservations_.get(), nullptr, nullptr, 0, &params);
  reserved_.emplace_back(params.alloc.dptr, params.alloc.dptr + params.alloc.bytesize);
  return params.alloc.dptr + guard_bytes + past_alignment % widest_alignment;
}

/// Gives a buffer or a condition its placeholder.
void Placeholders::add_reference(const Binding& binding, Params params) {
  const Resource* source = binding.source.get();
  const auto add_range = [&](CUdeviceptr base, std::size_t offset, std::size_t bytes) {
    ranges_.push_back({binding.source, base, base + offset, base + offset + bytes, binding.access});
  };
  if (source->sort() == Sort::allocation) {
    if (!values_.contains(source)) values_[source] = reserve(size_of_allocation(binding));
    add_range(values_[source], binding.offset, binding.bytes);
  } else if (source->sort() == Sort::condition && !values_.contains(source)) {
    patterns_.add(binding.source, describe<std::uint64_t>(),
                  std::as_writable_bytes(std::span{&values_[source], 1}));
  } else if (params == Params::placeholders && source->sort() == Sort::param &&
             binding.form != Binding::Form::value) {
    const Slice& real = as<ParamState>(binding.source).value()->slice;
    if (!buffers_.contains(source))
      buffers_[source].slice = {nullptr, pointer(reserve(real.bytes, address(real.data))), real.bytes};
    add_range(address(buffers_[source].slice.data), 0, real.bytes);
  } else if (source->sort() == Sort::memory && binding.bytes > 0) {
    const auto& memory = as<Memory>(binding.source);
    if (params == Params::placeholders) add_range(address(memory.data), binding.offset, binding.bytes);
    if (memory.type == Memory::Type::pinned) note_source({memory.data + binding.offset, binding.bytes});
  }
}

/// Writes the placeholder for a value that can change: a `Param`, or a pack that depends on one.
void Placeholders::write_placeholder(const Binding& binding, const Parameter& type,
                                     std::span<std::byte> value) {
  resolve(binding, WithoutExec{}, value.data());
  if (type.category == Parameter::Category::pointer) {
    const std::size_t bytes = reach_of(binding, load<std::byte*>(value.data()));
    const auto real = load<std::uintptr_t>(value.data());
    const std::uint8_t kept = view_of(binding) != nullptr ? alignment_of_view(binding) : widest_alignment;
    const CUdeviceptr base = reserve(bytes, alignment_of(real) > kept ? kept : real);
    ranges_.push_back(
        {binding.source, base, base, base + bytes, type.access(), Range::Of::pointer_value, kept});
    untraced_.insert(binding.source.get());
    store(value.data(), base);
  } else if (binding.source->sort() == Sort::param || is_arithmetic(type)) {
    patterns_.add(binding.source, type, value);
  } else {
    const std::vector<std::byte> real{value.begin(), value.end()};
    for_each_leaf(binding, [&](const Binding& leaf) { add_reference(leaf, Params::placeholders); });
    resolve(binding, *this, value.data());
    patterns_.add_members(binding.source, value, real, live_words(binding, real));
  }
}

Work Placeholders::arguments(const Op& call, Params params) {
  const DeviceScope scope{device_};
  fields_.resize(call.fields.size());
  std::ranges::copy(call.fields, fields_.begin());
  std::map<const Resource*, std::span<const std::byte>> given;
  for (const Binding& binding : call.bindings) {
    if (binding.argument == Binding::no_argument) continue;
    const Parameter& type = type_of(binding, call);
    const std::span<std::byte> value{fields_.data() + binding.position, type.size};
    arguments_.try_emplace(binding.source.get(), binding.argument);
    if (params == Params::placeholders && is_view(binding, ViewKind::span) &&
        (size_can_change(binding) || needs_pattern(binding, type))) {
      fail(Errc::capture, "argument ", binding.argument,
           " is a span that can move or change its size, which captured code would keep ",
           "as it is now: pass a pointer and a count, or use stream_task");
    }
    if (params == Params::placeholders && needs_pattern(binding, type)) {
      const auto [first, added] = given.try_emplace(binding.source.get(), value);
      added ? write_placeholder(binding, type, value)
            : static_cast<void>(std::ranges::copy(first->second, value.begin()));
      continue;
    }
    for_each_leaf(binding, [&](const Binding& leaf) {
      add_reference(leaf, params);
      if (!buffers_.contains(leaf.source.get())) return;
      untraced_.insert(leaf.source.get());
      arguments_.try_emplace(leaf.source.get(), binding.argument);
    });
    if (binding.symbolic()) resolve(binding, *this, value.data());
  }
  return {&call, fields_.data()};
}

void Placeholders::add_allocation(const ResourcePtr& symbol, std::size_t bytes) {
  const CUdeviceptr base = as<Allocation>(symbol).captured_address;
  ranges_.push_back({symbol, base, base, base + bytes, Access::write, Range::Of::captured_allocation});
  captured_.emplace_back(base, base + bytes);
}

ResourcePtr Placeholders::remove_allocation(CUdeviceptr address) {
  const auto found = std::ranges::find_if(ranges_, [address](const Range& range) {
    return range.base == address && range.source->sort() == Sort::allocation;
  });
  if (found == ranges_.end()) return nullptr;
  ResourcePtr symbol = found->source;
  ranges_.erase(found);
  return symbol;
}

std::vector<ResourcePtr> Placeholders::open_allocations() const {
  std::vector<ResourcePtr> open;
  for (const Range& range : ranges_) {
    if (range.of == Range::Of::captured_allocation) open.push_back(range.source);
  }
  return open;
}

const ParamValue& Placeholders::value_of(const ParamState& param) const {
  const auto found = buffers_.find(&param);
  return found == buffers_.end() ? *param.value() : found->second;
}

const Placeholders::Range* Placeholders::find(CUdeviceptr address) const {
  // Prefer a range that contains the address to one that ends at it, and then a written range to a read one.
  const Range* best = nullptr;
  const auto score = [address](const Range& range) { return std::pair{address < range.end, range.access}; };
  for (const Range& range : ranges_) {
    if (address >= range.begin && address <= range.end && (best == nullptr || score(range) > score(*best)))
      best = &range;
  }
  return best;
}

bool Placeholders::moves(CUdeviceptr address) const {
  const auto holds = [address](Span span) { return address >= span.first && address < span.second; };
  return std::ranges::any_of(reserved_, holds) || std::ranges::any_of(captured_, holds);
}

/// Throws if `address`, which is in no range, was computed from one.
void Placeholders::check_stray(CUdeviceptr address) const {
  // The driver puts other allocations right beside a captured one, and starts each at such a boundary.
  constexpr std::size_t near_bytes = 4096;
  constexpr std::size_t allocation_alignment = 512;
  if (std::ranges::any_of(reserved_,
                          [&](Span span) { return address >= span.first && address < span.second; })) {
    fail(Errc::capture, "it holds a pointer just outside a graph buffer or a Param's buffer, ",
         "which cannot be relocated: pass a slice that covers it");
  }
  for (const Range& range : ranges_) {
    if (range.of == Range::Of::captured_allocation && address + near_bytes >= range.begin &&
        address < range.end + near_bytes && address % allocation_alignment != 0 && !moves(address) &&
        !moves(address - 1) && memory_type_of(pointer(address)) == Memory::Type::pageable) {
      fail(Errc::capture,
           "it holds a pointer just outside memory that captured code allocated, which cannot be ",
           "relocated with it: pass a pointer into the memory, and the offset apart");
    }
  }
}

void Placeholders::bind(Op& op, Site site, const Range& range, CUdeviceptr address,
                        std::optional<std::size_t> bytes) {
  Binding binding{.source = range.source,
                  .offset = address - range.base,
                  .bytes = bytes.value_or(range.end - address),
                  .position = site.position,
                  .argument = site.argument,
                  .access = (bytes || site.access == Access::read) && range.access != Access::concurrent
                                ? site.access
                                : range.access};
  if (op.kind == NodeKind::kernel)
    binding.set_alignment(std::min(alignment_of(address), range.most_alignment));
  untraced_.erase(range.source.get());
  if (range.moves()) store(op.fields.data() + site.position, CUdeviceptr{0});
  if (range.of == Range::Of::pointer_value) {
    const auto moved = [offset = binding.offset](const std::byte* value, std::byte* out) {
      store(out, load<CUdeviceptr>(value) + offset);
    };
    bind_value(
        op, site,
        binding.offset == 0 ? range.source : derive(range.source, sizeof address, sizeof address, moved));
    op.bindings.end()[-1].set_alignment(binding.alignment());
    return;
  }
  if (range.moves()) {
    binding.form = Binding::Form::pointer;
    // As in `launch`, a kernel that takes the buffer of a Param takes it at any size.
    if (!bytes && binding.offset == 0 && range.source->sort() == Sort::param) binding.bytes = Binding::whole;
  } else if (!bytes && address == range.end) {
    return;  // The address may as well be the start of some other allocation.
  }
  op.bindings.push_back(std::move(binding));
}

void Placeholders::scan_operand(Op& op, Site site, std::size_t bytes) {
  const auto start = load<CUdeviceptr>(op.fields.data() + site.position);
  const Range* range = find(start);
  if (range == nullptr) return check_stray(start);
  if (start < range->end) bind(op, site, *range, start, bytes);
}

void Placeholders::scan(Op& op, Site site, std::size_t bytes) {
  patterns_.scan(op, site, bytes);
  const bool any_addresses = !ranges_.empty() || !captured_.empty();
  for (std::uint32_t at = 0; any_addresses && at + sizeof(CUdeviceptr) <= bytes;
       at += reserved_.empty() ? sizeof(CUdeviceptr) : 1) {
    const auto word = load<CUdeviceptr>(op.fields.data() + site.position + at);
    // Neighbouring numbers can look like an address when read unaligned, so in a packed struct only the very
    // start of a placeholder counts.
    const auto starts_placeholder = [word](const Range& range) {
      return range.begin == word && range.of != Range::Of::captured_allocation && range.moves();
    };
    if (word == 0 || (at % sizeof(CUdeviceptr) != 0 && std::ranges::none_of(ranges_, starts_placeholder)))
      continue;
    if (const Range* range = find(word)) {
      bind(op, {site.position + at, site.argument, site.access}, *range, word, std::nullopt);
      continue;
    }
    check_stray(word);
    if (bytes == sizeof word && moves(word))
      op.bindings.push_back({immortal(stale_word()), 0, 0, site.position, site.argument});
  }
}

void Placeholders::note_source(std::span<const std::byte> memory) { sources_.push_back(memory); }

void Placeholders::finish() const {
  // Search only the start of each source: tables are small, and large data would match a pattern by chance.
  constexpr std::size_t most_for_addresses = std::size_t{1} << 20;
  constexpr std::size_t most_for_patterns = std::size_t{4} << 10;
  const Resource* missing = untraced_.empty() ? patterns_.missing() : *untraced_.begin();
  if (missing != nullptr) {
    fail(Errc::capture, "a Param, in argument ", arguments_.at(missing),
         ", did not reach any captured kernel or operand as it was. capture passes a placeholder, ",
         "so to compute with the value or to store it, use stream_task");
  }
  if (reserved_.empty() && captured_.empty() && arguments_.empty()) return;
  for (const std::span<const std::byte> memory : sources_) {
    if (!is_host_memory(memory.data())) continue;
    bool holds = patterns_.any_in(memory.first(std::min(memory.size(), most_for_patterns)));
    const std::size_t end =
        reserved_.empty() && captured_.empty() ? 0 : std::min(memory.size(), most_for_addresses);
    for (std::size_t at = 0; !holds && at + sizeof(CUdeviceptr) <= end; at += sizeof(CUdeviceptr))
      holds = moves(load<CUdeviceptr>(&memory[at]));
    if (!holds) continue;
    fail(Errc::capture,
         "host memory that the captured work reads holds a placeholder, or the address of memory ",
         "that captured code allocated. Those are replaced only in nodes: pass it as a kernel's argument, ",
         "or allocate before the capture");
  }
}

}  // namespace cudag::detail
