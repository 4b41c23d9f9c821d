#include "graph/views.hpp"
#include "kinds/comparison.hpp"

namespace cudag::detail {
namespace {

/// The graph buffer that an operand lies in, or null.
const Resource* graph_buffer_at(const Op& op, Site site) {
  for (const Binding& binding : op.bindings) {
    const Resource* source = base_of(binding).source.get();
    if (binding.argument == site.argument && source->sort() == Resource::Sort::allocation) return source;
  }
  return nullptr;
}

bool takes_array(const Op& op) {
  return std::ranges::count(op.bindings, Binding::Form::object, &Binding::form) > 0;
}

/// Whether two blocks share a byte, where `high` begins `distance` bytes after `low`.
bool share_bytes(const Pitch& low, const Pitch& high, std::size_t distance) {
  if (distance >= extent(low)) return false;
  // Two columns or faces of one array, as in a halo exchange, need no walk over their rows.
  if (low == high) {
    const auto apart = [&](std::size_t period, std::size_t used) {
      return period > 0 && distance % period >= used && distance % period + used <= period;
    };
    if ((low.row > 0 && low.slice % low.row == 0 && apart(low.row, low.width)) ||
        apart(low.slice, (low.height - 1) * low.row + low.width))
      return false;
  }
  const auto start_of = [](const Pitch& rows, std::size_t row) {
    return row / rows.height * rows.slice + row % rows.height * rows.row;
  };
  for (std::size_t i = 0, j = 0; i < low.height * low.depth && j < high.height * high.depth;) {
    const std::size_t in_low = start_of(low, i);
    const std::size_t in_high = distance + start_of(high, j);
    if (in_low < in_high + high.width && in_high < in_low + low.width) return true;
    ++(in_low < in_high ? i : j);
  }
  return false;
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
  // A graph buffer has no address yet, so only places within one can be compared.
  if (graph_buffer_at(*work.op, target_site) != graph_buffer_at(*work.op, source_site)) return;
  const auto target = reinterpret_cast<std::uintptr_t>(dst.data);
  const auto source = reinterpret_cast<std::uintptr_t>(src.data);
  // Bytes that are copied onto themselves stay as they are. A CUDA array has no addresses.
  if ((target < source ? share_bytes(to, from, source - target) : share_bytes(from, to, target - source)) &&
      (target != source || merged(to) != merged(from)) && !takes_array(*work.op))
    fail(Errc::bad_argument, "the source and the destination overlap: copy through a third buffer");
}

void compare_copy(FieldComparison& fields) {
  fields.operand("dst", target_site);
  fields.operand("src", source_site);
}

}  // namespace

constinit const KindInfo copy_kind{.name = "copy",
                                   .toggle = Toggle::patch,
                                   .operands = 2,
                                   .check = check_copy,
                                   .obstacle = no_obstacle,
                                   .compare = compare_copy,
                                   .hides_accesses = takes_array,
                                   .caption = operand_caption};

}  // namespace cudag::detail
