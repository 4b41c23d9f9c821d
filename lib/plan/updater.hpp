#pragma once

#include "plan/argument_patch.hpp"
#include "plan/patch.hpp"
#include "plan/shape_cache.hpp"

namespace cudag::detail {

/// A program and what it was lowered to.
struct Shape final : Cached {
  Program program;
  std::unique_ptr<Instance> instance;
  bool damaged = false;            ///< A patch could not be undone, so the instance must be made again.
  std::optional<std::size_t> key;  ///< Made when it is first looked for among others.
};

enum class MayInstantiate : unsigned char { no, yes };

/// Chooses the route of each update, and keeps the running shape and the cached ones.
class Updater : boost::noncopyable {
 public:
  /// Without `remembered`, no task remembers its captures.
  Updater(Backend& backend, std::size_t cache_size, RememberedTasks* remembered = nullptr) noexcept
      : backend_{backend}, remembered_{remembered}, cache_{backend, {cache_size}} {}
  ~Updater();

  /// Whether an update from `graph` would find nothing to look at.
  [[nodiscard]] bool up_to_date(const Graph& graph) const noexcept {
    if (!running_) return false;
    const Source& source = running_->program.bodies[0].source;
    return source.graph_id == graph.id() && source.version == graph.version() &&
           !running_->program.params.any_set();
  }

  UpdateReport update(const Graph& graph, MayInstantiate may_instantiate);

  /// Null until the first update.
  [[nodiscard]] const Program* program() const noexcept { return running_ ? &running_->program : nullptr; }
  [[nodiscard]] const Instance* instance() const noexcept {
    return running_ ? running_->instance.get() : nullptr;
  }

  /// The instance, made again from the program if it was damaged.
  Instance* repaired();

  /// Makes the next launch instantiate the program again. The exec must not be empty.
  void instantiate_again() noexcept { running_->damaged = true; }

  [[nodiscard]] bool damaged() const noexcept { return running_ && running_->damaged; }

  /// Makes the next update that looks at all nodes set each copy and fill again, as their memory may be other
  /// memory at the same address.
  void forget_operands() noexcept {
    if (running_) running_->program.stripped = true;
  }

  /// Treats the running shape as a cached one, which owns nothing. Only an update from a new graph may
  /// follow.
  void let_go() noexcept;

  /// Empties it. The shapes go to the release thread.
  void retire_all() noexcept;

  [[nodiscard]] std::vector<StepIndex> last_changed() const;
  [[nodiscard]] CacheStats cache_stats() const noexcept { return cache_.stats(); }
  void set_cache_size(std::size_t shapes) noexcept { cache_.set_bound({shapes}); }

 private:
  struct Attempt;

  /// What the numbers of nodes and edges say of a shape.
  enum class Fit : unsigned char { impossible, possible, exact };

  UpdateReport update_fully(const Graph& graph, MayInstantiate may_instantiate);
  UpdateReport take_route(Attempt& attempt);
  bool prepare(Shape& shape, Attempt& attempt);
  bool apply(Shape& shape, Attempt& attempt);
  bool revive(Attempt& attempt, Fit wanted);
  [[nodiscard]] static Fit fit(const Program& program, const Graph& graph) noexcept;
  [[nodiscard]] static bool has_key_of(Shape& shape, Attempt& attempt);
  void rebuild(Attempt& attempt);
  [[nodiscard]] bool too_many_removed() const noexcept;
  [[nodiscard]] bool put_aside(Shape& shape) noexcept;
  void replace_running(std::unique_ptr<Shape> shape) noexcept;

  Backend& backend_;
  RememberedTasks* remembered_;
  std::unique_ptr<Shape> running_;
  ShapeCache<Shape> cache_;
  Route last_route_ = Route::unchanged;
  bool last_only_arguments_ = false;
  ArgumentPatch arguments_{backend_};
  Patch patch_;
};

}  // namespace cudag::detail
