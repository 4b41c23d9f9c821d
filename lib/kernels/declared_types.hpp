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

/// Notes in each of `parameters` what `signature` declares it to be. They stay `untyped`.
void note_declared_types(std::string_view signature, std::span<Parameter> parameters);

/// The parameter lists of the kernels in some PTX.
class PtxEntries {
 public:
  explicit PtxEntries(std::string_view ptx);

  /// Notes the numbers among the parameters of `symbol` of which its C++ name has told nothing.
  void note_types(std::string_view symbol, std::span<Parameter> parameters) const;

 private:
  std::map<std::string, std::vector<NumberType>, std::less<>> entries_;
};

}  // namespace cudag::detail
