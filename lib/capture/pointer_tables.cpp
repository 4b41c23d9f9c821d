#include "capture/pointer_tables.hpp"

#include <vector>

#include "graph/numbers.hpp"
#include "graph/views.hpp"
#include "kinds/fields.hpp"
#include "kinds/raw_words.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// The size of one read. For a buffer whose element type is unknown, only this many bytes are searched.
constexpr std::size_t table_chunk_bytes = std::size_t{1} << 20U;

bool is_readable_source(const std::byte* data) {
  if (device_count() == 0) return true;
  const DeviceScope scope{Device::current().ordinal()};
  return is_host_memory(data);
}

/// The kind of elements that a copy moves. This is unknown for a captured copy.
Elements copied_elements(const Op& copy) noexcept {
  if (!copy.subject) return Elements::unknown;
  const Parameter& element = as<Routine>(copy.subject).parameters[0];
  return number_type(element) != NumberType::other || element.size < sizeof(void*) ? Elements::numbers
                                                                                   : Elements::objects;
}

}  // namespace

PointerTables::PointerTables(const Slice& buffer) noexcept
    : begin_{address(buffer.data)}, end_{begin_ + buffer.bytes} {}

void PointerTables::check(const Op& op) {
  if (begin_ == end_) return;
  if (op.kind == NodeKind::copy) return check_source(op);
  if (!has_arguments(op)) return;
  for (const Binding& binding : op.bindings) {
    if (binding.source->sort() == Resource::Sort::pack && view_of(binding) == nullptr) {
      check(as<PackSource>(binding.source).call);
    } else if (binding.argument == Binding::no_argument) {
      check_buffers(binding, Elements::unknown);
    } else if (const auto parameters = as<Routine>(op.subject).parameters;
               binding.argument < parameters.size()) {
      check_buffers(binding, parameters[binding.argument].elements);
    }
  }
}

void PointerTables::check_source(const Op& copy) {
  bool bound = false;
  for (const Binding& binding : copy.bindings) {
    if (binding.argument != source_site.argument || binding.source->sort() == Resource::Sort::other) continue;
    bound = true;
    for (const Slice& source : present_slices(binding)) {
      if (source.memory && !source.memory->location.is_device()) check_memory(source);
    }
    check_buffers(binding, copied_elements(copy));
  }
  const Region source = source_of({&copy, copy.fields.data()});
  if (bound || source.data == nullptr || source.bytes == 0 || !is_readable_source(source.data)) return;
  check_memory({nullptr, source.data, source.bytes});
}

void PointerTables::check_buffers(const Binding& binding, Elements elements) {
  if (elements != Elements::objects && elements != Elements::unknown) return;
  for (Slice table : present_slices(binding)) {
    if (elements == Elements::unknown) table.bytes = std::min(table.bytes, table_chunk_bytes);
    check_memory(table);
  }
}

/// Throws if `table` holds an address in the buffer. A slice without `memory` is host memory.
void PointerTables::check_memory(const Slice& table) {
  const std::uintptr_t start = address(table.data);
  if ((start >= begin_ && start < end_) || !seen_.emplace(table.data, table.bytes).second) return;
  std::vector<std::byte> copy;
  for (std::size_t done = 0; done + sizeof start <= table.bytes; done += table_chunk_bytes) {
    std::span<std::byte> chunk{table.data + done, std::min(table_chunk_bytes, table.bytes - done)};
    if (table.memory && table.memory->location.is_device()) {
      copy.resize(chunk.size());
      copy_out(copy, {table.memory, chunk.data(), chunk.size()}, nullptr);
      chunk = copy;
    }
    for (std::size_t at = 0; at + sizeof start <= chunk.size(); at += sizeof start) {
      if (const auto word = load<std::uintptr_t>(&chunk[at]); word < begin_ || word >= end_) continue;
      fail(Errc::bad_argument, "memory that it takes holds an address in the buffer, at byte ", done + at,
           ", and rebind changes no memory: store the new address there first");
    }
  }
}

}  // namespace cudag::detail
