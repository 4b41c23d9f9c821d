#pragma once

namespace cudag {

/// What two pointers of one type in a row stand for, if the second is a raw one to where two arrays touch.
enum class PointerPairs : unsigned char {
  unknown,  ///< `rebind` refuses them, unless the node also takes the length as an integer.
  arrays,   ///< Each points into an array of its own.
  ranges,   ///< They are the first element of one array and its end.
};

struct RebindOptions {
  PointerPairs pointer_pairs = PointerPairs::unknown;

  /// While the pairs are `unknown`, refuses such a pointer beside any other into the lower array, whatever
  /// their order and types. `CUDAG_CHECK=1` in the environment does the same.
  bool checked = false;
};

}  // namespace cudag
