#include "support/wording.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "support/fail.hpp"

namespace cudag::detail {
namespace {

bool is_continuation(char byte) noexcept { return (static_cast<unsigned char>(byte) & 0xC0U) == 0x80U; }

/// The length of the multi-byte character that `text` starts with, or 0 if XML could not hold it.
std::size_t character_length(std::string_view text) noexcept {
  const auto lead = static_cast<unsigned char>(text[0]);
  const auto length = static_cast<std::size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const char byte : text.substr(1, length - 1)) {
    if (!is_continuation(byte)) return 0;
    code = code << 6U | (static_cast<unsigned char>(byte) & 0x3FU);
  }
  constexpr std::array<char32_t, 3> least{0x80, 0x800, 0x10000};
  const bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF;
  return code >= least.at(length - 2) && code <= 0x10FFFF && !reserved ? length : 0;
}

}  // namespace

std::string_view plain_name(std::string_view signature) noexcept {
  constexpr std::string_view returns = "void ";
  if (signature.starts_with(returns)) signature.remove_prefix(returns.size());
  int depth = 0;
  for (std::size_t i = signature.size(); signature.ends_with(')') && i-- > 0;) {
    if (signature[i] == ')') ++depth;
    if (signature[i] == '(' && --depth == 0) return signature.substr(0, i);
  }
  return signature;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const auto byte = static_cast<unsigned char>(text[0]);
    std::size_t length = byte < 0x80 ? 1 : character_length(text);
    if (length == 0) {
      result += "\uFFFD";
      length = 1;
    } else if (byte == 0x7F) {
      result += "\u2421";
    } else if (byte < ' ' && byte != '\n') {
      result += {'\xE2', '\x90', static_cast<char>(0x80U + byte)};  // U+2400 and on
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length);
  }
  return result;
}

std::vector<std::string> lines_of(std::string_view text) {
  constexpr std::size_t longest = 200;
  std::vector<std::string> lines(1);
  for (const char byte : printable(text)) {
    if (byte == '\n' || (lines.back().size() >= longest && !is_continuation(byte))) lines.emplace_back();
    if (byte != '\n') lines.back() += byte;
  }
  return lines;
}

std::size_t character_count(std::string_view utf8) noexcept {
  return utf8.size() - static_cast<std::size_t>(std::ranges::count_if(utf8, is_continuation));
}

std::string dim_text(Dim size) {
  if (size.z != 1) return text(size.x, "x", size.y, "x", size.z);
  return size.y != 1 ? text(size.x, "x", size.y) : text(size.x);
}

std::string config_text(const LaunchConfig& config) {
  std::string result = text("grid ", dim_text(config.grid), ", block ", dim_text(config.block));
  if (config.shared_bytes != 0) result += text(", ", bytes_text(config.shared_bytes), " shared");
  if (config.cluster.volume() != 1) result += text(", cluster ", dim_text(config.cluster));
  if (config.cooperative) result += ", cooperative";
  if (config.programmatic) result += ", programmatic";
  if (config.priority != 0) result += text(", priority ", config.priority);
  return result;
}

std::string bytes_text(std::size_t bytes) {
  constexpr std::size_t factor = 1024;
  std::size_t scale = 1;
  const char* unit = " B";
  for (const char* larger : {" KiB", " MiB", " GiB", " TiB"}) {
    if (bytes / scale < factor) break;
    scale *= factor;
    unit = larger;
  }
  return text(fixed(static_cast<double>(bytes) / static_cast<double>(scale), bytes % scale == 0 ? 0 : 1),
              unit);
}

std::string fixed(double value, int decimals) {
  std::array<char, 400> digits{};  // Enough for the largest double.
  return {digits.data(), std::to_chars(digits.data(), digits.data() + digits.size(), value,
                                       std::chars_format::fixed, decimals)
                             .ptr};
}

}  // namespace cudag::detail
