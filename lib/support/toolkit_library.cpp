#include "support/toolkit_library.hpp"

#include <cstdlib>

#include "support/fail.hpp"

namespace cudag::detail {

LoadedLibrary load_library(const std::string& path) {
  if (void* handle = dlopen(path.c_str(), RTLD_NOW)) return {handle, {}};
  return {nullptr, dlerror()};  // NOLINT(concurrency-mt-unsafe): its text is kept for each thread.
}

std::vector<std::string> toolkit_roots() {
  std::vector<std::string> roots;
  for (const char* variable : {"CUDA_PATH", "CUDA_HOME"}) {
    const char* root = secure_getenv(variable);
    if (root != nullptr && *root != '\0') roots.emplace_back(root);
  }
  roots.emplace_back("/usr/local/cuda");
  return roots;
}

LoadedLibrary load_toolkit_library(const std::string& name) {
  LoadedLibrary by_name = load_library(name);
  if (by_name.handle != nullptr) return by_name;
  for (const std::string& root : toolkit_roots()) {
    for (const char* folder : {"/lib64/", "/lib/", "/extras/CUPTI/lib64/"}) {
      LoadedLibrary by_path = load_library(text(root, folder, name));
      if (by_path.handle != nullptr) return by_path;
    }
  }
  return by_name;
}

}  // namespace cudag::detail
