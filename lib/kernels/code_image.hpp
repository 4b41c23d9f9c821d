#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cudag::detail {

/// `source` without the UTF-8 byte order mark that some editors put first.
std::string_view without_byte_order_mark(std::string_view source) noexcept;

/// A copy of a cubin, a fatbin or PTX that the driver, which takes no length, can read to its end.
/// Throws `Errc::bad_argument` if `image` is none of them, or is cut short.
std::vector<std::byte> checked_image(std::span<const std::byte> image);

/// The text of `image` if that is PTX, and otherwise nothing.
std::string_view ptx_in(std::span<const std::byte> image);

/// The cubins in a fatbin that are whole and not compressed.
std::vector<std::span<const std::byte>> plain_cubins_in(const std::byte* fatbin);

/// Throws `Errc::bad_argument`, with the system's reason, if the file cannot be read.
std::vector<std::byte> read_image(const std::string& path);

}  // namespace cudag::detail
