#include "pieces/piece_sequence.hpp"

#include <algorithm>

namespace cudag::detail {
namespace {

void join_top(const PieceSequence& sequence, Program& whole) {
  const Slots slots = sequence.slots();
  Body& top = whole.bodies.emplace_back();
  Source& source = top.source;
  source.graph_id = sequence.graph_id;
  source.version = sequence.version;
  source.graph = sequence.graph;
  source.position_of_slot.assign(sequence.places.size(), none);
  for (const std::uint32_t slot : slots) {
    const PieceSequence::NodePlace& place = sequence.places[slot];
    source.position_of_slot[slot] = static_cast<std::uint32_t>(source.ids.size());
    source.ids.push_back(place.piece->source().ids[place.position]);
    whole.nodes.push_back(place.piece->program.nodes[place.position]);
    whole.nodes.back().spare = false;
  }
  for (const std::uint32_t slot : slots) {
    for (const Link link : sequence.places[slot].preds)
      top.dag.links.push_back({source.position_of_slot[link.from], link.kind});
    top.dag.close_vertex();
  }
  top.dag.sort();

  std::vector<ResourcePtr> conditions;
  for (const Program* program : sequence.programs) {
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
  const auto first_exec_node = static_cast<ExecNodeIndex>(whole.nodes.size());
  const auto body_shift = static_cast<BodyIndex>(whole.bodies.size() - 1);
  const auto first_symbol = static_cast<std::uint32_t>(whole.symbols.slots.size());
  const auto moved = [&](ExecNodeIndex index) {
    if (index == none) return none;
    return index < piece.size() ? whole.bodies[0].source.position_of_slot[piece.source().ids[index].slot]
                                : first_exec_node + (index - piece.size());
  };
  whole.nodes.insert(whole.nodes.end(), part.nodes.begin() + piece.size(), part.nodes.end());
  for (ExecNodeIndex index = 0; index < part.nodes.size(); ++index) {
    if (index < piece.size() && part.nodes[index].removed()) continue;
    ExecNode& copy = whole.nodes[moved(index)];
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

bool PieceSequence::up_to_date(const Graph& source) const noexcept {
  return graph_id == source.id() && version == source.version() &&
         std::ranges::none_of(programs, [](const Program* program) { return program->params.any_set(); });
}

Slots PieceSequence::slots() const {
  Slots slots;
  slots.reserve(node_count);
  for (std::uint32_t slot = 0; slot < places.size(); ++slot) {
    if (places[slot].piece != nullptr) slots.push_back(slot);
  }
  std::ranges::sort(slots, {}, [this](std::uint32_t slot) { return places[slot].serial; });
  return slots;
}

void join(const PieceSequence& sequence, Program& whole) {
  join_top(sequence, whole);
  for (const auto& piece : sequence.pieces) join_inner(*piece, whole);
  for (ExecNodeIndex index = 0; index < whole.nodes.size(); ++index) {
    whole.params.expect(index, whole.nodes[index].op);
    whole.params.add(whole.nodes[index].op);
  }
  whole.params.accept(nullptr);
  for (const Program* program : sequence.programs) {
    whole.params.take_values(program->params);
    whole.resources_released = whole.resources_released || program->resources_released;
  }
}

}  // namespace cudag::detail
