#pragma once

#include <cudag/detail/op.hpp>
#include <cudag/location.hpp>
#include <cudag/stream.hpp>
#include <span>

namespace cudag::detail {

/// One allocation. Subclasses free it.
class CUDAG_API Memory : public Resource, public std::enable_shared_from_this<Memory> {
 public:
  enum class Type : unsigned char { device, pinned, pageable, managed };

  Memory(Location where, Type memory_type) noexcept
      : Resource{Sort::memory}, location{where}, type{memory_type} {}

  Location location;
  Type type;
  bool named = false;     ///< A `__device__` variable, which kernels can access without an argument.
  bool unowned = false;   ///< Borrowed without an owner, so nothing keeps the memory from being freed.
  bool borrowed = false;  ///< cudag did not allocate the memory.
  std::byte* data = nullptr;
  std::size_t bytes = 0;

  /// Whether the memory is freed by a stream-ordered free in `stream`.
  [[nodiscard]] virtual bool is_ordered_in(cudaStream_t /*stream*/) const noexcept { return false; }
  /// Waits until a stream-ordered allocation has taken effect.
  virtual void wait_until_allocated() const {}
};

/// A byte range of an allocation, with shared ownership of the allocation.
struct Slice {
  std::shared_ptr<const Memory> memory;
  std::byte* data = nullptr;
  std::size_t bytes = 0;

  [[nodiscard]] std::size_t offset() const noexcept {
    return memory ? static_cast<std::size_t>(data - memory->data) : 0;
  }
  friend bool operator==(const Slice&, const Slice&) = default;
};

CUDAG_API Slice allocate(Location location, std::size_t bytes);
CUDAG_API Slice allocate(const Stream& stream, std::size_t bytes);

CUDAG_API Slice allocate_copy(Location location, std::span<const std::byte> from);
CUDAG_API Slice borrow_memory(std::byte* data, std::size_t bytes, std::shared_ptr<const void> owner);

/// Both copies are synchronous. Each waits for the work in `stream`, or if `stream` is null, for the launches
/// that use the slice.
CUDAG_API void copy_in(const Slice& to, std::span<const std::byte> from, const Stream* stream);
CUDAG_API void copy_out(std::span<std::byte> to, const Slice& from, const Stream* stream);

inline void bind_slice(Op& op, Site site, const Slice& slice) {
  store(op.fields.data() + site.position, slice.data);
  if (!slice.memory) return;
  op.bindings.push_back({op.borrows ? immortal(*slice.memory) : ResourcePtr{slice.memory}, slice.offset(),
                         slice.bytes, site.position, site.argument, Binding::Form::owner, site.access});
}

}  // namespace cudag::detail
