#include "support/toolkit_library.hpp"

#include <dlfcn.h>

#include <array>
#include <cstdlib>

#include "support/fail.hpp"

namespace cudag::detail {

LoadedLibrary load_library(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW)) return {handle, {}};
  return {nullptr, dlerror()};  // NOLINT(concurrency-mt-unsafe): its text is kept for each thread.
}

LoadedLibrary load_toolkit_library(const std::string& name) {
  LoadedLibrary by_name = load_library(name);
  if (by_name.handle != nullptr) return by_name;
  const std::array<const char*, 3> roots{secure_getenv("CUDA_PATH"), secure_getenv("CUDA_HOME"),
                                         "/usr/local/cuda"};
  for (const char* root : roots) {
    if (root == nullptr || *root == '\0') continue;
    for (const char* folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"}) {
      LoadedLibrary by_path = load_library(text(root, folder, name));
      if (by_path.handle != nullptr) return by_path;
    }
  }
  return by_name;
}

}  // namespace cudag::detail
