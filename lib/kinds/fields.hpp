#pragma once

#include <cudag/capture.hpp>
#include <cudag/graph_buffer.hpp>
#include <cudag/memory_nodes.hpp>

#include "kernels/routine.hpp"

// Accessors for the fields of every node kind except kernels.

struct CUarray_st;

namespace cudag::detail {

inline Region target_of(const Work& work) noexcept { return load<Region>(work.fields); }
inline Region source_of(const Work& work) noexcept {
  return load<Region>(work.fields + source_site.position);
}

inline bool is_pitched(const Region& region) noexcept {
  return region.pitch.depth != 0 || region.pitch.row != 0;
}

/// The rows of a region. A region without a pitch is cut into the rows of `like`, or is a single row.
Pitch rows_of(const Region& region, const Region& like = {}) noexcept;

inline std::size_t volume(const Pitch& rows) noexcept { return rows.width * rows.height * rows.depth; }

/// The number of bytes from a region's first byte to just past its last.
std::size_t extent(const Pitch& rows) noexcept;

/// Gives rows without gaps as one row, and any others as they are.
inline Pitch merged(const Pitch& rows) noexcept {
  return extent(rows) == volume(rows) ? Pitch{volume(rows), 1, 1, 0, 0} : rows;
}

/// The value of a fill or a memory operation. A `wait_value` node keeps a `WaitUntil` after it.
inline std::span<const std::byte> value_of(const Work& work) noexcept {
  const std::size_t after = work.op->kind == NodeKind::wait_value ? sizeof(WaitUntil) : 0;
  return {work.fields + source_site.position, work.op->fields.size() - source_site.position - after};
}

inline WaitUntil until_of(const Work& work) noexcept {
  return load<WaitUntil>(work.fields + work.op->fields.size() - sizeof(WaitUntil));
}

inline Location destination_of(const Work& work) noexcept {
  return load<Location>(work.fields + sizeof(Region));
}

inline std::size_t allocation_bytes(const Op& op) noexcept { return load<std::size_t>(op.fields.data()); }

AllocOptions alloc_options(const Op& op);

Binding task_setting(const CaptureOptions& options);

inline const CaptureOptions& options_of(const Op& task) noexcept {
  return static_cast<const Object<CaptureOptions>*>(setting_of(task))->value;
}

/// A rectangle of a CUDA array, as one side of a captured copy. That side's `Region` has extents
/// but no address.
struct ArrayOperand final : Resource {
  ArrayOperand(CUarray_st* handle, std::size_t x_bytes, std::size_t row, std::size_t slice) noexcept
      : array{handle}, x{x_bytes}, y{row}, z{slice} {}
  [[nodiscard]] bool same_as(const Resource& other) const override {
    const auto* peer = dynamic_cast<const ArrayOperand*>(&other);
    return peer != nullptr && array == peer->array && x == peer->x && y == peer->y && z == peer->z;
  }

  CUarray_st* array;
  std::size_t x;
  std::size_t y;
  std::size_t z;
};

/// Throws `Errc::bad_argument` if a pitched `region` reaches past its bytes.
void check_region(const Region& region, const char* what);

/// Such as "copy 4 KiB".
std::string operand_caption(const Work& work);

inline Op with_subject(NodeKind kind, ResourcePtr&& subject) {
  Op op{kind};
  op.subject = std::move(subject);
  return op;
}

template <class T>
void append_field(Op& op, const T& value) {
  static_assert(std::has_unique_object_representations_v<T>);
  op.fields.resize(op.fields.size() + sizeof(T));
  store(op.fields.end() - sizeof(T), value);
}

/// Whether `work` gets a driver node. A copy or fill of zero bytes does not.
inline bool has_node(const Work& work) noexcept {
  const NodeKind kind = work.op->kind;
  return (kind != NodeKind::copy && kind != NodeKind::fill) || volume(rows_of(target_of(work))) > 0;
}

/// As `has_node`, but also false for a kernel with no threads, whose driver node is disabled.
inline bool has_work(const Work& work) noexcept {
  return work.op->kind == NodeKind::kernel ? !has_no_threads(work) : has_node(work);
}

}  // namespace cudag::detail
