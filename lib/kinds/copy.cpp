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
  if (is_pitched(dst) || is_pitched(src) ||
      graph_buffer_at(*work.op, target_site) != graph_buffer_at(*work.op, source_site))
    return;
  const auto [low, high] =
      std::minmax({reinterpret_cast<std::uintptr_t>(dst.data), reinterpret_cast<std::uintptr_t>(src.data)});
  if (low != high && high - low < dst.bytes) {
    fail(Errc::bad_argument, "the source and the destination overlap: copy through a third buffer");
  }
}

void compare_copy(FieldComparison& fields) {
  fields.operand("dst", target_site);
  fields.operand("src", source_site);
}

bool takes_array(const Op& op) {
  return std::ranges::count(op.bindings, Binding::Form::object, &Binding::form) > 0;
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
