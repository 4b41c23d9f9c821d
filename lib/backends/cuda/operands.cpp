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
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

using OperandKind = DeviceOperand::Kind;

struct Variables final : Resource {
  explicit Variables(VariableCalls runtime) noexcept : calls{runtime} {}

  VariableCalls calls;
};

/// The writable segment of the program or a library that holds some address.
struct StaticStorage {
  std::uintptr_t start = 0;      ///< 0 if no such segment holds the address.
  unsigned long long loads = 0;  ///< How many shared objects the process has loaded so far.
};

StaticStorage static_storage_around(const std::byte* data) {
  std::pair question{address(data), StaticStorage{}};
  dl_iterate_phdr(
      [](dl_phdr_info* image, std::size_t, void* asked) {
        auto& [wanted, storage] = *static_cast<decltype(question)*>(asked);
        for (const auto& segment : std::span{image->dlpi_phdr, image->dlpi_phnum}) {
          const std::uintptr_t first = image->dlpi_addr + segment.p_vaddr;
          if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && wanted - first < segment.p_memsz)
            storage = {first, image->dlpi_adds};
        }
        return storage.start != 0 ? 1 : 0;
      },
      &question);
  return question.second;
}

/// Returns the device address of `data` if `data` lies in a `__device__` or `__constant__` variable, and
/// otherwise null. The runtime knows a variable only by its first byte, so this searches backwards for that
/// byte.
std::byte* find_variable(VariableCalls calls, const std::byte* data, int device) {
  constexpr std::size_t large_alignment = 8;
  const StaticStorage storage = static_storage_around(data);
  const std::uintptr_t segment = storage.start;
  if (segment == 0) return nullptr;
  // A recorder asks at each step, and a search that finds nothing takes up to milliseconds.
  using Question = std::tuple<const std::byte*, decltype(calls.address), int, unsigned long long>;
  thread_local std::array<std::pair<Question, std::byte*>, 31> answers{};
  auto& [asked, answer] = answers[address(data) % answers.size()];
  const Question question{data, calls.address, device, storage.loads};
  if (asked == question) return answer;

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
      // Cut a long search short with the symbol table. In a stripped program, the search has to continue.
      if (const auto known =
              back == threshold::longest_variable_search ? offset_in_variable(data) : std::nullopt)
        return starts_at(*known) ? on_device(*known) : nullptr;
      if (back > 2 * large_alignment && (address(data) - back) % large_alignment != 0) continue;
      if (starts_at(back)) return on_device(back);
    }
    return nullptr;
  };
  // Search on another thread: each miss is a CUDA error, which must not become the caller's last error.
  answer = std::async(std::launch::async, search).get();
  asked = question;
  return answer;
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
    if (binding.source->sort() == Resource::Sort::memory) {
      const auto& memory = as<Memory>(binding.source);
      return {kind_of(memory.type), region, nullptr,
              memory.type == Memory::Type::device && !memory.borrowed && memory.location == Device{device}};
    }
    if (binding.form == Binding::Form::object)
      return {OperandKind::array, region, &as<ArrayOperand>(binding.source)};
    variables = dynamic_cast<const Variables*>(binding.source.get());
  }
  const DeviceOperand operand = operand_at(region);
  if (operand.kind != OperandKind::pageable || variables == nullptr) return operand;
  if (std::byte* variable = find_variable(variables->calls, region.data, device))
    return {OperandKind::device, {variable, region.bytes, region.pitch}};
  return operand;
}

DeviceOperand operand_at(const Region& region) {
  const OperandKind kind = kind_of(memory_type_of(region.data));
  if (kind == OperandKind::pageable &&
      (pointer_attribute<std::size_t>(CU_POINTER_ATTRIBUTE_RANGE_SIZE, region.data) != 0 ||
       (region.bytes > 0 && !is_host_memory(region.data))))
    return {OperandKind::unmapped, region};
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

bool kernel_reaches(const DeviceOperand& operand, Access access, int device) {
  if (operand.kind == OperandKind::graph || operand.is_reachable) return true;
  if (operand.kind > OperandKind::pinned) return false;
  std::array attributes{CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
                        CU_POINTER_ATTRIBUTE_RANGE_SIZE,     CU_POINTER_ATTRIBUTE_ACCESS_FLAGS,
                        CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
                        CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, CU_POINTER_ATTRIBUTE_CONTEXT};
  std::array<std::uintptr_t, attributes.size()> facts{};
  std::array<void*, attributes.size()> places{};
  std::ranges::transform(facts, places.begin(), [](std::uintptr_t& fact) { return &fact; });
  const std::uintptr_t first = address(operand.region.data);
  cu::PointerGetAttributes(attributes.size(), attributes.data(), places.data(), first);
  const auto [for_kernels, start, size, rights, ordinal, from_mem_alloc, pool, context] = facts;

  const bool writes = access != Access::read;
  if (for_kernels != first || first + extent(rows_of(operand.region)) > start + size ||
      rights < (writes ? CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READWRITE : CU_POINTER_ATTRIBUTE_ACCESS_FLAG_READ))
    return false;
  // Memory with neither a context nor a pool was mapped by the program, and its range may have holes.
  if (context == 0 && pool == 0) return false;
  if (operand.kind != OperandKind::device) return true;
  return std::cmp_equal(ordinal, device) && (!writes || from_mem_alloc != 0 || pool != 0);
}

bool takes_memory_operations(const DeviceOperand& word) {
  if (word.kind != OperandKind::device) return word.kind == OperandKind::pinned;
  // Memory operations work only on memory that belongs to a context, or that the program mapped itself.
  if (pointer_attribute<CUmemoryPool>(CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, word.region.data) != nullptr)
    return false;
  if (pointer_attribute<CUcontext>(CU_POINTER_ATTRIBUTE_CONTEXT, word.region.data) != nullptr) return true;
  return is_mapped_by_program(word.region.data);
}

}  // namespace cudag::detail
