#include "kinds/comparison.hpp"

namespace cudag {
namespace detail {
constinit const KindInfo empty_kind{.name = "empty",
                                    .toggle = Toggle::nothing,
                                    .check = always_valid,
                                    .obstacle = no_obstacle,
                                    .compare = no_fields,
                                    .hides_accesses = hides_nothing,
                                    .caption = plain_caption};

}  // namespace detail

EmptyNode GraphDef::empty() const { return add<EmptyNode>(detail::Op{NodeKind::empty}); }

}  // namespace cudag
