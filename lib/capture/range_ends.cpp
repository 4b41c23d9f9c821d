#include "capture/range_ends.hpp"

#include <vector>

#include "kernels/declared_types.hpp"
#include "kinds/raw_words.hpp"
#include "memory/memory.hpp"

namespace cudag::detail {
namespace {

constexpr std::uint32_t address_bytes = sizeof(std::uintptr_t);

/// Whether the declarations rule out that two parameters are the ends of one range.
bool differ_in_type(const Routine& routine, std::size_t first, std::size_t last) {
  const Parameter& a = routine.parameters[first];
  const Parameter& b = routine.parameters[last];
  if (a.category == Parameter::Category::pointer && b.category == a.category)
    return *a.type != *b.type || a.const_pointee != b.const_pointee;
  if (a.category != Parameter::Category::untyped || first == last) return false;
  const std::string signature = routine.name();
  const std::vector<std::string_view> types = declared_types(signature);
  return types.size() == routine.parameters.size() && types[first].ends_with('*') &&
         types[last].ends_with('*') && types[first] != types[last];
}

std::uintptr_t word_at(const Op& call, Site site) noexcept {
  return load<std::uintptr_t>(&call.fields[site.position]);
}

/// Each aligned word of the arguments of `call`, in order.
std::vector<Site> word_sites(const Op& call) {
  const auto& routine = as<Routine>(call.subject);
  std::vector<Site> sites;
  for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
    const Parameter& parameter = routine.parameters[i];
    for (std::uint32_t at = 0; at + address_bytes <= parameter.size; at += address_bytes)
      sites.push_back({routine.start + parameter.offset + at, static_cast<std::uint16_t>(i)});
  }
  return sites;
}

/// Whether `last` directly follows `first`, and can end a range that `first` starts, at `highest` or below.
bool are_a_pair(const Op& call, Site first, Site last, std::uintptr_t highest) {
  return last.position == first.position + address_bytes && word_at(call, first) < word_at(call, last) &&
         word_at(call, last) <= highest &&
         !differ_in_type(as<Routine>(call.subject), first.argument, last.argument);
}

}  // namespace

RangeEnds::RangeEnds(const Slice& buffer, PointerPairs pairs)
    : begin_{address(buffer.data)}, end_{begin_ + buffer.bytes}, below_{begin_}, pairs_{pairs} {
  if (buffer.bytes == 0) return;
  const Memory& memory = *buffer.memory;
  if (is_heap_block(memory)) {
    below_ = address(memory.data);
    end_is_free_ = end_ == below_ + memory.bytes;
  } else if (memory.type == Memory::Type::pageable) {
    // The neighbours of pageable memory are unknown. Half the address is a bound that excludes plain numbers.
    below_ = begin_ / 2;
  } else {
    const Device device = memory.location.is_device() ? memory.location.device() : Device::current();
    const DeviceScope scope{device.ordinal()};
    end_is_free_ = allocation_id(pointer(end_)) == 0;
    if (allocation_id(pointer(begin_ - 1)) != 0)
      below_ = pointer_attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, pointer(begin_ - 1));
  }
}

RangeEnds::Owner RangeEnds::owner_of(const Op& call, Site site) const {
  const std::uintptr_t word = word_at(call, site);
  const bool touches = word == begin_ ? below_ < begin_ : word == end_ && !end_is_free_;
  if (!touches) return Owner::buffer;
  if (pairs_ == PointerPairs::ranges) return owner_among_ranges(call, site);
  if (pairs_ == PointerPairs::unknown) return Owner::in_doubt;
  return word == begin_ ? Owner::buffer : Owner::neighbour;
}

RangeEnds::Owner RangeEnds::owner_among_ranges(const Op& call, Site site) const {
  const std::uintptr_t word = word_at(call, site);
  const std::uintptr_t lowest = word == begin_ ? below_ : begin_;
  const std::vector<Site> sites = word_sites(call);
  bool opens = false;
  bool closes_previous = false;
  bool closes_other = false;
  for (std::size_t i = 0; i < sites.size(); ++i) {
    const Site other = sites[i];
    opens = opens || are_a_pair(call, site, other, end_);
    if (word_at(call, other) < lowest || word_at(call, other) >= word ||
        differ_in_type(as<Routine>(call.subject), other.argument, site.argument))
      continue;
    if (are_a_pair(call, other, site, word)) {
      closes_previous = true;
    } else if (i + 1 < sites.size() && are_a_pair(call, other, sites[i + 1], word)) {
      ++i;
    } else {
      closes_other = true;
    }
  }
  if (opens && closes_previous) return Owner::in_doubt;
  const bool is_end = !opens && (closes_previous || closes_other);
  return is_end == (word == end_) ? Owner::buffer : Owner::neighbour;
}

std::string RangeEnds::doubt_about(const Op& call, Site site) const {
  const RawWord word{word_at(call, site), site.position, site.argument, RawWord::Form::pointer};
  return text(
      word.name(call), " points where the buffer ",
      word.value == begin_ ? "begins and the memory below it ends" : "ends and other memory begins",
      ", and may be the end of a range or the start of an array: ",
      pairs_ == PointerPairs::unknown ? "tell rebind which with RebindOptions::pointer_pairs, or " : "",
      "give the node a slice");
}

}  // namespace cudag::detail
