#include "cuda/placeholders.hpp"

#include <algorithm>
#include <random>

#include "graph/fields.hpp"
#include "graph/graph.hpp"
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

}  // namespace

CUdeviceptr Placeholders::reserve(std::size_t bytes) {
  // An allocation node that never runs takes addresses and no memory, and copies and fills accept them.
  const DeviceScope scope{device_};
  if (!reservations_) reservations_ = make_graph(device_);
  auto params = zeroed<CUgraphNodeParams>();
  params.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC;
  params.alloc.poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  params.alloc.poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, device_};
  params.alloc.bytesize = bytes + 2 * guard_bytes;
  CUgraphNode node = nullptr;
  cu::GraphAddNode(&node, reservations_.get(), nullptr, nullptr, 0, &params);
  reserved_.emplace_back(params.alloc.dptr, params.alloc.dptr + params.alloc.bytesize);
  return params.alloc.dptr + guard_bytes;
}

const Placeholders::Pattern& Placeholders::add_pattern(const ResourcePtr& source, std::size_t bytes) {
  constexpr std::byte plain_exponent{0x3a};  // As a float or double, it is an ordinary number.
  std::minstd_rand random{static_cast<unsigned>(patterns_.size() + 1) * 7919U};
  Pattern& pattern = patterns_.emplace_back();
  pattern.source = source;
  pattern.bytes.resize(bytes);
  for (std::size_t i = 0; i < bytes; ++i) {
    pattern.bytes[i] =
        i % sizeof(float) == sizeof(float) - 1 ? plain_exponent : static_cast<std::byte>(random() >> 8U | 1U);
  }
  return pattern;
}

void Placeholders::add_param(const Binding& binding) {
  const ParamValue& real = *as<ParamState>(binding.source).value();
  const auto [entry, added] = params_.try_emplace(binding.source.get());
  ParamValue& placeholder = entry->second;
  if (binding.form != Binding::Form::value) {
    if (added) placeholder.slice = {nullptr, pointer(reserve(real.slice.bytes)), real.slice.bytes};
    const CUdeviceptr base = address(placeholder.slice.data);
    ranges_.push_back({binding.source, base, base, base + real.slice.bytes, binding.access});
  } else if (added) {
    if (real.bytes.size() < sizeof(std::uint32_t)) {
      fail(Errc::capture, "a Param of ", real.bytes.size(),
           " bytes is too small to be recognised in captured work: widen it, or use stream_task");
    }
    placeholder.bytes = add_pattern(binding.source, real.bytes.size()).bytes;
  }
}

void Placeholders::add_arguments(const Op& call, Params params) {
  for_each_binding(call, [&](const Binding& binding) {
    const Resource* source = binding.source.get();
    if (source->sort() == Sort::allocation) {
      const std::size_t size = size_of_allocation(binding);
      if (!values_.contains(source)) values_[source] = reserve(size);
      const CUdeviceptr base = values_[source];
      ranges_.push_back({binding.source, base, base + binding.offset, base + binding.offset + binding.bytes,
                         binding.access});
    } else if (source->sort() == Sort::condition && !values_.contains(source)) {
      values_[source] = load<std::uint64_t>(add_pattern(binding.source, sizeof(std::uint64_t)).bytes.data());
    } else if (params == Params::placeholders && source->sort() == Sort::param && binding.symbolic()) {
      add_param(binding);
    } else if (params == Params::placeholders && source->sort() == Sort::memory && binding.bytes > 0) {
      const CUdeviceptr base = address(as<Memory>(binding.source).data);
      ranges_.push_back({binding.source, base, base + binding.offset, base + binding.offset + binding.bytes,
                         binding.access});
    }
  });
}

void Placeholders::add_allocation(const ResourcePtr& symbol, std::size_t bytes) {
  const CUdeviceptr base = as<Allocation>(symbol).captured_address;
  ranges_.push_back({symbol, base, base, base + bytes, Access::write, true});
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
    if (range.captured) open.push_back(range.source);
  }
  return open;
}

const ParamValue& Placeholders::value_of(const ParamState& param) const {
  const auto found = params_.find(&param);
  return found == params_.end() ? *param.value() : found->second;
}

