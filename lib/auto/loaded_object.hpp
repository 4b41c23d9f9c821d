#pragma once

#include <link.h>

#include <span>
#include <string>
#include <vector>

namespace cudag::detail {

/// The program, or a shared object, as the dynamic loader has mapped it.
class LoadedObject {
 public:
  /// A place where the loader keeps the address of a function of another object.
  struct Import {
    const char* name;
    const char* version;  ///< Null if any will do.
    void** slot;
    bool is_only_called;  ///< The object's code cannot have copied the address.
  };

  [[nodiscard]] static std::vector<LoadedObject> all();
  /// How many objects the process has loaded so far.
  [[nodiscard]] static unsigned long long loads() noexcept;

  /// Empty for the program.
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] std::string name() const { return path_.empty() ? "the program" : path_; }
  [[nodiscard]] bool contains(const void* address) const noexcept;
  /// Whether its constant data has this text.
  [[nodiscard]] bool mentions(std::string_view text) const noexcept;
  [[nodiscard]] std::vector<Import> imports() const;

  /// Writes to an import's slot, which may be read-only. Returns false if the system does not allow that.
  [[nodiscard]] bool redirect(void** slot, void* target) const noexcept;

 private:
  explicit LoadedObject(const dl_phdr_info& info);

  template <class T>
  [[nodiscard]] T* at(ElfW(Addr) offset) const noexcept {
    return reinterpret_cast<T*>(base_ + offset);  // NOLINT(performance-no-int-to-ptr)
  }
  [[nodiscard]] const ElfW(Phdr) * segment_of(const void* address, ElfW(Word) type) const noexcept;
  /// The value of an entry of the dynamic section, or 0.
  [[nodiscard]] ElfW(Addr) entry(ElfW(Sxword) tag) const noexcept;
  template <class T>
  [[nodiscard]] const T* table(ElfW(Sxword) tag) const noexcept;
  [[nodiscard]] const char* version_of(std::size_t symbol) const noexcept;

  std::string path_;
  ElfW(Addr) base_;
  std::vector<ElfW(Phdr)> segments_;
};

}  // namespace cudag::detail
