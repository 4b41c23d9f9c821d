#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <cudag/detail/small_vector.hpp>
#include <cudag/node_kind.hpp>
#include <memory>

namespace cudag::detail {

/// The base of everything that a node can own. The graph knows only a resource's `Sort`.
class CUDAG_API Resource {
 public:
  enum class Sort : unsigned char { other, memory, allocation, condition, param, pack, pass };

  explicit Resource(Sort sort = Sort::other) noexcept : sort_{sort} {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  [[nodiscard]] Sort sort() const noexcept { return sort_; }

  /// Whether a node would behave the same if `other`, a different object, replaced this resource.
  [[nodiscard]] virtual bool same_as(const Resource& /*other*/) const { return false; }

 private:
  Sort sort_;
};

using ResourcePtr = std::shared_ptr<const Resource>;

/// A pointer to a resource that is never destroyed. Copying it counts no references.
inline ResourcePtr immortal(const Resource& resource) noexcept { return {ResourcePtr{}, &resource}; }

enum class Access : unsigned char { none, read, concurrent, write };

/// Packs an `Access` and an alignment of up to 16 into the one byte that `Binding` has left. With bit-fields
/// instead, GCC 12 would reject a braced initializer for `Binding`.
class AlignedAccess {
 public:
  constexpr AlignedAccess() noexcept = default;
  constexpr AlignedAccess(Access access) noexcept : bits_{static_cast<std::uint8_t>(access)} {}
  constexpr AlignedAccess(Access access, unsigned alignment) noexcept
      : bits_{static_cast<std::uint8_t>(static_cast<unsigned>(access) + alignment * accesses)} {}

  constexpr operator Access() const noexcept { return static_cast<Access>(bits_ % accesses); }
  [[nodiscard]] constexpr std::uint8_t alignment() const noexcept {
    return static_cast<std::uint8_t>(bits_ / accesses);
  }

  friend bool operator==(AlignedAccess, AlignedAccess) = default;
  friend constexpr bool operator==(AlignedAccess a, Access b) noexcept { return static_cast<Access>(a) == b; }

 private:
  static constexpr unsigned accesses = 8;

  std::uint8_t bits_ = 0;
};

/// Ties a resource to a place in an operation's fields.
struct Binding {
  /// What lowering writes at `position`. The first two write nothing; the others are symbolic.
  enum class Form : unsigned char {
    owner,    ///< The bytes are already there, or there are none.
    object,   ///< As `owner`, and the source is the live C++ object behind an argument.
    pointer,  ///< The source's address plus `offset`.
    region,   ///< That pointer, then the byte count.
    value,    ///< The source's bytes.
    fed,      ///< As `value`, and the bytes locate the argument, which is read at each start.
  };
  static constexpr std::size_t whole = SIZE_MAX;
  static constexpr std::uint16_t no_argument = UINT16_MAX;

  ResourcePtr source;
  std::size_t offset = 0;  ///< For `Form::value`, 0 or what `reading` gives.
  std::size_t bytes = 0;   ///< `whole` stands for whatever size the source has at the time.
  std::uint32_t position = 0;
  std::uint16_t argument = no_argument;
  Form form = Form::owner;
  AlignedAccess access = {};

  [[nodiscard]] bool symbolic() const noexcept { return form >= Form::pointer; }

  /// The alignment in bytes that a captured kernel may assume of this pointer, or 0. Assigning `access`
  /// clears the alignment.
  [[nodiscard]] std::uint8_t alignment() const noexcept { return access.alignment(); }
  void set_alignment(std::uint8_t alignment) noexcept { access = AlignedAccess{access, alignment}; }

  friend bool operator==(const Binding&, const Binding&) = default;
};

/// What a node does. Every kind has this one form, so that copying, comparing, owning and
/// resolving are written once.
struct Op {
  static constexpr std::int16_t inherited_device = -1;

  NodeKind kind = NodeKind::empty;
  bool enabled = true;
  std::int16_t device = inherited_device;
  bool borrows = false;  ///< The op does not outlive the call that writes it, so it counts no references.
  ResourcePtr subject;   ///< The kernel, callable, event, allocation or condition.
  SmallVector<std::byte, 72> fields;  ///< The kind's struct, then any arguments. Padding is zero.
  SmallVector<Binding, 2> bindings;

  Op() noexcept {}
  explicit Op(NodeKind node_kind, std::size_t field_bytes = 0) { start(node_kind, field_bytes); }

  /// Sets the kind of a blank op, and gives it zeroed fields.
  void start(NodeKind node_kind, std::size_t field_bytes) {
    kind = node_kind;
    fields.resize(field_bytes);
  }

  [[nodiscard]] bool symbolic() const noexcept {
    for (const Binding& binding : bindings) {
      if (binding.symbolic()) return true;
    }
    return false;
  }
};

/// Fields are packed without regard to alignment, so every access is a byte copy.
template <class Value>
Value load(const std::byte* from) noexcept {
  union Storage {
    Storage() noexcept {}
    Value value;
  } storage;
  std::memcpy(static_cast<void*>(std::addressof(storage.value)), from, sizeof(Value));
  return storage.value;
}

template <class Value>
void store(std::byte* to, const Value& value) noexcept {
#if __has_builtin(__builtin_clear_padding)
  if constexpr (std::is_trivially_copyable_v<Value> && !std::is_scalar_v<Value> &&
                !std::has_unique_object_representations_v<Value>) {
    // Stray padding would make equal values compare unequal.
    Value clean = value;
    __builtin_clear_padding(std::addressof(clean));
    std::memcpy(to, std::addressof(clean), sizeof(Value));
    return;
  }
#endif
  if constexpr (!std::is_empty_v<Value>) std::memcpy(to, std::addressof(value), sizeof(Value));
}

/// An operation with its symbols resolved: what a back end runs.
struct Work {
  const Op* op;
  const std::byte* fields;
};

/// Where an argument goes, and what the callee is declared to do through it.
struct Site {
  std::uint32_t position = 0;
  std::uint16_t argument = Binding::no_argument;
  Access access = Access::write;
};

/// Says how a symbolic type, such as `Buffer` or `Param`, becomes an argument. A specialization has the type
/// `Resolved` that the callee gets, and `static void bind(Op&, Site, const Arg&)`.
template <class Arg>
struct Binder {};

}  // namespace cudag::detail
