#include "auto/loaded_object.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstring>

namespace cudag::detail {
namespace {

template <class T>
const T* bytes_after(const void* record, std::size_t bytes) noexcept {
  return reinterpret_cast<const T*>(static_cast<const std::byte*>(record) + bytes);
}

}  // namespace

LoadedObject::LoadedObject(const dl_phdr_info& info)
    : path_{info.dlpi_name},
      base_{info.dlpi_addr},
      segments_{info.dlpi_phdr, info.dlpi_phdr + info.dlpi_phnum} {}

std::vector<LoadedObject> LoadedObject::all() {
  std::vector<LoadedObject> objects;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* list) {
        static_cast<std::vector<LoadedObject>*>(list)->push_back(LoadedObject{*info});
        return 0;
      },
      &objects);
  return objects;
}

unsigned long long LoadedObject::loads() noexcept {
  unsigned long long count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        *static_cast<unsigned long long*>(out) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

const ElfW(Phdr) * LoadedObject::segment_of(const void* address, ElfW(Word) type) const noexcept {
  const ElfW(Addr) offset = reinterpret_cast<ElfW(Addr)>(address) - base_;
  const auto found = std::ranges::find_if(segments_, [&](const ElfW(Phdr) & segment) {
    return segment.p_type == type && offset - segment.p_vaddr < segment.p_memsz;
  });
  return found == segments_.end() ? nullptr : &*found;
}

bool LoadedObject::contains(const void* address) const noexcept {
  return segment_of(address, PT_LOAD) != nullptr;
}

[[gnu::no_sanitize_address]] bool LoadedObject::mentions(std::string_view text) const noexcept {
  // The loader's own table has the names of the libraries that the object is linked with.
  const char* names = table<char>(DT_STRTAB);
  const char* names_end = names + entry(DT_STRSZ);
  const auto has_text = [text](const char* first, const char* last) {
    return first < last &&
           memmem(first, static_cast<std::size_t>(last - first), text.data(), text.size()) != nullptr;
  };
  return std::ranges::any_of(segments_, [&](const ElfW(Phdr) & segment) {
    if (segment.p_type != PT_LOAD || (segment.p_flags & (PF_R | PF_W)) != PF_R) return false;
    const char* first = at<char>(segment.p_vaddr);
    const char* last = first + segment.p_filesz;
    return has_text(first, std::min(last, names)) || has_text(std::max(first, names_end), last);
  });
}

ElfW(Addr) LoadedObject::entry(ElfW(Sxword) tag) const noexcept {
  const auto dynamic = std::ranges::find(segments_, ElfW(Word){PT_DYNAMIC}, &ElfW(Phdr)::p_type);
  if (dynamic == segments_.end()) return 0;
  for (const auto* entry = at<ElfW(Dyn)>(dynamic->p_vaddr); entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

template <class T>
const T* LoadedObject::table(ElfW(Sxword) tag) const noexcept {
  // The loader turns some of these offsets into addresses, and leaves others.
  const ElfW(Addr) value = entry(tag);
  return value == 0 ? nullptr : at<T>(contains(at<T>(value)) ? value : value - base_);
}

const char* LoadedObject::version_of(std::size_t symbol) const noexcept {
  const auto* versions = table<ElfW(Versym)>(DT_VERSYM);
  const auto* library = table<ElfW(Verneed)>(DT_VERNEED);
  for (auto libraries = versions != nullptr ? entry(DT_VERNEEDNUM) : 0; libraries > 0; --libraries) {
    const auto* version = bytes_after<ElfW(Vernaux)>(library, library->vn_aux);
    for (unsigned left = library->vn_cnt; left > 0; --left) {
      if (version->vna_other == versions[symbol]) return table<char>(DT_STRTAB) + version->vna_name;
      version = bytes_after<ElfW(Vernaux)>(version, version->vna_next);
    }
    library = bytes_after<ElfW(Verneed)>(library, library->vn_next);
  }
  return nullptr;
}

std::vector<LoadedObject::Import> LoadedObject::imports() const {
  const auto* symbols = table<ElfW(Sym)>(DT_SYMTAB);
  const char* names = table<char>(DT_STRTAB);
  std::vector<Import> found;
  for (const auto& [list, size] : {std::pair{DT_JMPREL, DT_PLTRELSZ}, std::pair{DT_RELA, DT_RELASZ}}) {
    for (const ElfW(Rela) & relocation :
         std::span{table<ElfW(Rela)>(list), entry(size) / sizeof(ElfW(Rela))}) {
      const auto type = ELF64_R_TYPE(relocation.r_info);
      const std::size_t index = ELF64_R_SYM(relocation.r_info);
      if (type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT && type != R_X86_64_64) continue;
      const ElfW(Sym)& symbol = symbols[index];
      if (index == 0 || symbol.st_shndx != SHN_UNDEF || ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT) continue;
      found.push_back({names + symbol.st_name, version_of(index), at<void*>(relocation.r_offset),
                       type == R_X86_64_JUMP_SLOT});
    }
  }
  return found;
}

bool LoadedObject::redirect(void** slot, void* target) const noexcept {
  const ElfW(Phdr)* segment = segment_of(slot, PT_LOAD);
  if (segment == nullptr || (segment->p_flags & PF_W) == 0) return false;
  const auto page_bytes = static_cast<ElfW(Addr)>(getpagesize());
  const ElfW(Addr) page = reinterpret_cast<ElfW(Addr)>(slot) / page_bytes * page_bytes - base_;
  // The loader makes the RELRO segment read-only, except for a last page that the segment does not fill.
  const ElfW(Phdr)* sealed = segment_of(slot, PT_GNU_RELRO);
  const bool is_read_only = sealed != nullptr && page + page_bytes <= sealed->p_vaddr + sealed->p_memsz;
  if (is_read_only && mprotect(at<void>(page), page_bytes, PROT_READ | PROT_WRITE) != 0) return false;
  std::memcpy(static_cast<void*>(slot), static_cast<const void*>(&target), sizeof target);
  return !is_read_only || mprotect(at<void>(page), page_bytes, PROT_READ) == 0;
}

}  // namespace cudag::detail
