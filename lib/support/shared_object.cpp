#include "support/shared_object.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <fstream>
#include <span>
#include <vector>

namespace cudag::detail {
namespace {

struct FileSymbol {
  std::string name;
  std::size_t offset = 0;
};

/// `count` objects at `offset`, or none if the file does not have them.
template <class T>
std::vector<T> read_array(std::ifstream& file, std::uint64_t offset, std::uint64_t count) {
  const std::streamoff end = file.seekg(0, std::ios::end).tellg();
  const auto size = static_cast<std::uint64_t>(std::max<std::streamoff>(end, 0));
  if (offset > size || count > (size - offset) / sizeof(T)) return {};
  std::vector<T> objects(count);
  file.seekg(static_cast<std::streamoff>(offset))
      .read(reinterpret_cast<char*>(objects.data()), static_cast<std::streamsize>(count * sizeof(T)));
  return objects;
}

/// The symbol of `type` that covers `address`, in the file of `object`. The program itself has no path.
FileSymbol search_file(const link_map& object, const void* address, unsigned type) {
  const std::uint64_t value = reinterpret_cast<std::uintptr_t>(address) - object.l_addr;
  std::ifstream file{object.l_name[0] == '\0' ? "/proc/self/exe" : object.l_name, std::ios::binary};
  const auto header = read_array<Elf64_Ehdr>(file, 0, 1);
  if (header.empty()) return {};
  const auto sections = read_array<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return {};
  for (const Elf64_Sym& symbol :
       read_array<Elf64_Sym>(file, table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (value - symbol.st_value >= symbol.st_size || ELF64_ST_TYPE(symbol.st_info) != type) continue;
    FileSymbol found{{}, value - symbol.st_value};
    std::getline(file.seekg(static_cast<std::streamoff>(sections[table->sh_link].sh_offset + symbol.st_name)),
                 found.name, '\0');
    return found;
  }
  return {};
}

FileSymbol find_symbol(const void* address, unsigned type) {
  Dl_info found{};
  link_map* object = nullptr;
  if (dladdr1(address, &found, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) return {};
  // The loader knows only exported names, and the file has the others.
  if (found.dli_saddr == address && found.dli_sname != nullptr) return {found.dli_sname, 0};
  return search_file(*object, address, type);
}

}  // namespace

std::string function_symbol(const void* address) { return find_symbol(address, STT_FUNC).name; }

std::optional<std::size_t> offset_in_variable(const void* address) {
  const FileSymbol symbol = find_symbol(address, STT_OBJECT);
  return symbol.name.empty() ? std::nullopt : std::optional{symbol.offset};
}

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
