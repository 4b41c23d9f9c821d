#pragma once

#include <optional>
#include <string>

#include "support/random_choices.hpp"
#include "support/random_nodes.hpp"
#include "support/random_oracle.hpp"
#include "support/random_order.hpp"
#include "support/random_text.hpp"

namespace cudag::test::randomized {

/// A graph of every node kind that is edited at random, beside a plain description of what it must
/// compute. It must outlive the launches of its graph.
class RandomGraph {
 public:
  RandomGraph(Location where, Choose choose, unsigned nodes, const Features& features = {})
      : where_{where},
        features_{features},
        choose_{where, std::move(choose), features},
        memory_{where, features},
        maker_{where, memory_, features} {
    for (unsigned i = 0; i < nodes; ++i) add(top_, choose_.kind(top_));
    if (choose_(2) == 1) add(top_, Kind::digest);
    order_conflicts(top_);
  }
  RandomGraph(const RandomGraph&) = delete;
  RandomGraph& operator=(const RandomGraph&) = delete;

  [[nodiscard]] const GraphDef& graph() const { return top_.graph; }
  [[nodiscard]] Location where() const { return where_; }
  [[nodiscard]] const Features& features() const { return features_; }

  void write(const Cells& values) const { memory_.write(values); }
  [[nodiscard]] Cells read() const { return memory_.read(); }

  /// What one launch must make of `cells`.
  void compute(Cells& cells) const { randomized::compute(top_, shared_, cells); }

  /// Makes any edit, anywhere. It ends the focus.
  void edit() {
    focus_.reset();
    Scope& scope = any_scope(top_);
    const unsigned what = scope.items.size() < 2 ? 0 : choose_(22);
    if (what == 0) {
      add(scope, choose_.kind(scope));
    } else if (what == 1) {
      note("clone");
      const GraphDef copy = top_.graph.clone();
      move_to(top_, copy);
    } else if (what <= 3) {
      set_params();
    } else {
      edit(scope, what);
    }
    order_conflicts(top_);
  }

  /// Puts a new kernel between a node at the top and all that follow it.
  void splice() {
    if (top_.items.empty()) return edit();
    focus_.reset();
    auto earlier = any_item(top_);
    // Chains of kernels are where spare nodes go, so they get most of the insertions.
    for (int tries = 0; tries < 4 && earlier->kind != Kind::mix; ++tries) earlier = any_item(top_);
    const Node before = earlier->node;
    add(top_, Kind::mix);
    const Node added = top_.items.back().node;
    if (Item& item = top_.items.back(); earlier->kind == Kind::mix) {
      std::tie(item.to, item.from, item.moving) = std::tie(earlier->to, earlier->from, earlier->moving);
      note("set", item);
      maker_.set(item, Change::cells_too);
    }
    note("move it to just after", *earlier);
    added.pred().clear();
    added.succ().assign(NodeSet{before.succ()});
    before.succ().assign(NodeSet{added});
    order_conflicts(top_);
  }

  void set_params() {
    shared_.value = choose_(1000);
    shared_.cell = choose_(2);
    note("set the Params");
    maker_.share(shared_);
  }

  /// Nothing may be queued, and the cells must be written afterwards.
  void move_memory() {
    if (!features_.rebinding) return;
    note("rebind the plain cells");
    memory_.move_plain(top_.graph, features_.params && items_made_ % 2 == 0);
    maker_.share(shared_);
  }

  /// Picks the one node that the next three members edit. They leave the order of the others alone.
  void focus() {
    Scope* scope = &any_scope(top_);
    const auto works = [](const Item& item) {
      return facts(item.kind).effect != Effect::bodies && facts(item.kind).effect != Effect::none;
    };
    if (std::ranges::none_of(scope->items, works)) add(*scope, Kind::mix);
    order_conflicts(top_);
    auto item = any_item(*scope);
    while (!works(*item)) {
      if (++item == scope->items.end()) item = scope->items.begin();
    }
    focus_ = {scope, item, std::nullopt};
  }

  void set_focused() {
    on_focused([&](Scope& scope, Position& item) { change(scope, item, Change::values); });
  }
  void toggle_focused() {
    on_focused([&](Scope&, Position& item) { toggle(*item); });
  }

  /// Removes it. The next of these three puts a new node of its kind in its place.
  void remove_focused() {
    if (!features_.removing) return;
    on_focused([&](Scope& scope, Position& item) { focus_->vacancy = vacate(scope, item); });
  }

  /// Adds a line to the history.
  void note(std::string line) { history_.push_back(std::move(line)); }

  /// The last things that were done, and the graph that they left.
  [[nodiscard]] std::string report(std::size_t lines) const {
    std::string text;
    for (const std::string& line : std::span{history_}.last(std::min(lines, history_.size())))
      text += line + '\n';
    return text + "the graph is now:\n" + describe(top_);
  }

 private:
  using Position = std::list<Item>::iterator;

  /// A removed item, and where it was.
  struct Vacancy {
    Item item;
    std::string name;
    NodeSet before;
    NodeSet after;
  };
  struct Focus {
    Scope* scope;
    Position item;
    std::optional<Vacancy> vacancy;
  };

  void note(std::string_view action, const Item& item) { note(std::string{action} + ' ' + describe(item)); }

