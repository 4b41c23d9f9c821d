#include "auto/import_watch.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <memory>
#include <mutex>

#include "auto/call_kinds.hpp"
#include "auto/thunks.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

struct Unpin {
  void operator()(void* handle) const noexcept { dlclose(handle); }
};
/// A `dlopen` handle that keeps an object loaded. The handle is null if the object was already unloaded.
using PinnedObject = std::unique_ptr<void, Unpin>;

PinnedObject pin_object(const LoadedObject& object, int flags = 0) {
  return PinnedObject{
      dlopen(object.path().empty() ? nullptr : object.path().c_str(), RTLD_LAZY | RTLD_NOLOAD | flags)};
}

void* symbol_in(void* handle, const char* name, const char* version) noexcept {
  void* found = version != nullptr ? dlvsym(handle, name, version) : dlsym(handle, name);
  static_cast<void>(dlerror());  // NOLINT(concurrency-mt-unsafe): the message is the thread's own.
  return found;
}

/// Those of CUDA's libraries that are loaded now. They stay until exit, since thunks point into them.
class CudaLibraries {
 public:
  explicit CudaLibraries(const std::vector<LoadedObject>& objects) {
    for (const LoadedObject& object : objects) {
      if (!is_cuda_library(object.path())) continue;
      if (PinnedObject handle = pin_object(object, RTLD_NODELETE))
        all_.emplace_back(&object, std::move(handle));
    }
  }

  [[nodiscard]] bool contain(const void* address) const noexcept {
    return std::ranges::any_of(all_,
                               [address](const auto& library) { return library.first->contains(address); });
  }

  [[nodiscard]] bool have_driver() const { return find("cuInit", nullptr) != nullptr; }

  /// The file of one of these libraries that `object` names in its data, as it would for `dlopen`.
  [[nodiscard]] std::optional<std::string> named_by(const LoadedObject& object) const {
    for (const auto& [library, handle] : all_) {
      std::string file = library->path().substr(library->path().rfind('/') + 1);
      if (object.mentions(file.substr(0, file.find('.')) + ".so")) return file;
    }
    return std::nullopt;
  }

  [[nodiscard]] void* find(const char* name, const char* version) const noexcept {
    for (const auto& [object, handle] : all_) {
      if (void* found = symbol_in(handle.get(), name, version); object->contains(found)) return found;
    }
    return nullptr;
  }

 private:
  std::vector<std::pair<const LoadedObject*, PinnedObject>> all_;
};

/// The function that an import means, if it is one that needs a thunk and does not have it yet.
void* unwatched_target(const LoadedObject& object, void* handle, const LoadedObject::Import& import,
                       const CudaLibraries& cuda) {
  void* target = *import.slot;
  if (is_thunk(target)) return nullptr;
  const std::string_view name = import.name;
  const bool is_loader_call = name.starts_with("dl") && kind_of_call(name) != CallKind::ordinary;
  // A slot that is bound lazily points into its own object until the first call.
  if (object.contains(target)) {
    // The slot may be a variable, which the program has set to a function of its own.
    if (!import.is_only_called) return nullptr;
    target = symbol_in(RTLD_DEFAULT, import.name, import.version);
    if (target == nullptr) target = symbol_in(handle, import.name, import.version);
    // A program that is not position independent lends its own stub as the address of a function.
    if (object.contains(target))
      return is_loader_call ? symbol_in(RTLD_NEXT, import.name, import.version)
                            : cuda.find(import.name, import.version);
  }
  // Another library may stand in front of CUDA's, as tools do.
  const bool is_cuda =
      cuda.contain(target) || (name.starts_with("cu") && cuda.find(import.name, nullptr) != nullptr);
  return is_loader_call || is_cuda ? target : nullptr;
}

ImportWatch::Verdict redirect_imports(const LoadedObject& object, const void* wrappers,
                                      const CudaLibraries& cuda) {
  const PinnedObject handle = pin_object(object);
  if (!handle) return std::nullopt;
  const std::vector<LoadedObject::Import> imports = object.imports();
  const bool has_wrappers =
      object.contains(wrappers) || std::ranges::any_of(imports, [](const auto& import) {
        return std::string_view{import.name}.starts_with("_ZN5cudag6detail14start_batching");
      });
  // The shared library of cudag reports its own calls of the driver.
  if (!has_wrappers && object.contains(reinterpret_cast<const void*>(&redirect_imports))) return std::nullopt;

  for (const LoadedObject::Import& import : imports) {
    void* target = unwatched_target(object, handle.get(), import, cuda);
    if (target == nullptr) continue;
    // An object without the wrappers may have run its constructors before its imports got thunks. They may
    // have stored the address of a CUDA function, and calls through that address would not be seen.
    const CallKind kind = kind_of_call(import.name);
    if (const auto file =
            !has_wrappers && kind == CallKind::finds_symbol ? cuda.named_by(object) : std::nullopt)
      return text(object.name(), " can load ", *file, " by itself, as a static CUDA runtime does");
    if (!has_wrappers && kind == CallKind::looks_up_function && cuda.have_driver())
      return text(object.name(), " may have called ", import.name, " before cudag-auto saw it");
    if (!has_wrappers && !import.is_only_called && cuda.contain(target) && kind != CallKind::harmless)
      return text(object.name(), " takes the address of ", import.name);

    void* thunk = thunk_for(target, import.name);
    static std::mutex protection;
    const std::scoped_lock lock{protection};
    if (thunk == nullptr || !object.redirect(import.slot, thunk))
      return text("the calls of ", import.name, " in ", object.name(), " cannot be redirected");
  }
  return std::nullopt;
}

}  // namespace

ImportWatch::Verdict ImportWatch::start(const void* wrappers) {
  wrappers_ = wrappers;
  return catch_up();
}

ImportWatch::Verdict ImportWatch::catch_up() {
  const unsigned long long loads = LoadedObject::loads();
  const std::vector<LoadedObject> objects = LoadedObject::all();
  const CudaLibraries cuda{objects};
  for (const LoadedObject& object : objects) {
    if (is_cuda_library(object.path())) continue;
    if (Verdict verdict = redirect_imports(object, wrappers_, cuda)) return verdict;
  }
  loads_ = loads;
  return std::nullopt;
}

ImportWatch::Verdict ImportWatch::note_lookup(const char* name, const void* caller) {
  const std::vector<LoadedObject> objects = LoadedObject::all();
  if (name == nullptr || CudaLibraries{objects}.find(name, nullptr) == nullptr) return std::nullopt;
  return text(object_at(caller), " looks up ", name, " with dlsym, as a static CUDA runtime or library does");
}

std::string object_at(const void* address) {
  for (const LoadedObject& object : LoadedObject::all()) {
    if (object.contains(address)) return object.name();
  }
  return "code outside any object";
}

}  // namespace cudag::detail