const Placeholders::Range* Placeholders::find(CUdeviceptr address) const {
  // Inside a range beats just past its end, and where ranges overlap, writing beats reading.
  const Range* best = nullptr;
  const auto score = [address](const Range& range) { return std::pair{address < range.end, range.access}; };
  for (const Range& range : ranges_) {
    if (address >= range.begin && address <= range.end && (best == nullptr || score(range) > score(*best)))
      best = &range;
  }
  if (best == nullptr && std::ranges::any_of(reserved_, [&](auto span) {
        return address >= span.first && address < span.second;
      })) {
    fail(Errc::capture, "the captured work holds a pointer just outside a graph buffer or a Param's buffer, ",
         "which cannot be relocated: pass a slice that covers it");
  }
  return best;
}

void Placeholders::bind(Op& op, Site site, const Range& range, CUdeviceptr address,
                        std::optional<std::size_t> bytes) const {
  Binding binding{.source = range.source,
                  .offset = address - range.base,
                  .bytes = bytes.value_or(range.end - address),
                  .position = site.position,
                  .argument = site.argument,
                  .access = bytes ? site.access : range.access};
  if (range.source->sort() != Sort::memory) {
    binding.form = Binding::Form::pointer;
    // As in `launch`, a kernel that takes the buffer of a Param takes it at any size.
    if (!bytes && binding.offset == 0 && range.source->sort() == Sort::param) binding.bytes = Binding::whole;
    store(op.fields.data() + site.position, CUdeviceptr{0});
  } else if (!bytes && address == range.end) {
    return;  // It may as well be the start of some other allocation.
  }
  op.bindings.push_back(std::move(binding));
}

void Placeholders::scan_operand(Op& op, Site site, std::size_t bytes) {
  const auto start = load<CUdeviceptr>(op.fields.data() + site.position);
  const Range* range = find(start);
  if (range != nullptr && start < range->end) bind(op, site, *range, start, bytes);
}

void Placeholders::scan(Op& op, Site site, std::size_t bytes) {
  scan_patterns(op, site, bytes);
  if (ranges_.empty()) return;
  for (std::uint32_t at = 0; at + sizeof(CUdeviceptr) <= bytes;
       at += reserved_.empty() ? sizeof(CUdeviceptr) : 1) {
    const auto word = load<CUdeviceptr>(op.fields.data() + site.position + at);
    // Neighbouring numbers can look like an address when read out of step, so in a packed struct
    // only the very start of a placeholder counts.
    const auto starts_placeholder = [word](const Range& range) {
      return range.begin == word && !range.captured && range.source->sort() != Sort::memory;
    };
    if (at % sizeof(CUdeviceptr) != 0 && std::ranges::none_of(ranges_, starts_placeholder)) continue;
    if (const Range* range = find(word))
      bind(op, {site.position + at, site.argument}, *range, word, std::nullopt);
  }
}

void Placeholders::scan_patterns(Op& op, Site site, std::size_t bytes) {
  const std::span<std::byte> argument{op.fields.data() + site.position, bytes};
  for (Pattern& pattern : patterns_) {
    while (const auto found = std::ranges::search(argument, pattern.bytes)) {
      bind_value(
          op, {site.position + static_cast<std::uint32_t>(found.begin() - argument.begin()), site.argument},
          pattern.source);
      std::ranges::fill(found, std::byte{0});
      pattern.found = true;
    }
    for (std::size_t at = 0; at + sizeof(float) <= pattern.bytes.size(); at += sizeof(float)) {
      if (std::ranges::search(argument, std::span{pattern.bytes.data() + at, sizeof(float)})) {
        fail(Errc::capture,
             "the captured work holds only a part of a Param or a condition: pass it whole, or use "
             "stream_task");
      }
    }
  }
}

void Placeholders::check_all_found() const {
  if (std::ranges::any_of(patterns_, [](const Pattern& pattern) {
        return !pattern.found && pattern.source->sort() == Sort::param;
      })) {
    fail(Errc::capture,
         "a Param did not reach any captured kernel or operand as it was. capture passes a placeholder, ",
         "so to compute with the value, use stream_task");
  }
}

}  // namespace cudag::detail