  template <class F>
  void on_focused(const F& action) {
    if (!focus_) focus();
    if (focus_->vacancy) {
      focus_->item = refill(*focus_->scope, *std::exchange(focus_->vacancy, std::nullopt));
    } else {
      action(*focus_->scope, focus_->item);
    }
    order_conflicts(top_);
  }

  void add(Scope& scope, Kind kind) {
    Item item;
    item.kind = kind;
    item.number = ++items_made_;
    item.loop = scope.loop;
    item.checked = choose_.checked(kind);
    choose_.cells(scope, item);
    choose_.values(item);
    note(scope.conditional ? "add, in a loop or branch," : "add", item);
    maker_.make(scope, item);
    for (Scope& body : item.bodies) {
      for (unsigned n = choose_(4); n > 0; --n) add(body, choose_.kind(body));
    }
    if (choose_(3) == 0) item.node.named(std::to_string(choose_(4)));
    if (!scope.items.empty()) try_edge(scope, *any_item(scope), item);
    scope.items.push_back(std::move(item));
  }

  void edit(Scope& scope, unsigned what) {
    auto item = any_item(scope);
    if (what <= 11) {
      change(scope, item, what <= 5 && NodeMaker::can_move(item->kind) ? Change::cells_too : Change::values);
    } else if (what <= 14) {
      toggle(*item);
    } else if (what <= 16 && !features_.removing) {
      change(scope, item, Change::values);
    } else if (what == 15) {
      note("remove", *item);
      choose_(3) == 0 ? item->node.destroy() : item->node.bypass();
      scope.items.erase(item);
    } else if (what == 16) {
      if (item->bodies.empty()) refill(scope, vacate(scope, item));
    } else if (what <= 18) {
      try_edge(scope, *item, *any_item(scope));
    } else if (!item->node.pred().empty()) {
      const Node before = item->node.pred().front();
      note("cut an edge into", *item);
      item->node.pred().erase(before);
      if (what > 19) try_edge(scope, *std::ranges::find(scope.items, before, &Item::node), *item);
    }
  }

  void change(Scope& scope, Position& item, Change how) {
    if (!facts(item->kind).settable && !features_.removing) return;
    if (how == Change::cells_too) choose_.cells(scope, *item);
    if (!facts(item->kind).settable) {
      item = refill(scope, vacate(scope, item));
      return;
    }
    choose_.values(*item);
    note("set", *item);
    item->kind == Kind::scratch && item->value % 2 == 0 ? maker_.renew_scratch(*item)
                                                        : maker_.set(*item, how);
  }

  void toggle(Item& item) {
    if (!features_.disabling) return;
    item.enabled = !item.enabled;
    note(item.enabled ? "enable" : "disable", item);
    item.node.set_enabled(item.enabled);
  }

  Vacancy vacate(Scope& scope, Position item) {
    note("bypass", *item);
    Vacancy vacancy{*item, item->node.name(), NodeSet{item->node.pred()}, NodeSet{item->node.succ()}};
    item->node.bypass();
    scope.items.erase(item);
    return vacancy;
  }

  Position refill(Scope& scope, Vacancy vacancy) {
    Item& item = vacancy.item;
    item.enabled = true;
    choose_.values(item);
    note("replace", item);
    maker_.make(scope, item);
    if (!vacancy.name.empty()) item.node.named(vacancy.name);
    item.node.pred().assign(vacancy.before);
    item.node.succ().assign(vacancy.after);
    return scope.items.insert(scope.items.end(), std::move(item));
  }

  void try_edge(const Scope& scope, const Item& from, const Item& to) {
    if (to.kind == Kind::prefetch) return;
    const EdgeKind kind = choose_.edge(scope, from, to);
    try {
      from.node.succ().insert(to.node, kind);
      note(std::string{to_string(kind)} + " edge from #" + std::to_string(from.number) + " to #" +
           std::to_string(to.number));
    } catch (const Error& error) {
      if (error.code() != Errc::cycle) throw;
    }
  }

  Position any_item(Scope& scope) const {
    return std::next(scope.items.begin(), choose_(scope.items.size()));
  }

  Scope& any_scope(Scope& scope) const {
    std::vector<Scope*> inner;
    for (Item& item : scope.items) {
      for (Scope& body : item.bodies) inner.push_back(&body);
    }
    return inner.empty() || choose_(3) != 0 ? scope : any_scope(*inner[choose_(inner.size())]);
  }

  static void move_to(Scope& scope, const GraphDef& copy) {
    scope.graph = copy.counterpart(scope.graph);
    if (scope.loop.valid()) scope.loop = copy.counterpart(scope.loop);
    for (Item& item : scope.items) {
      for (Scope& body : item.bodies) move_to(body, copy);
      item.node = copy.counterpart(item.node);
      item.leaf = copy.counterpart(item.leaf);
      item.loop = scope.loop;
    }
  }

  Location where_;
  Features features_;
  Chooser choose_;
  CellMemory memory_;
  NodeMaker maker_;
  Shared shared_;
  Scope top_;
  std::optional<Focus> focus_;
  unsigned items_made_ = 0;
  std::vector<std::string> history_;
};

}  // namespace cudag::test::randomized
