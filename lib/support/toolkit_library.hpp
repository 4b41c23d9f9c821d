#pragma once

#include <string>

namespace cudag::detail {

/// A shared library that stays loaded, or the loader's reason why there is none.
struct LoadedLibrary {
  void* handle = nullptr;
  std::string problem;
};

LoadedLibrary load_library(const std::string& path);

/// Loads a library of the CUDA Toolkit by its file name. Not every installer tells the loader where
/// the toolkit is, so `CUDA_PATH`, `CUDA_HOME` and /usr/local/cuda are tried after the loader's path.
LoadedLibrary load_toolkit_library(const std::string& name);

}  // namespace cudag::detail
