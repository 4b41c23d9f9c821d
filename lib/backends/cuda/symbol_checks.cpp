#include "backends/cuda/symbol_checks.hpp"

#include <algorithm>

#include "driver/context.hpp"
#include "kinds/fields.hpp"
#include "kinds/raw_words.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

SymbolChecks::SymbolChecks(const Program& program, int device) : program_{program}, device_{device} {
  for (std::uint32_t slot = 0; slot < program.symbols.slots.size(); ++slot) {
    const SymbolTable::Slot& symbol = program.symbols.slots[slot];
    const std::uintptr_t captured = symbol.maker == none ? 0 : as<Allocation>(symbol.symbol).captured_address;
    if (captured == 0 || captured == symbol.value) continue;
    const std::size_t bytes = allocation_bytes(program.nodes[symbol.maker].op);
    moved_.push_back({captured, captured + bytes, slot});
    largest_ = std::max(largest_, bytes);
  }
  std::ranges::sort(moved_, {}, &Moved::begin);
  several_devices_ = !program.symbols.slots.empty() &&
                     std::ranges::any_of(program.nodes, [device](const ExecNode& exec_node) {
                       return device_of(exec_node, device) != device;
                     });
  needed_ = several_devices_ || !moved_.empty();
}

void SymbolChecks::check(ExecNodeIndex index, const Work& work) const {
  if (!moved_.empty()) check_addresses(work);
  if (several_devices_) check_devices(index, *work.op);
}

void SymbolChecks::check_taken_up(ExecNodeIndex index, const Op& op) const {
  const auto& allocation = as<Allocation>(op.subject);
  const ExecNode& own = program_.nodes[index];
  if (allocation.captured_address == 0 || allocation.taken_up || !own.lowered() ||
      program_.symbols.slots[program_.symbols.slot_of(*own.op.subject)].user != none) {
    return;
  }
  fail(Errc::capture, "captured code leaves these ", allocation_bytes(op),
       " bytes allocated, and each exec gives them another address than the one that the code kept. Free "
       "them in "
       "the graph, allocate them before the capture, or reach them through AllocNode::buffer, which a task "
       "does not offer");
}

void SymbolChecks::check_addresses(const Work& work) const {
  for_each_raw_word(work, [&](const RawWord& word) {
    auto moved = std::ranges::upper_bound(moved_, word.value, {}, &Moved::begin);
    while (moved != moved_.begin() && word.value - (--moved)->begin < largest_) {
      const SymbolTable::Slot& symbol = program_.symbols.slots[moved->slot];
      // Skip the word if a later capture has taken the slot. A library's argument struct may also hold a
      // stale pointer to memory that the graph frees.
      if (word.value >= moved->end || as<Allocation>(symbol.symbol).captured_address != moved->begin ||
          (word.form == RawWord::Form::part && symbol.user != none)) {
        continue;
      }
      fail(Errc::bad_argument, word.name(*work.op), " is a raw pointer to the memory of ",
           program_.label(symbol.maker), ", which has had another address since it was captured. ",
           "Pass AllocNode::buffer instead");
    }
  });
}

void SymbolChecks::check_devices(ExecNodeIndex index, const Op& op) const {
  const int device = device_of(program_.nodes[index], device_);
  if (op.kind != NodeKind::kernel) return;
  for_each_binding(op, [&](const Binding& binding) {
    const auto found = program_.symbols.index.find(binding.source.get());
    if (found == program_.symbols.index.end()) return;
    const SymbolTable::Slot& symbol = program_.symbols.slots[found->second];
    const ExecNodeIndex home = symbol.maker != none ? symbol.maker : symbol.user;
    const int other = home == none ? device : device_of(program_.nodes[home], device_);
    if (other == device || (symbol.maker != none && can_reach(device, other))) return;
    fail(Errc::unsupported, "it runs on device ", device, ", and cannot reach the ",
         symbol.maker != none ? "buffer" : "condition", " of ", program_.label(home), " on device ", other,
         ": give both one device");
  });
}

}  // namespace cudag::detail
