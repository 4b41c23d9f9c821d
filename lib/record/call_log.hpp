#pragma once

#include "program/op_hash.hpp"
#include "record/call_graph.hpp"

namespace cudag::detail {

/// Everything about a sequence of calls that no patch can change. The ops enter only through the hash, so
/// equal outlines are a good guess and no proof.
struct Outline {
  std::uint64_t hash = 0;
  std::uint32_t size = 0;
  std::vector<CallEdge> edges;  ///< Sorted by `to`.

  friend bool operator==(const Outline&, const Outline&) = default;
};

/// A sequence of a recorder's calls, kept as its differences from a model, the base. A call is handed out as
/// unresolved `Work`, whose fields may differ from those of its op.
class CallLog {
 public:
  /// Empties the log, and keeps its storage. `expected` may be null.
  void restart(CallGraphPtr expected) noexcept;

  [[nodiscard]] const Outline& outline() const noexcept { return outline_; }
  [[nodiscard]] std::uint32_t size() const noexcept { return outline_.size; }
  [[nodiscard]] const CallGraphPtr& base() const noexcept { return base_; }
  [[nodiscard]] bool has_tasks() const noexcept { return task_count_ > 0; }

  /// A hash of which kernels are launched.
  [[nodiscard]] std::uint64_t subjects() const noexcept { return subjects_; }

  [[nodiscard]] bool has_host_work() const noexcept { return host_work_; }
  [[nodiscard]] bool may_have_operands() const noexcept { return operands_; }

  /// Whether the calls are kernels, fills and copies that a stream could take as they are.
  [[nodiscard]] bool can_be_batched() const noexcept { return !needs_exec_ && !host_work_; }

  /// The op that the next call is compared with, or null.
  [[nodiscard]] const Op* expected() const noexcept {
    return size() < base_size_ ? &(*base_)[size()] : nullptr;
  }

  /// Adds an op that `BufferKeepAlive::keep` has bound, and may take its bindings. Where the op does not own
  /// its subject, or a task its last binding, `owner` does.
  void add(Op& op, const ResourcePtr* owner = nullptr);

  /// Adds a kernel's call that is the expected one, `was`, with these fields.
  void add_kernel_like(const Op& was, const std::byte* fields) {
    if (std::memcmp(was.fields.data(), fields, was.fields.size()) != 0)
      changes_.add_fields(size(), was, fields);
    count_kernel({&was, fields});
  }

  /// Gives the next call these predecessors, instead of the call before it.
  void follow(std::span<const Link> preds, std::uint32_t first);

  /// Takes back the calls from `before` on.
  struct Mark {
    std::uint64_t hash = 0;
    std::uint64_t subjects = 0;
    std::uint32_t size = 0;
    std::uint32_t tasks = 0;
  };
  [[nodiscard]] Mark mark() const noexcept { return {outline_.hash, subjects_, size(), task_count_}; }
  void truncate(Mark before) noexcept;

  /// Expresses the same calls as differences from another model of as many calls.
  void rebase(CallGraphPtr model);

  /// Like `rebase`, for a model that `splice` is yet to give as many, if it differs by a few. Nothing else
  /// may be called until that has been applied.
  [[nodiscard]] std::optional<Splice> rebase_by_splice(CallGraphPtr model);

  /// Whether the base becomes these calls by `exchange`, and whether their accesses are then as before.
  [[nodiscard]] bool fits_base() const noexcept;
  [[nodiscard]] bool keeps_accesses() const;

  /// How many of the differences, which must fit the base, are another kernel. A task counts as `per_task`.
  [[nodiscard]] std::size_t other_work(std::size_t per_task) const noexcept;

  /// Swaps the differences with the base's ops, so a second call undoes the first.
  void exchange(Rebinding rebinding) noexcept;

  /// A new model of the calls, with these edges in the place of the outline's.
  [[nodiscard]] CallGraphPtr describe(std::span<const CallEdge> edges) const;

  /// Edges that order only those calls whose accesses conflict or are unknown. Calls that were given
  /// predecessors keep them.
  [[nodiscard]] std::vector<CallEdge> edges_by_data() const;

  /// Calls `visit(position, call)` in order.
  template <class F>
  void for_each(const F& visit) const {
    auto change = changes_.list.begin();
    for (std::uint32_t i = 0; i < size(); ++i) {
      const bool changed = change != changes_.list.end() && change->position == i;
      visit(i, changed ? call_of(*change++) : Work{&(*base_)[i], (*base_)[i].fields.data()});
    }
  }

 private:
  struct Change {
    enum class Form : unsigned char { arguments, fields, op };  ///< What differs from the base's op.

    [[nodiscard]] bool whole() const noexcept { return form == Form::op; }

    std::uint32_t position;
    Form form;
    std::size_t at;  ///< Among the ops or the bytes.
  };

  /// The differences from a base. Emptying them keeps their storage.
  struct Changes {
    void add_fields(std::uint32_t position, const Op& was, const std::byte* fields);
    [[nodiscard]] Op& blank_op();
    void add_op(std::uint32_t position);  ///< The one that `blank_op` gave.
    void truncate(std::uint32_t position) noexcept;

    std::vector<Change> list;
    std::vector<Op> ops;
    std::vector<std::byte> bytes;
    std::size_t op_count = 0;
    std::size_t byte_count = 0;
  };

  [[nodiscard]] Work call_of(const Change& change) const noexcept {
    if (change.whole()) return {&changes_.ops[change.at], changes_.ops[change.at].fields.data()};
    return {&(*base_)[change.position], changes_.bytes.data() + change.at};
  }
  void count_kernel(const Work& call) noexcept {
    subjects_ = mixed(subjects_, std::hash<ResourcePtr>{}(call.op->subject));
    outline_.hash = with_topology(outline_.hash, call);
    ++outline_.size;
  }
  void add_change(Op& op, const ResourcePtr* owner, const Op* was);
  void compare_anew(const Op& was, std::uint32_t position, const Work& call);
  void take_base(CallGraphPtr model) noexcept;

  CallGraphPtr base_;
  std::uint32_t base_size_ = 0;
  Outline outline_;
  Changes changes_;
  Changes anew_;  // From the next base.
  std::uint64_t subjects_ = 0;
  std::uint32_t task_count_ = 0;
  bool host_work_ = false;
  bool operands_ = false;
  bool needs_exec_ = false;
};

/// One of a log's calls as an op of its own.
Op op_of(const Work& call);

/// Makes `op` blank, and keeps its room.
inline void make_blank(Op& op) noexcept {
  op.device = Op::inherited_device;
  op.subject.reset();
  op.fields.resize(0);
  op.bindings.resize(0);
}

}  // namespace cudag::detail
