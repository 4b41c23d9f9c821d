#pragma once

#include <cudag/stream.hpp>
#include <cudag/update.hpp>

#include "driver/launch_record.hpp"
#include "program/program.hpp"
#include "support/fail.hpp"
#include "support/retired.hpp"

namespace cudag::detail {

/// Thrown when a change cannot take the update route that is being tried. A `Refusal` never reaches the user.
struct Refusal {
  std::string reason;
};

/// How much of an exec node a change touches.
enum class Extent : unsigned char { arguments, arguments_and_grid, everything };

/// A program that a back end has lowered. Members throw `Refusal` for a change that cannot be made in place,
/// and `Error` for a change that no route could make. The caller adds the node's name to either.
class Instance : boost::noncopyable {
 public:
  virtual ~Instance() = default;

  virtual void set(ExecNodeIndex index, const Work& work, Extent extent) = 0;
  virtual void enable(ExecNodeIndex index, const Work& work) = 0;
  virtual void disable(ExecNodeIndex index) = 0;

  /// Tells the instance that a node's work is unchanged, but is now held by other objects.
  virtual void refresh(ExecNodeIndex index, const Work& work) = 0;

  /// Whether `broadcast` reaches an exec node that takes a `Param` as a whole argument.
  [[nodiscard]] virtual bool broadcasts_to(ExecNodeIndex /*index*/) const noexcept { return false; }

  /// Makes the direct users of `param` take the program's value for it, in constant time.
  virtual void broadcast(const Resource& /*param*/) {}

  /// Called before the program releases its resources and goes into a cache.
  virtual void suspend() {}

  /// The members below expose the driver's objects. A back end without a driver has none.
  virtual void append_native_nodes(ExecNodeIndex /*index*/, std::vector<cudaGraphNode_t>& /*out*/) const {}
  [[nodiscard]] virtual ExecNodeIndex exec_node_of(cudaGraphNode_t /*node*/) const { return none; }
  [[nodiscard]] virtual cudaGraphExec_t native_exec() const noexcept { return nullptr; }
  [[nodiscard]] virtual cudaGraph_t native_graph() const noexcept { return nullptr; }

  /// For each driver node, scope by scope, the exec node whose work it does on the device, or `none`.
  [[nodiscard]] virtual std::vector<ExecNodeIndex> exec_nodes_as_added() const { return {}; }
};

/// The calls that will be made while a back end is entered. Setting arguments needs less preparation.
enum class Calls : unsigned char { set_arguments, any };

/// Instantiates and launches the programs of one exec, on one device or on the host.
class Backend : boost::noncopyable {
 public:
  virtual ~Backend() = default;

  /// All other members, and those of instances, are called between `enter` and `leave`.
  virtual void enter(Calls /*which*/) {}
  virtual void leave() noexcept {}

  /// Throws if this back end cannot run `op` with the current values of its `Param`s.
  virtual void check(const Op& /*op*/, int /*device*/) const {}

  /// Captures the work of a task, with `Param`s as they are now.
  virtual GraphPtr capture(const Op& task, int device) = 0;

  /// Lowers `program`, which outlives the result, and gives its symbols their values.
  virtual std::unique_ptr<Instance> instantiate(Program& program) = 0;

  /// `instance` is null for an exec that is empty.
  virtual void launch(Instance* instance, const Stream& stream) = 0;
  virtual void upload(Instance* instance, const Stream& stream) = 0;

  /// Launches the instances as one launch, each starting when the previous one has ended. No instance may
  /// leave memory allocated.
  virtual void launch_in_sequence(std::span<Instance* const> instances, const Stream& stream) {
    for (Instance* instance : instances) launch(instance, stream);
  }

  /// Throws any error that every launch in `stream` would throw.
  virtual void check_launch(const Stream& /*stream*/) {}

  /// Both serve a caller with one stream, on a device. `queue` queues work with no graph, and `mark` makes
  /// all that the stream has so far count as the last launch.
  virtual void queue(const Work& /*work*/, const Stream& /*stream*/) {
    fail(Errc::unsupported, "only a device runs work without a graph");
  }
  virtual void mark(const Stream& /*stream*/) {}

  /// Destroys `garbage` on another thread, once the launches so far have ended.
  virtual void retire(std::unique_ptr<Retired> garbage) noexcept = 0;

  /// Describes the last launch, which must have gone to `stream`. The fence is null before the first launch.
  [[nodiscard]] virtual LastLaunch last_launch(const Stream& stream) const noexcept = 0;

  /// Whether the launches so far have ended.
  [[nodiscard]] virtual bool idle() const noexcept = 0;

  /// The allocation in `slot`, if the last launch was of `instance` and left it alive.
  [[nodiscard]] virtual Slice borrow(const Instance& instance, std::uint32_t slot) const = 0;

  /// Waits until the fence of the last launch has passed.
  virtual void wait() const = 0;

  /// Waits until the work of the last launch is done and visible to the host, which may be sooner than `wait`
  /// returns. A back end may prepare later launches to be waited for in this way.
  virtual void wait_for_results() { wait(); }

  /// Rethrows what a host node threw in the stream of the last launch, unless that has been done.
  virtual void rethrow_host_error() = 0;

  /// Frees what `borrow` gave.
  virtual void release(std::uint32_t slot) = 0;

  /// Counts the calls that `UpdateReport::driver_calls` reports.
  std::size_t calls = 0;

 private:
  friend class Entered;
  bool entered_ = false;
};

/// Holds a back end between `enter` and `leave`.
class Entered : boost::noncopyable {
 public:
  explicit Entered(Backend& backend, Calls which = Calls::any) : backend_{backend} {
    if (backend.entered_) fail(Errc::unsupported, "a task or a pack cannot use the exec that is calling it");
    backend.enter(which);
    backend.entered_ = true;
  }
  ~Entered() {
    backend_.entered_ = false;
    backend_.leave();
  }

 private:
  Backend& backend_;
};

}  // namespace cudag::detail
