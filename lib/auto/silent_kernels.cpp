#include "auto/silent_kernels.hpp"

#include <elf.h>

#include <cudag/detail/op.hpp>
#include <mutex>
#include <unordered_map>

#include "kernels/code_image.hpp"

namespace cudag::detail {
namespace {

struct RegisteredKernels {
  static RegisteredKernels& instance() {
    static auto& kernels = *new RegisteredKernels;
    return kernels;
  }

  std::mutex mutex;
  std::unordered_map<std::string, bool> prints;
};

void note_cubin(std::span<const std::byte> cubin) {
  const auto header = load<Elf64_Ehdr>(cubin.data());
  const auto section = [&](std::size_t i) {
    return load<Elf64_Shdr>(&cubin[header.e_shoff + i * header.e_shentsize]);
  };
  const auto text_of = [&](const Elf64_Shdr& table) {
    return std::string_view{reinterpret_cast<const char*>(cubin.data() + table.sh_offset), table.sh_size};
  };
  if (header.e_shstrndx >= header.e_shnum) return;
  bool prints = false;
  for (std::size_t i = 0; i < header.e_shnum; ++i)
    prints = prints || (section(i).sh_type == SHT_STRTAB &&
                        text_of(section(i)).find("vprintf") != std::string_view::npos);

  constexpr std::string_view code = ".text.";
  RegisteredKernels& kernels = RegisteredKernels::instance();
  const std::scoped_lock lock{kernels.mutex};
  for (std::size_t i = 0; i < header.e_shnum; ++i) {
    const std::string_view name = text_of(section(header.e_shstrndx)).data() + section(i).sh_name;
    if (name.starts_with(code)) kernels.prints[std::string{name.substr(code.size())}] |= prints;
  }
}

}  // namespace

void note_registered_code(const void* wrapper) {
  // The layout is `__fatBinC_Wrapper_t` of fatbinary_section.h.
  struct Wrapper {
    int magic;
    int version;
    const std::byte* fatbin;
  };
  constexpr int wrapper_magic = 0x466243b1;
  const auto [magic, version, fatbin] = *static_cast<const Wrapper*>(wrapper);
  if (magic != wrapper_magic || fatbin == nullptr) return;
  for (const std::span<const std::byte> cubin : plain_cubins_in(fatbin)) note_cubin(cubin);
}

bool is_silent_kernel(const std::string& name) {
  RegisteredKernels& kernels = RegisteredKernels::instance();
  const std::scoped_lock lock{kernels.mutex};
  const auto found = kernels.prints.find(name);
  return found != kernels.prints.end() && !found->second;
}

}  // namespace cudag::detail
