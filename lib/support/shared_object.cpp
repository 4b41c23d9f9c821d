#include "support/shared_object.hpp"

#include <link.h>

#include <algorithm>
#include <span>

namespace cudag::detail {

SharedObject SharedObject::around(const void* address) noexcept {
  struct Search {
    std::uintptr_t address;
    SharedObject found;
  } search{reinterpret_cast<std::uintptr_t>(address), {}};
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, std::size_t /*size*/, void* state) {
        SharedObject object;
        for (const auto& segment : std::span{loaded->dlpi_phdr, loaded->dlpi_phnum}) {
          if (segment.p_type != PT_LOAD) continue;
          object.begin = std::min(object.begin, loaded->dlpi_addr + segment.p_vaddr);
          object.end = std::max(object.end, loaded->dlpi_addr + segment.p_vaddr + segment.p_memsz);
        }
        auto& [wanted, found] = *static_cast<Search*>(state);
        if (!object.contains(wanted)) return 0;
        if (*loaded->dlpi_name != '\0') found = object;
        return 1;
      },
      &search);
  return search.found;
}

}  // namespace cudag::detail
