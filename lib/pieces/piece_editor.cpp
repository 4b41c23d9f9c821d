#include "pieces/piece_editor.hpp"

#include <algorithm>
#include <ranges>
#include <set>
#include <unordered_set>

#include "pieces/cut_checks.hpp"
#include "pieces/cutting.hpp"
#include "pieces/spare_slots.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {

/// Carries out one update. Instances are patched and new pieces made first, and the sequence itself changes
/// only when nothing more can fail.
class PieceEditor::Edit : boost::noncopyable {
 public:
  Edit(PieceEditor& editor, PieceSequence& sequence, const Graph& graph, TaskBodies& tasks,
       MayInstantiate may_instantiate)
      : editor_{editor},
        sequence_{sequence},
        graph_{graph},
        tasks_{tasks},
        may_instantiate_{may_instantiate} {}

  ~Edit() {
    for (const Patched& patched : patched_) {
      patched.piece->damaged = !patched.patch->undo();
      patched.patch->abandon();
    }
  }

  UpdateReport run() && {
    for (auto& [rank, changes] : changes_.pieces) {
      if (changes.obstacle.empty()) try_to_keep(*sequence_.pieces[rank], changes);
    }
    for (auto entry = changes_.pieces.begin(); entry != changes_.pieces.end(); ++entry) {
      if (entry->second.obstacle.empty()) continue;
      if (report_.reason.empty()) report_.reason = entry->second.obstacle;
      const std::uint32_t first = entry->first;
      Slots slots = changes_.members(first);
      while (entry->second.joins_next)
        std::ranges::copy(changes_.members((++entry)->first), std::back_inserter(slots));
      replace(first, entry->first, std::move(slots));
    }
    const bool other_symbols =
        std::ranges::any_of(patched_, [](const Patched& each) { return each.patch->changes_symbols(); });
    if (!replacements_.empty() || other_symbols) {
      list_new_order();
      check_symbols();
    }
    write_report();
    for (const std::unique_ptr<Piece>& piece : made_)
      piece->instance = editor_.backend_.instantiate(piece->program);
    commit();
    return std::move(report_);
  }

 private:
  /// A piece whose instance has been changed.
  struct Patched {
    Piece* piece;
    Patch* patch;
    std::vector<Match::Pair> placed;  ///< The positions that may have another node now.
    Likeness likeness;
  };

  /// The pieces that replace those from rank `first` to rank `last`.
  struct Replacement {
    std::uint32_t first;
    std::uint32_t last;
    std::vector<Piece*> pieces;
  };

  void try_to_keep(Piece& piece, PieceChanges& changes) {
    const Program& program = piece.program;
    // A node that was not edited may take the graph buffer of a body that was replaced.
    const bool look_at_all =
        program.resources_released || changes_.of_another_graph() ||
        (!program.symbols.slots.empty() && graph_.topology_changed_since(sequence_.version));
    try {
      if (!changes.rewired && !look_at_all) return patch(piece, changes.edited, {});
      check_vacancies(piece, changes);
      Subgraph nodes{graph_, changes_.staying_in(piece), editor_.scratch_};
      Touched touched(piece.size(), look_at_all ? 1 : 0);
      for (const std::uint32_t position : changes.gone) touched[position] = 1;
      for (const Match::Pair pair : changes.edited) touched[pair.index] = 1;
      const Likeness likeness =
          changes.rewired ? assign_positions(piece, nodes, changes.newcomers, touched) : piece.likeness;
      patch_touched(piece, nodes.slots(), touched, likeness);
    } catch (Refusal& refusal) {
      changes.obstacle = std::move(refusal.reason);
    } catch (const Error& error) {
      // Another piece may have the symbol, and a node that has moved may have been blamed under another's
      // name.
      if (error.code() != Errc::foreign_node && !changes.rewired) throw;
      changes.obstacle = error.what();
    }
  }

  [[nodiscard]] bool is_at(const Piece& piece, std::uint32_t position, std::uint32_t slot) const noexcept {
    return piece.source().ids[position] == graph_.id_of(slot);
  }

