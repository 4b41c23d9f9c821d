#include "kinds/comparison.hpp"

namespace cudag {

constinit const detail::KindInfo detail::empty_kind = workless_kind("empty");

EmptyNode GraphDef::join() const { return add<EmptyNode>(Op{NodeKind::empty}); }

}  // namespace cudag
