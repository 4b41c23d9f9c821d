#pragma once

#include <atomic>
#include <optional>

#include "auto/loaded_object.hpp"

namespace cudag::detail {

/// Puts thunks between the program's objects and CUDA's shared libraries, and finds the objects that could
/// get around them. It holds no lock while it calls the loader, whose own lock a caller may be holding.
class ImportWatch {
 public:
  /// The reason why batching must stop, if there is one.
  using Verdict = std::optional<std::string>;

  /// Redirects the imports of the objects that are loaded now. `wrappers` is any address in the object that
  /// links cudag-auto. That object's calls of the runtime are wrapped, and its constructors have not run.
  [[nodiscard]] Verdict start(const void* wrappers);

  /// Notes that the program is about to call `dlopen`. Before its first such call only CUDA loads objects, so
  /// `is_behind` need not ask the loader.
  void note_load() noexcept { program_loads_ = true; }
  /// Whether objects have been loaded that `catch_up` must see.
  [[nodiscard]] bool is_behind() const noexcept {
    return program_loads_.load(std::memory_order_relaxed) && LoadedObject::loads() != loads_;
  }
  [[nodiscard]] Verdict catch_up();

  /// The code at `caller` is about to look up `name` with `dlsym`.
  [[nodiscard]] static Verdict note_lookup(const char* name, const void* caller);

 private:
  std::atomic<const void*> wrappers_{nullptr};
  std::atomic<unsigned long long> loads_{0};
  std::atomic<bool> program_loads_{false};
};

/// The name of the loaded object that has `address`.
[[nodiscard]] std::string object_at(const void* address);

}  // namespace cudag::detail
