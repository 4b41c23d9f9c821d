#include "backends/cuda/operands.hpp"

#include <link.h>

#include <future>

#include "driver/context.hpp"
#include "graph/taken_memory.hpp"
#include "graph/views.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"
#include "support/intern_table.hpp"
#include "support/shared_object.hpp"

namespace cudag::detail {
namespace {

using OperandKind = DeviceOperand::Kind;

struct Variables final : Resource {
  explicit Variables(VariableCalls runtime) noexcept : calls{runtime} {}

  VariableCalls calls;
};

/// The start of the writable segment of the program or a library that holds `data`, or 0.
std::uintptr_t static_storage_around(const std::byte* data) {
  std::pair<std::uintptr_t, std::uintptr_t> question{address(data), 0};
  dl_iterate_phdr(
      [](dl_phdr_info* image, std::size_t, void* asked) {
        auto& [wanted, start] = *static_cast<decltype(question)*>(asked);
        for (const auto& segment : std::span{image->dlpi_phdr, image->dlpi_phnum}) {
          const std::uintptr_t first = image->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && wanted - first < segment.p_memsz)
            start = first;
        }
        return start != 0 ? 1 : 0;
      },
      &question);
  return question.second;
}

/// Where `data` is on the device if it lies in a variable of the device's, or else null. The runtime knows
/// a variable only by its first byte, so that is searched for.
std::byte* find_variable(VariableCalls calls, const std::byte* data, int device) {
  constexpr std::size_t longest_search = std::size_t{1} << 20;
  constexpr std::size_t large_alignment = 8;
  const std::uintptr_t segment = static_storage_around(data);
  if (segment == 0) return nullptr;
  const auto search = [&]() -> std::byte* {
    const DeviceScope scope{device};
    void* start = nullptr;
    const auto starts_at = [&](std::size_t back) {
      return calls.address(&start, data - back) == cudaSuccess;
    };
    const auto on_device = [&](std::size_t back) {
      std::size_t size = 0;
      const bool inside = calls.size(&size, data - back) == cudaSuccess && back < size;
      return inside ? static_cast<std::byte*>(start) + back : nullptr;
    };
    for (std::size_t back = 0; back <= address(data) - segment; ++back) {
      // A symbol table ends a long search, and a stripped program has to go on.
      if (const auto known = back == longest_search ? offset_in_variable(data) : std::nullopt)
        return starts_at(*known) ? on_device(*known) : nullptr;
      if (back > 2 * large_alignment && (address(data) - back) % large_alignment != 0) continue;
      if (starts_at(back)) return on_device(back);
    }
    return nullptr;
  };
  // Each miss is an error, which must not become the last error of the caller's thread.
  return std::async(std::launch::async, search).get();
}

OperandKind kind_of(Memory::Type type) noexcept {
  if (type == Memory::Type::device) return OperandKind::device;
  if (type == Memory::Type::managed) return OperandKind::managed;
  return type == Memory::Type::pinned ? OperandKind::pinned : OperandKind::pageable;
}

}  // namespace

void bind_variables(Op& op, Site site, VariableCalls calls) {
  if (calls.address == nullptr) return;
  static auto& runtimes = *new InternTable<Variables, 2>;
  const Variables& variables = runtimes.find_or_add(
      {reinterpret_cast<std::uintptr_t>(calls.address), reinterpret_cast<std::uintptr_t>(calls.size)}, calls);
  op.bindings.push_back({immortal(variables), 0, 0, site.position, site.argument});
}

DeviceOperand operand_on(int device, const Work& work, Site site) {
  const auto region = load<Region>(work.fields + site.position);
  const Variables* variables = nullptr;
  for (const Binding& given : work.op->bindings) {
    if (given.argument != site.argument) continue;
    const Binding& binding = base_of(given);
    if (binding.source->sort() == Resource::Sort::allocation) return {OperandKind::graph, region};
    if (binding.source->sort() == Resource::Sort::memory)
      return {kind_of(as<Memory>(binding.source).type), region};
    if (binding.form == Binding::Form::object)
      return {OperandKind::array, region, &as<ArrayOperand>(binding.source)};
    variables = dynamic_cast<const Variables*>(binding.source.get());
  }
  const OperandKind kind = kind_of(memory_type_of(region.data));
  if (kind != OperandKind::pageable) return {kind, region};
  if (pointer_attribute<std::size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, region.data) != 0 ||
      (region.bytes > 0 && !is_host_memory(region.data)))
    return {OperandKind::unmapped, region};
  if (std::byte* variable =
          variables != nullptr ? find_variable(variables->calls, region.data, device) : nullptr)
    return {OperandKind::device, {variable, region.bytes, region.pitch}};
  return {kind, region};
}

void check_reachable(const Op& op, int device) {
  if (op.kind != NodeKind::kernel || !pageable_was_borrowed.load(std::memory_order_relaxed)) return;
  for_each_taken_memory(op, [device](const Memory& memory) {
    if (memory.type == Memory::Type::pageable && memory.bytes > 0 &&
        Device{device}.attribute(cudaDevAttrPageableMemoryAccess) == 0) {
      fail(Errc::unsupported, "it takes borrowed pageable memory, which device ", device,
           " cannot reach: use a Buffer on Host{}, or copy it");
    }
  });
}

bool takes_memory_operations(const DeviceOperand& word) {
  if (word.kind != OperandKind::device) return word.kind == OperandKind::pinned;
  // That leaves memory that belongs to a context, and memory that the program mapped itself.
  if (pointer_attribute<CUmemoryPool>(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, word.region.data) != nullptr)
    return false;
  if (pointer_attribute<CUcontext>(CU_POINTER_ATTRIBUTE_CONTEXT, word.region.data) != nullptr) return true;
  return is_mapped_by_program(word.region.data);
}

}  // namespace cudag::detail