  void check_vacancies(const Piece& piece, const PieceChanges& changes) const {
    if (may_instantiate_ == MayInstantiate::no || changes.gone.size() <= changes.newcomers.size()) return;
    const std::size_t vacant = piece.program.removed_count + changes.gone.size() - changes.newcomers.size();
    if (vacant == piece.size() ||
        vacant > piece.spares + std::max(threshold::tolerated_removed_nodes,
                                         piece.program.nodes.size() / threshold::removed_share_divisor))
      throw Refusal{"more than a quarter of the nodes of a piece had been removed, so they are dropped"};
  }

  /// Patches the instance of a piece. If this throws, the piece runs what it ran before.
  void patch(Piece& piece, std::span<const Match::Pair> pairs, const Slots& slots) {
    std::vector<ResourcePtr> conditions;
    if (changes_.of_another_graph()) conditions = conditions_used_by(graph_, slots);
    if (editor_.patches_.size() == patched_.size()) editor_.patches_.push_back(std::make_unique<Patch>());
    Patch& patch = *editor_.patches_[patched_.size()];
    if (patched_.size() == patched_.capacity()) patched_.reserve(2 * patched_.size() + 1);
    try {
      const Match::Given given{pairs, conditions};
      patch.prepare(piece.program, *piece.repaired(editor_.backend_), graph_, tasks_,
                    may_instantiate_ == MayInstantiate::yes ? Patience::bounded : Patience::unbounded,
                    &given);
    } catch (...) {
      patch.abandon();
      throw;
    }
    try {
      patch.apply();
    } catch (...) {
      piece.damaged = !patch.undo();
      patch.abandon();
      throw;
    }
    patched_.push_back({&piece, &patch, {}, piece.likeness});
  }

  void patch_touched(Piece& piece, const Slots& slots, const Touched& touched, Likeness likeness) {
    std::vector<Match::Pair> pairs;
    for (std::uint32_t position = 0; position < slots.size(); ++position) {
      if (touched[position] && (slots[position] != none || piece.source().ids[position].generation != none))
        pairs.push_back({position, slots[position]});
    }
    patch(piece, pairs, slots);
    patched_.back().placed = std::move(pairs);
    patched_.back().likeness = likeness;
  }

  void replace(std::uint32_t first, std::uint32_t last, Slots slots) {
    const std::size_t spare_interval =
        std::max(editor_.piece_size_ / threshold::spares_per_piece, threshold::shortest_spare_interval);
    std::vector<Slots> groups =
        cut(Subgraph{graph_, std::move(slots), editor_.scratch_}, editor_.piece_size_, cuts_);
    Replacement& replacement = replacements_.emplace_back(first, last);
    for (Slots& group : groups) {
      if (Piece* known = revive(group)) {
        replacement.pieces.push_back(known);
        continue;
      }
      if (may_instantiate_ == MayInstantiate::no) throw Refusal{changes_.pieces.at(first).obstacle};
      try {
        made_.push_back(make_piece({graph_, std::move(group), editor_.scratch_}, spare_interval, tasks_));
      } catch (const Error& error) {
        if (error.code() != Errc::foreign_node) throw;
        throw Refusal{"a graph buffer or a condition is now used across a cut"};
      }
      replacement.pieces.push_back(made_.back().get());
    }
  }

  /// The cached pieces that may be worth patching to run `group`.
  std::vector<Piece*> candidates_for(const Slots& group) {
    if (++groups_ == 1) {
      cached_ = entries_of<Piece>(editor_.cache_);
      std::erase_if(cached_, [this](const Piece* piece) { return piece->source().graph_id != graph_.id(); });
    }
    // A piece that is to take two nodes or more must have one of them already, unless it is the only way.
    if (groups_ == 1 || group.size() < 2 || may_instantiate_ == MayInstantiate::no) return cached_;
    if (cached_nodes_.empty()) {
      for (std::uint32_t i = 0; i < cached_.size(); ++i) {
        for (const std::uint32_t slot : cached_[i]->slots()) cached_nodes_.emplace_back(slot, i);
      }
      std::ranges::sort(cached_nodes_);
    }
    std::set<std::uint32_t> sharing;
    for (const std::uint32_t slot : group) {
      const auto nodes =
          std::ranges::equal_range(cached_nodes_, slot, {}, [](auto node) { return node.first; });
      for (const auto& [same_slot, i] : nodes) sharing.insert(i);
    }
    std::vector<Piece*> candidates;
    candidates.reserve(sharing.size());
    for (const std::uint32_t i : sharing) candidates.push_back(cached_[i]);
    return candidates;
  }

