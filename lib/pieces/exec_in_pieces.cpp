#include "pieces/exec_in_pieces.hpp"

#include <algorithm>

namespace cudag::detail {
namespace {

void join_top(const Row& row, Program& whole) {
  const Slots slots = row.slots();
  Body& top = whole.bodies.emplace_back();
  Source& source = top.source;
  source.graph_id = row.graph_id;
  source.version = row.version;
  source.graph = row.graph;
  source.position_of_slot.assign(row.seats.size(), none);
  for (const std::uint32_t slot : slots) {
    const Row::Seat& seat = row.seats[slot];
    source.position_of_slot[slot] = static_cast<std::uint32_t>(source.ids.size());
    source.ids.push_back(seat.piece->source().ids[seat.position]);
    whole.steps.push_back(seat.piece->program.steps[seat.position]);
    whole.steps.back().spare = false;
  }
  for (const std::uint32_t slot : slots) {
    for (const Link link : row.seats[slot].preds)
      top.dag.links.push_back({source.position_of_slot[link.from], link.kind});
    top.dag.close_vertex();
  }
  top.dag.sort();

  std::vector<ResourcePtr> conditions;
  for (const Program* program : row.programs) {
    for (std::uint32_t slot = 0; slot < program->bodies[0].condition_count; ++slot)
      conditions.push_back(program->symbols.slots[slot].symbol);
  }
  std::ranges::sort(conditions, {},
                    [](const ResourcePtr& symbol) { return as<ConditionSymbol>(symbol).index; });
  for (const ResourcePtr& condition : conditions) whole.symbols.add(condition, none);
  top.condition_count = static_cast<std::uint32_t>(conditions.size());
}

/// Appends the bodies that the piece's nodes hold, and its symbols.
void join_inner(const Piece& piece, Program& whole) {
  const Program& part = piece.program;
  const auto first_step = static_cast<StepIndex>(whole.steps.size());
  const auto body_shift = static_cast<BodyIndex>(whole.bodies.size() - 1);
  const auto first_symbol = static_cast<std::uint32_t>(whole.symbols.slots.size());
  const auto moved = [&](StepIndex step) {
    if (step == none) return none;
    return step < piece.size() ? whole.bodies[0].source.position_of_slot[piece.source().ids[step].slot]
                               : first_step + (step - piece.size());
  };
  whole.steps.insert(whole.steps.end(), part.steps.begin() + piece.size(), part.steps.end());
  for (StepIndex step = 0; step < part.steps.size(); ++step) {
    if (step < piece.size() && part.steps[step].removed()) continue;
    Step& copy = whole.steps[moved(step)];
    if (copy.body != 0) copy.body += body_shift;
    if (copy.body_count > 0) copy.first_body += body_shift;
    if (copy.removed()) ++whole.removed_count;
  }
  for (const Body& body : std::span{part.bodies}.subspan(1)) {
    Body& copy = whole.bodies.emplace_back(body);
    copy.owner = moved(body.owner);
    copy.first = moved(body.first);
    copy.first_symbol = first_symbol + (body.first_symbol - part.bodies[0].condition_count);
  }
  for (std::uint32_t slot = 0; slot < part.symbols.slots.size(); ++slot) {
    const SymbolTable::Slot& symbol = part.symbols.slots[slot];
    const std::uint32_t place = slot < part.bodies[0].condition_count
                                    ? whole.symbols.slot_of(*symbol.symbol)
                                    : whole.symbols.add(symbol.symbol, moved(symbol.maker));
    whole.symbols.slots[place].user = moved(symbol.user);
    whole.symbols.slots[place].value = symbol.value;
  }
}

}  // namespace

bool Row::up_to_date(const Graph& source) const noexcept {
  return graph_id == source.id() && version == source.version() &&
         std::ranges::none_of(programs, [](const Program* program) { return program->params.any_set(); });
}

Slots Row::slots() const {
  Slots slots;
  slots.reserve(node_count);
  for (std::uint32_t slot = 0; slot < seats.size(); ++slot) {
    if (seats[slot].piece != nullptr) slots.push_back(slot);
  }
  std::ranges::sort(slots, {}, [this](std::uint32_t slot) { return seats[slot].serial; });
  return slots;
}

std::size_t Row::size() const noexcept {
  std::size_t steps = 0;
  for (const auto& piece : pieces) steps += piece->program.steps.size() - piece->spares;
  return steps;
}

bool Row::damaged() const noexcept {
  return std::ranges::any_of(pieces, [](const auto& piece) { return piece->damaged; });
}

bool Row::put_aside(Backend& backend) noexcept {
  return std::ranges::all_of(pieces, [&](const auto& piece) { return piece->put_aside(backend); });
}

void join(const Row& row, Program& whole) {
  join_top(row, whole);
  for (const auto& piece : row.pieces) join_inner(*piece, whole);
  for (StepIndex step = 0; step < whole.steps.size(); ++step) {
    whole.params.expect(step, whole.steps[step].op);
    whole.params.add(whole.steps[step].op);
  }
  whole.params.accept(nullptr);
  for (const Program* program : row.programs) {
    whole.params.take_values(program->params);
    whole.stripped = whole.stripped || program->stripped;
  }
}

}  // namespace cudag::detail
