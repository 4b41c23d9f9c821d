#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

namespace cudag::detail {

/// A shared library that stays loaded, or the loader's reason why there is none.
struct LoadedLibrary {
  /// A symbol's address, which converts to any function pointer. The pointer is null if the
  /// symbol is missing.
  struct Symbol {
    template <class F>
    operator F*() const noexcept {
      return reinterpret_cast<F*>(address);
    }
    void* address;
  };
  [[nodiscard]] Symbol find(const char* name) const noexcept { return {dlsym(handle, name)}; }

  void* handle = nullptr;
  std::string problem;
};

LoadedLibrary load_library(const std::string& path);

/// Where a toolkit may be: `CUDA_PATH`, `CUDA_HOME` and /usr/local/cuda.
std::vector<std::string> toolkit_roots();

/// Loads a library of the CUDA Toolkit by its file name. Not every installer tells the loader where
/// the toolkit is, so `toolkit_roots` are tried after the loader's path.
LoadedLibrary load_toolkit_library(const std::string& name);

}  // namespace cudag::detail