  /// Patches a cached piece to run `group` and returns it, or returns null.
  Piece* revive(const Slots& group) {
    for (Piece* piece : candidates_for(group)) {
      if (piece->size() < group.size() || piece->damaged || revived_.contains(piece)) continue;
      Slots slots = piece->slots();
      Slots newcomers = group;
      {
        const Subgraph wanted{graph_, group, editor_.scratch_};
        for (std::uint32_t position = 0; position < piece->size(); ++position) {
          std::uint32_t& slot = slots[position];
          if (slot != none && (wanted.position_of(slot) == none || !is_at(*piece, position, slot)))
            slot = none;
          if (slot != none) newcomers[wanted.position_of(slot)] = none;
        }
      }
      std::erase(newcomers, none);
      const bool worth_trying =
          may_instantiate_ == MayInstantiate::no || 2 * newcomers.size() <= group.size() + 1;
      if (!worth_trying || !patch_cached(*piece, std::move(slots), newcomers)) continue;
      revived_.insert(piece);
      return piece;
    }
    return nullptr;
  }

  bool patch_cached(Piece& piece, Slots slots, const Slots& newcomers) try {
    Subgraph nodes{graph_, std::move(slots), editor_.scratch_};
    Touched all(piece.size(), 1);
    const Likeness likeness = assign_positions(piece, nodes, newcomers, all);
    patch_touched(piece, nodes.slots(), all, likeness);
    return true;
  } catch (const Refusal&) {
    return false;
  } catch (const Error&) {
    return false;  // If the graph is at fault, flattening will throw the error again.
  }

  /// Lists the pieces in their new order.
  void list_new_order() {
    std::size_t rank = 0;
    const auto keep_until = [&](std::size_t end) {
      for (; rank < end; ++rank) new_order_.push_back(sequence_.pieces[rank].get());
    };
    for (const Replacement& replacement : replacements_) {
      keep_until(replacement.first);
      std::ranges::copy(replacement.pieces, std::back_inserter(new_order_));
      rank = replacement.last + 1;
    }
    keep_until(sequence_.pieces.size());
    owners_.resize(new_order_.size());
    for (const Piece* piece : new_order_) programs_.push_back(&piece->program);
  }

  /// Refuses a symbol that two pieces use, since each piece gives its symbols values of its own.
  void check_symbols() const {
    std::unordered_set<const Resource*> seen;
    for (const Piece* piece : new_order_) {
      if (piece->program.symbols.slots.empty()) continue;
      const auto patched = std::ranges::find(patched_, piece, &Patched::piece);
      const SymbolTable& table =
          patched == patched_.end() ? piece->program.symbols : patched->patch->symbols();
      for (const SymbolTable::Slot& symbol : table.slots) {
        if (!seen.insert(symbol.symbol.get()).second)
          throw Refusal{"a graph buffer or a condition is now used across a cut"};
      }
    }
  }

  void write_report() {
    const bool all_new = !made_.empty() && made_.size() == new_order_.size();
    if (all_new || (sequence_.pieces.empty() && !new_order_.empty())) {
      if (all_new) {
        changed_.add_all(new_order_);
      } else {
        for (const std::uint32_t slot : changes_.pieces.at(0).newcomers) changed_.add_new(graph_, slot);
      }
      report_.route = all_new ? Route::rebuilt : made_.empty() ? Route::cached : Route::partial;
      report_.nodes_changed = changed_.count();
      return;
    }
    auto patched = patched_.begin();
    for (const auto& [rank, changes] : changes_.pieces) {
      const Patch* patch = changes.obstacle.empty() ? (patched++)->patch : nullptr;
      Piece& piece = *sequence_.pieces[rank];
      // A patch counts the nodes that have only moved too.
      if (patch == nullptr || changes.rewired) {
        changed_.compare(piece, changes_, graph_, tasks_);
      } else {
        changed_.add(*patch, piece);
      }
    }
    report_.nodes_changed = changed_.count();
    const bool any =
        report_.nodes_changed > 0 || changes_.edges_differ() ||
        std::ranges::any_of(patched_, [](const Patched& each) { return each.patch->changes_anything(); });
    report_.route = any ? Route::patched : Route::unchanged;
    if (!revived_.empty()) report_.route = Route::cached;
    if (!made_.empty()) report_.route = Route::partial;
    if (report_.route < Route::cached) report_.reason.clear();
  }

