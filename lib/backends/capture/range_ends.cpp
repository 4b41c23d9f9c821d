#include "backends/capture/range_ends.hpp"

#include "backends/backends.hpp"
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

}  // namespace

RangeEnds::RangeEnds(const Slice& buffer, std::size_t element_bytes, const RebindOptions& options)
    : begin_{address(buffer.data)},
      end_{begin_ + buffer.bytes},
      below_{begin_},
      element_bytes_{element_bytes},
      pairs_{options.pointer_pairs},
      checked_{is_checked(options)} {
  if (buffer.bytes == 0) return;
  const Memory& memory = *buffer.memory;
  if (is_heap_block(memory)) {
    below_ = address(memory.data);
    end_is_free_ = end_ == below_ + memory.bytes;
  } else if (memory.type == Memory::Type::pageable) {
    // Nothing is known of its neighbours. Half the address is still above any number that a call takes.
    below_ = begin_ / 2;
  } else {
    const Device device = memory.location.is_device() ? memory.location.device() : Device::current();
    const DeviceScope scope{device.ordinal()};
    end_is_free_ = allocation_id(pointer(end_)) == 0;
    if (allocation_id(pointer(begin_ - 1)) != 0)
      below_ = pointer_attribute<CUdeviceptr>(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, pointer(begin_ - 1));
  }
}

bool RangeEnds::belongs(const Op& call, Site site) const {
  const auto word = load<std::uintptr_t>(&call.fields[site.position]);
  if (word == begin_) return !ends_range(call, site, below_);
  return word != end_ || end_is_free_ || ends_range(call, site, begin_);
}

bool RangeEnds::ends_range(const Op& call, Site site, std::uintptr_t lowest) const {
  if (pairs_ == PointerPairs::arrays) return false;
  const auto& routine = as<Routine>(call.subject);
  const auto last = load<std::uintptr_t>(&call.fields[site.position]);
  const bool any_will_do = checked_ && pairs_ == PointerPairs::unknown;
  for (std::size_t i = 0; i < routine.parameters.size(); ++i) {
    const Parameter& parameter = routine.parameters[i];
    for (std::uint32_t at = 0; at + address_bytes <= parameter.size; at += address_bytes) {
      const std::uint32_t position = routine.start + parameter.offset + at;
      const auto first = load<std::uintptr_t>(&call.fields[position]);
      if (first < lowest || first >= last) continue;
      if (!any_will_do) {
        if (position + address_bytes != site.position || differ_in_type(routine, i, site.argument)) continue;
        if (pairs_ == PointerPairs::ranges) return true;
        if (takes_length(call, last - first)) continue;
      }
      const RawWord word{last, site.position, site.argument, RawWord::Form::pointer};
      fail(Errc::bad_argument, word.name(call), " points where the buffer ",
           last == begin_ ? "begins and the memory below it ends" : "ends and other memory begins",
           ", and may be the end of a range or the start of an array: say which with ",
           "RebindOptions::pointer_pairs, or pass a slice");
    }
  }
  return false;
}

bool RangeEnds::takes_length(const Op& call, std::size_t range_bytes) const {
  const auto& routine = as<Routine>(call.subject);
  // The count of a `for_each` is not among them, since one over a range has it too.
  return std::ranges::any_of(routine.parameters.subspan(routine.hidden), [&](const Parameter& parameter) {
    const bool may_count = is_integer_type(parameter) || parameter.category == Parameter::Category::untyped;
    if (!may_count || parameter.size > address_bytes) return false;
    std::size_t count = 0;
    std::memcpy(&count, &call.fields[routine.start + parameter.offset], parameter.size);
    // An argument of 1 is too often something else.
    return count > 1 && (count == range_bytes / element_bytes_ || count == (end_ - begin_) / element_bytes_);
  });
}

}  // namespace cudag::detail
