#pragma once

#include "support/random_features.hpp"
#include "support/random_kernels.hpp"

namespace cudag::test::randomized {

/// Chooses the kind and the parameters of items, among those that cudag must accept in a scope.
class Chooser {
 public:
  Chooser(Location where, Choose choose, const Features& features)
      : choose_{std::move(choose)}, features_{features} {
#ifdef __CUDACC__
    has_device_ = where.is_device();
    const bool modern = has_device_ && has_code_for_90();
#else
    const bool modern = false;
#endif
    features_.clusters = features.clusters && modern;
    features_.special_edges = features.special_edges && (modern || where.is_host());
    features_.pageable = features.pageable && features.host_work;
  }

  unsigned operator()(std::size_t n) const { return choose_(static_cast<unsigned>(n)); }

  [[nodiscard]] Kind kind(const Scope& scope) const {
    if (choose_(5) < 2) return Kind::mix;
    if (choose_(4) == 0) return choose_(2) == 0 ? Kind::copy : Kind::fill;
    if (choose_(16) == 0 && allows(scope, Kind::repeat)) return Kind::repeat;
    std::vector<Kind> kinds;
    for (unsigned i = 0; i < kind_count; ++i) {
      if (allows(scope, static_cast<Kind>(i))) kinds.push_back(static_cast<Kind>(i));
    }
    return kinds[(*this)(kinds.size())];
  }

  /// Gives an item the cells that it uses.
  void cells(const Scope& scope, Item& item) const {
    const bool operands = item.kind == Kind::copy || item.kind == Kind::fill;
    const unsigned last = operands ? pageable_cell : managed_cell;
    item.to = cell(scope, item.kind == Kind::write_value ? pinned_cell : last);
    item.from = cell(scope, last);
    if (item.kind == Kind::host) item.to = choose_(2) == 0 ? pinned_cell : pageable_cell;
    if (item.kind == Kind::digest) item.to = digest_cell;
    if (item.kind == Kind::to_array) item.to = array_cell;
    if (item.kind == Kind::from_array) item.from = array_cell;
    const bool may_move = item.kind == Kind::captured_copy ||
                          (facts(item.kind).effect == Effect::mix && item.kind != Kind::scratch);
    item.moving = may_move && takes_params(item.kind) && choose_(3) == 0;
    const bool may_alternate = item.kind == Kind::copy ||
                               (may_move && facts(item.kind).settable && item.kind != Kind::captured_scratch);
    item.alternating = may_alternate && item.loop.valid() && !item.moving && choose_(2) == 0;
    if (facts(item.kind).effect != Effect::copy) return;
    // The sides of a copy must not overlap, and the cell that moves is one of the first two.
    if (item.moving && item.to < 2) item.to += 2;
    if (item.to == item.from) item.from = (item.to + 1) % plain_cells;
  }

  /// Gives an item new parameters that need no other edges.
  void values(Item& item) const {
    item.value = choose_(1000);
    item.source = source(item);
    if (item.kind == Kind::mix || item.kind == Kind::copy || item.kind == Kind::fill)
      item.idle = choose_(8) == 0 && features_.disabling;
    if (item.kind == Kind::mix || item.kind == Kind::spanned || item.kind == Kind::fill ||
        item.kind == Kind::launch || item.kind == Kind::cooperative)
      item.gated = !item.idle && features_.params && features_.disabling && choose_(5) == 0;
    item.varied = item.varied || item.gated;
    if (item.kind == Kind::copy) std::swap(item.to, item.from);
    if (item.kind == Kind::cluster && (item.cluster == 0 || choose_(4) == 0)) item.cluster = 2U << choose_(2);
    if (item.kind == Kind::compiled_cluster) item.cluster = compiled_cluster_blocks;
  }

  [[nodiscard]] bool checked(Kind kind) const {
    return kind >= Kind::task && choose_(2) == 0 && features_.checked;
  }

  [[nodiscard]] EdgeKind edge(const Scope& scope, const Item& from, const Item& to) const {
    const bool special =
        features_.special_edges && rich(scope) && facts(from.kind).waits && facts(to.kind).waits;
    return special ? static_cast<EdgeKind>(choose_(3)) : EdgeKind::full;
  }

 private:
  [[nodiscard]] bool rich(const Scope& scope) const { return features_.rich_bodies || !scope.conditional; }

  [[nodiscard]] bool takes_params(Kind kind) const {
    return features_.params && (kind < Kind::captured || features_.capture_params);
  }

  [[nodiscard]] Source source(const Item& item) const {
    const KindFacts& kind = facts(item.kind);
    const bool reads =
        item.kind == Kind::repeat || (kind.effect == Effect::mix && kind.settable && item.kind != Kind::task);
    if (reads && features_.value_at && choose_(4) == 0)
      return item.loop.valid() && choose_(2) == 0 ? Source::index : Source::memory;
    constexpr std::array others{Source::plain, Source::plain, Source::param,
                                Source::param, Source::pack,  Source::sum};
    return takes_params(item.kind) ? others.at(choose_(others.size())) : Source::plain;
  }

  /// A cell up to `last`. Most are plain, since a move between kinds of memory often takes a rebuild.
  [[nodiscard]] unsigned cell(const Scope& scope, unsigned last) const {
    const unsigned cell = choose_(choose_(3) == 0 ? plain_cells : last + 1);
    if (cell == pageable_cell && (scope.conditional || !features_.pageable)) return 0;
    return cell == managed_cell && !rich(scope) ? 1 : cell;
  }

  [[nodiscard]] bool allows(const Scope& scope, Kind kind) const {
    if (kind >= Kind::launch && !has_device_) return false;
    if (kind >= Kind::captured && !features_.captures) return false;
    if (!facts(kind).in_bodies && (scope.conditional || !features_.host_work)) return false;
    if (facts(kind).effect == Effect::bodies) {
      const bool may_branch =
          features_.conditionals && features_.host_work && (features_.nesting || !scope.conditional);
      if (kind == Kind::repeat && !features_.repeats) return false;
      return scope.depth < deepest && (kind == Kind::child || may_branch);
    }
    if (kind == Kind::prefetch) return features_.prefetch && features_.managed && scope.depth == 0;
    if (kind == Kind::wait || kind == Kind::wait_value) return features_.waits;
    if (kind == Kind::task) return features_.tasks;
    if (kind == Kind::scratch) return features_.host_work && features_.scratch;
    if (kind == Kind::captured_scratch) return features_.host_work && features_.capture_scratch;
    if (kind == Kind::cooperative) return features_.cooperative && rich(scope);
    if (kind == Kind::cluster || kind == Kind::compiled_cluster) return features_.clusters && rich(scope);
    return (kind != Kind::to_array && kind != Kind::from_array) || features_.arrays;
  }

  Choose choose_;
  Features features_;
  bool has_device_ = false;
};

}  // namespace cudag::test::randomized
