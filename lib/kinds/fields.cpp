#include "kinds/fields.hpp"

#include <algorithm>

#include "graph/symbols.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

std::string spelled(Dim size) { return text("(", size.x, ", ", size.y, ", ", size.z, ")"); }

void check_kernel(const Work& work) {
  const LaunchConfig config = config_of(work);
  for (const auto& [what, size] :
       {std::pair{"grid", config.grid}, {"block", config.block}, {"cluster", config.cluster}}) {
    if (size.x == 0 || size.y == 0 || size.z == 0) {
      fail(Errc::bad_argument, "the ", what, " is ", spelled(size),
           ", and no size may be zero: to launch nothing, disable the node");
    }
  }
  const auto [grid, cluster] = std::pair{config.grid, config.cluster};
  if (grid.x % cluster.x != 0 || grid.y % cluster.y != 0 || grid.z % cluster.z != 0) {
    fail(Errc::bad_argument, "the grid ", spelled(grid), " is not a multiple of the cluster ",
         spelled(cluster));
  }
  if (as<KernelRoutine>(work.op->subject).is_for_each() &&
      (grid.volume() != grid.x || config.block.volume() != config.block.x)) {
    fail(Errc::bad_argument, "a for_each node takes a one-dimensional grid and block, but they are ",
         spelled(grid), " and ", spelled(config.block));
  }
}

void check_region(const Region& region, const char* what) {
  if (extent(rows_of(region)) > region.bytes) {
    fail(Errc::bad_argument, "the pitched ", what, " spans ", extent(rows_of(region)), " bytes, but only ",
         region.bytes, " were given");
  }
}

bool is_graph_buffer(const Op& op, Site site) {
  return std::ranges::any_of(op.bindings, [&](const Binding& binding) {
    return binding.argument == site.argument && binding.source->sort() == Resource::Sort::allocation;
  });
}

void check_copy(const Work& work) {
  const Region dst = target_of(work);
  const Region src = source_of(work);
  check_region(dst, "destination");
  check_region(src, "source");
  const Pitch to = rows_of(dst);
  const Pitch from = rows_of(src);
  if (volume(to) != volume(from)) {
    fail(Errc::bad_argument, "the destination is ", volume(to), " bytes, but the source is ", volume(from),
         ": slice the larger one, or set both at once");
  }
  if (is_pitched(dst) && is_pitched(src) && volume(to) > 0 &&
      (to.width != from.width || to.height != from.height)) {
    fail(Errc::bad_argument, "the destination has ", to.height, " rows of ", to.width,
         " bytes, but the source has ", from.height, " of ", from.width);
  }
  // A graph buffer has no address yet.
  if (is_pitched(dst) || is_pitched(src) || is_graph_buffer(*work.op, target_site) ||
      is_graph_buffer(*work.op, source_site)) {
    return;
  }
  const auto [low, high] = std::minmax(dst.data, src.data, std::less{});
  if (low != high && std::less{}(high, low + dst.bytes)) {
    fail(Errc::bad_argument, "the source and the destination overlap: copy through a third buffer");
  }
}

void check_word(const Work& work) {
  const Region word = target_of(work);
  if (word.bytes != value_of(work).size() || is_pitched(word)) {
    fail(Errc::bad_argument, "the operand must be one word of ", value_of(work).size(), " bytes, but is ",
         word.bytes, " bytes: slice it");
  }
}

}  // namespace

Pitch make_pitch(const PitchedShape& shape, std::size_t element_bytes) {
  const std::size_t row = shape.row_pitch == 0 ? std::max<std::size_t>(shape.width, 1) : shape.row_pitch;
  if (row < shape.width) {
    fail(Errc::bad_argument, "a row pitch of ", row, " is less than the width of ", shape.width);
  }
  const std::size_t rows = byte_count(row, shape.height);
  const std::size_t slice = shape.slice_pitch == 0 ? rows : shape.slice_pitch;
  if (slice < rows || slice % row != 0) {
    fail(Errc::bad_argument, "a slice pitch of ", slice, " must be a whole number of rows of ", row,
         ", and at least ", shape.height, " of them");
  }
  byte_count(byte_count(slice, shape.depth), element_bytes);
  return {shape.width * element_bytes, shape.height, shape.depth, byte_count(row, element_bytes),
          slice * element_bytes};
}

Pitch rows_of(const Region& region, const Region& like) noexcept {
  if (is_pitched(region)) return region.pitch;
  if (!is_pitched(like)) return {region.bytes, 1, 1, region.bytes, region.bytes};
  const Pitch& rows = like.pitch;
  return {rows.width, rows.height, rows.depth, rows.width, rows.width * rows.height};
}

std::size_t extent(const Pitch& rows) noexcept {
  return volume(rows) == 0 ? 0 : (rows.depth - 1) * rows.slice + (rows.height - 1) * rows.row + rows.width;
}

void check_fields(const Work& work) {
  switch (work.op->kind) {
    case NodeKind::kernel:
      return check_kernel(work);
    case NodeKind::copy:
      return check_copy(work);
    case NodeKind::fill:
      return check_region(target_of(work), "destination");
    case NodeKind::write_value:
    case NodeKind::wait_value:
      return check_word(work);
    default:
      return;
  }
}

}  // namespace cudag::detail
