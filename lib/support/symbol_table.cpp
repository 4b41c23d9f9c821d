#include "support/symbol_table.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <vector>

namespace cudag::detail {
namespace {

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

std::string search_file(const char* path, std::uint64_t value) {
  std::ifstream file{path, std::ios::binary};
  const auto header = read_array<Elf64_Ehdr>(file, 0, 1);
  if (header.empty()) return {};
  const auto sections = read_array<Elf64_Shdr>(file, header[0].e_shoff, header[0].e_shnum);
  const auto table = std::ranges::find(sections, Elf64_Word{SHT_SYMTAB}, &Elf64_Shdr::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return {};
  std::string name;
  for (const Elf64_Sym& symbol :
       read_array<Elf64_Sym>(file, table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
    if (symbol.st_value != value || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
    std::getline(file.seekg(static_cast<std::streamoff>(sections[table->sh_link].sh_offset + symbol.st_name)),
                 name, '\0');
    break;
  }
  return name;
}

}  // namespace

std::string function_symbol(const void* address) {
  Dl_info found{};
  link_map* object = nullptr;
  if (dladdr1(address, &found, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) == 0) return {};
  if (found.dli_saddr == address && found.dli_sname != nullptr) return found.dli_sname;
  // The loader knows only exported names. The file has the others, and the program itself has no path.
  return search_file(object->l_name[0] == '\0' ? "/proc/self/exe" : object->l_name,
                     reinterpret_cast<std::uintptr_t>(address) - object->l_addr);
}

}  // namespace cudag::detail