  void commit() noexcept {
    changes_.commit();
    sequence_.cuts = cuts_;
    for (const auto& [piece, patch, placed, likeness] : patched_) {
      if (auto released = patch->commit()) editor_.backend_.retire(std::move(released));
      take_positions(*piece, placed);
      piece->likeness = likeness;
    }
    patched_.clear();
    std::swap(editor_.last_, changed_);
    if (replacements_.empty()) return;

    for (const std::unique_ptr<Piece>& piece : made_) {
      for (std::uint32_t position = 0; position < piece->size(); ++position)
        take_position(*piece, position, piece->source().ids[position].slot);
    }
    auto made = made_.begin();
    for (std::uint32_t rank = 0; rank < new_order_.size(); ++rank) {
      Piece& piece = *new_order_[rank];
      if (made != made_.end() && made->get() == &piece) {
        owners_[rank] = std::move(*made++);
      } else if (revived_.contains(&piece)) {
        owners_[rank] = take_from(editor_.cache_, piece);
      } else {
        owners_[rank] = std::move(sequence_.pieces[piece.rank]);
      }
      piece.rank = rank;
    }
    std::swap(sequence_.pieces, owners_);
    std::swap(sequence_.programs, programs_);
    const std::uint64_t group = unique_number();
    for (std::unique_ptr<Piece>& replaced : owners_) {
      if (replaced) keep_in(editor_.cache_, std::move(replaced), editor_.backend_, group);
    }
  }

  void take_positions(Piece& piece, std::span<const Match::Pair> placed) noexcept {
    Source& source = piece.source();
    for (const auto [position, slot] : placed) {
      // A vacant exec node keeps its number for messages.
      source.ids[position] = slot == none ? NodeId{source.ids[position].slot, none} : graph_.id_of(slot);
      take_position(piece, position, slot);
    }
    source.graph_id = sequence_.graph_id;
    source.graph = sequence_.graph;
  }

  void take_position(Piece& piece, std::uint32_t position, std::uint32_t slot) noexcept {
    if (slot == none) return;
    sequence_.places[slot].piece = &piece;
    sequence_.places[slot].position = position;
  }

  PieceEditor& editor_;
  PieceSequence& sequence_;
  const Graph& graph_;
  TaskBodies& tasks_;
  MayInstantiate may_instantiate_;
  SequenceChanges changes_{sequence_, graph_};
  Cuts cuts_ = changes_.only_numbers_differ() ? sequence_.cuts : check_cuts(sequence_, graph_, changes_);

  std::vector<Patched> patched_;  // The pieces that are kept, by rank, and then those from the cache.
  std::unordered_set<const Piece*> revived_;
  std::vector<Piece*> cached_;  // The graph's pieces in the cache, the most recently used first.
  // Sorted pairs of a node's slot and its piece's position in `cached_`. Filled when a second group needs a
  // piece.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> cached_nodes_;
  std::size_t groups_ = 0;
  std::vector<std::unique_ptr<Piece>> made_;
  std::vector<Replacement> replacements_;
  std::vector<Piece*> new_order_;
  std::vector<std::unique_ptr<Piece>> owners_;  // Storage for the sequence's next list of pieces.
  // The sequence's next list of programs. `tasks_` reads the present list until the commit.
  std::vector<const Program*> programs_;
  ChangedNodes changed_;
  UpdateReport report_;
};

UpdateReport PieceEditor::update(PieceSequence& sequence, const Graph& graph, TaskBodies& tasks,
                                 MayInstantiate may_instantiate) {
  check_ready(graph);
  graph.log_topology_edits();
  return Edit{*this, sequence, graph, tasks, may_instantiate}.run();
}

}  // namespace cudag::detail
