#include "kernels/code_image.hpp"

#include <elf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <cudag/detail/op.hpp>
#include <memory>
#include <system_error>

#include "support/fail.hpp"

namespace cudag::detail {
namespace {

using Image = std::span<const std::byte>;

constexpr std::string_view fatbin_magic = "\x50\xed\x55\xba";

void require(Image image, const char* format, std::uint64_t offset, std::uint64_t bytes) {
  if (offset <= image.size() && bytes <= image.size() - offset) return;
  fail(Errc::bad_argument, "the ", format, " is cut short: it has ", image.size(), " bytes, and refers to ",
       bytes, " at offset ", offset);
}

template <class T>
T read_at(Image image, const char* format, std::uint64_t offset) {
  require(image, format, offset, sizeof(T));
  return load<T>(image.data() + offset);
}

void check_cubin(Image image) {
  const auto header = read_at<Elf64_Ehdr>(image, "cubin", 0);
  if (header.e_machine != EM_CUDA || header.e_ident[EI_CLASS] != ELFCLASS64) {
    fail(Errc::bad_argument, "the code is an ELF file, but not for a GPU: compile it with nvcc -cubin");
  }
  require(image, "cubin", header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
  require(image, "cubin", header.e_shoff, std::uint64_t{header.e_shnum} * header.e_shentsize);
  for (std::uint64_t i = 0; i < header.e_shnum; ++i) {
    const auto section = read_at<Elf64_Shdr>(image, "cubin", header.e_shoff + i * header.e_shentsize);
    // Some of NVIDIA's own section types have a size and no bytes in the file, as SHT_NOBITS has.
    if (section.sh_type != SHT_NOBITS && section.sh_type < SHT_LOPROC) {
      require(image, "cubin", section.sh_offset, section.sh_size);
    }
  }
}

struct FatbinHeader {
  std::uint32_t magic;
  std::uint16_t version;
  std::uint16_t header_bytes;
  std::uint64_t body_bytes;
};

void check_fatbin(Image image) {
  const auto header = read_at<FatbinHeader>(image, "fatbin", 0);
  require(image, "fatbin", header.header_bytes, header.body_bytes);
}

}  // namespace

std::string_view without_byte_order_mark(std::string_view source) noexcept {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  if (source.starts_with(mark)) source.remove_prefix(mark.size());
  return source;
}

std::string_view ptx_in(Image image) {
  const std::string_view bytes{reinterpret_cast<const char*>(image.data()), image.size()};
  if (bytes.starts_with(ELFMAG) || bytes.starts_with(fatbin_magic)) return {};
  return bytes.substr(0, bytes.find('\0'));
}

std::vector<std::byte> checked_image(Image image) {
  const std::string_view bytes =
      without_byte_order_mark({reinterpret_cast<const char*>(image.data()), image.size()});
  image = image.last(bytes.size());
  if (bytes.starts_with(ELFMAG)) {
    check_cubin(image);
  } else if (bytes.starts_with(fatbin_magic)) {
    check_fatbin(image);
  } else if (ptx_in(image).find(".version") == std::string_view::npos) {
    fail(Errc::bad_argument, "the code, of ", image.size(),
         " bytes, is no cubin, fatbin or PTX: CUDA C++ goes to Module::from_source");
  }
  std::vector<std::byte> copy(image.size() + 1);  // PTX ends at a null.
  std::memcpy(copy.data(), image.data(), image.size());
  return copy;
}

std::vector<Image> plain_cubins_in(const std::byte* fatbin) {
  struct EntryHeader {
    std::uint32_t kind;
    std::uint32_t header_bytes;
    std::uint64_t body_bytes;
  };
  std::vector<Image> cubins;
  if (std::memcmp(fatbin, fatbin_magic.data(), fatbin_magic.size()) != 0) return cubins;
  const auto header = load<FatbinHeader>(fatbin);
  try {
    for (Image rest{fatbin + header.header_bytes, header.body_bytes}; !rest.empty();) {
      const auto entry = read_at<EntryHeader>(rest, "fatbin", 0);
      require(rest, "fatbin", entry.header_bytes, entry.body_bytes);
      const Image body = rest.subspan(entry.header_bytes, entry.body_bytes);
      if (body.size() >= SELFMAG && std::memcmp(body.data(), ELFMAG, SELFMAG) == 0) {
        check_cubin(body);
        cubins.push_back(body);
      }
      rest = rest.subspan(std::max(entry.header_bytes + entry.body_bytes, sizeof entry));
    }
  } catch (const Error&) {
    cubins.clear();  // The fatbin has a layout that is not known.
  }
  return cubins;
}

std::vector<std::byte> read_image(const std::string& path) {
  const auto refuse = [] {
    fail(Errc::bad_argument, "it cannot be read: ", std::generic_category().message(errno));
  };
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) refuse();
  if (!S_ISREG(status.st_mode)) fail(Errc::bad_argument, "it is no regular file");
  const auto close = [](std::FILE* open) { static_cast<void>(std::fclose(open)); };
  const std::unique_ptr<std::FILE, decltype(close)> file{std::fopen(path.c_str(), "rbe"), close};
  if (!file) refuse();
  std::vector<std::byte> image(static_cast<std::size_t>(status.st_size));
  if (!image.empty()) image.resize(std::fread(image.data(), 1, image.size(), file.get()));
  if (std::ferror(file.get()) != 0) refuse();
  return image;
}

}  // namespace cudag::detail
