#pragma once

#include <cudag/detail/signature.hpp>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// What a kernel's mangled name and its PTX tell of its parameters. The driver knows only their sizes.

namespace cudag::detail {

/// The parameter types in a demangled signature, as it spells them. An `extern "C"` name has none.
std::vector<std::string_view> declared_types(std::string_view signature);

/// Records in each of `parameters` the type that `signature` declares. Their category stays `untyped`.
void note_declared_types(std::string_view signature, std::span<Parameter> parameters);

/// The parameter lists of the kernels in some PTX.
class PtxEntries {
 public:
  explicit PtxEntries(std::string_view ptx);

  /// Records the numeric types that the PTX gives to those parameters of `symbol` whose types
  /// are still unknown.
  void note_types(std::string_view symbol, std::span<Parameter> parameters) const;

 private:
  std::map<std::string, std::vector<NumberType>, std::less<>> entries_;
};

}  // namespace cudag::detail
