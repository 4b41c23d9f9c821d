#include "graph/resolve_in_line.hpp"

namespace cudag::detail {

[[gnu::hot]] void resolve_fields(const Op& op, const Environment& environment, Bytes& out) {
  resolve_in_line(op, environment, out);
}

}  // namespace cudag::detail
