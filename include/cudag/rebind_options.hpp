#pragma once

namespace cudag {

/// What a raw pointer stands for if it points where two arrays touch: the end of one, or the start of the
/// next.
enum class PointerPairs : unsigned char {
  unknown,  ///< `rebind` refuses such a pointer.
  arrays,   ///< Each is the start of an array.
  ranges,   ///< One is an end if its node takes the start of that range too, and otherwise a start.
};

struct RebindOptions {
  PointerPairs pointer_pairs = PointerPairs::unknown;
};

}  // namespace cudag
