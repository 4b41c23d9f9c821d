#pragma once

#include <cstddef>
#include <cudag/detail/api.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace cudag {

struct CompileOptions {
  struct Header {
    std::string name;
    std::string text;
  };

  /// What messages call the source.
  std::string name = "source.cu";
  /// Such as "sm_90a" for a cubin, or "compute_75" for PTX. Empty means a cubin for the current device,
  /// or PTX if that is newer than NVRTC.
  std::string architecture = {};
  /// The instances of kernel templates to compile, such as "scale<float>".
  std::vector<std::string> instances = {};
  /// What `#include` finds without a file. It finds the toolkit's headers too.
  std::vector<Header> headers = {};
  /// NVRTC's own options, such as "-DN=4" or "-I/some/folder". The language is C++20 unless one says.
  std::vector<std::string> flags = {};
};

struct CompiledCode {
  struct Instance {
    std::string name;  ///< As `CompileOptions::instances` spelled it.
    std::string symbol;
  };

  std::vector<std::byte> image;  ///< A cubin or PTX, as a file would hold it.
  std::string log;               ///< The compiler's warnings.
  std::vector<Instance> instances;
  std::string ptx =
      {};  ///< What a cubin was made from. It gives the parameter types of `extern "C"` kernels.
};

/// Compiles CUDA C++ with NVRTC, which the first call loads. With an architecture it needs no GPU.
/// Throws `Errc::bad_argument` with the compiler's log, or `Errc::unsupported` without NVRTC.
[[nodiscard]] CUDAG_API CompiledCode compile(std::string_view source, const CompileOptions& options = {});

}  // namespace cudag
