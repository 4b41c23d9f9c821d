#include "kinds/comparison.hpp"

namespace cudag::detail {
namespace {

void check_fill(const Work& work) { check_region(target_of(work), "destination"); }

void compare_fill(FieldComparison& fields) {
  fields.operand("dst", target_site);
  fields.value();
}

}  // namespace

constinit const KindInfo fill_kind{.name = "fill",
                                   .toggle = Toggle::patch,
                                   .operands = 1,
                                   .check = check_fill,
                                   .obstacle = no_obstacle,
                                   .compare = compare_fill,
                                   .hides_accesses = hides_nothing,
                                   .caption = operand_caption};

}  // namespace cudag::detail
