#include <array>
#include <cudag/detail/callable.hpp>
#include <cudag/detail/count.hpp>
#include <cudag/launch_config.hpp>

#include "support/fail.hpp"

namespace cudag {

std::string_view to_string(Errc code) noexcept {
  constexpr std::array names{"cycle",       "foreign_node", "destroyed_node", "bad_argument", "not_updatable",
                             "unsupported", "no_device",    "capture",        "driver"};
  return names.at(static_cast<std::size_t>(code));
}

namespace detail {

void rethrow_about(const std::string& subject, const Error& error) {
  const auto prefixed = [&] {
    return Error{error.code(), text(subject, ": ", error.what()), error.driver_code()};
  };
  try {
    std::rethrow_if_nested(error);
  } catch (...) {
    std::throw_with_nested(prefixed());
  }
  throw prefixed();
}

void refuse_negative_count(long long count) {
  fail(Errc::bad_argument, "a count cannot be negative, but ", count, " was given");
}

void refuse_dimension() {
  fail(Errc::bad_argument,
       "the size of a grid, block or cluster must not be negative, and must fit in 32 bits");
}

void refuse_null_callable() { fail(Errc::bad_argument, "the callable is null"); }

std::size_t byte_count(std::size_t count, std::size_t size) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, size, &bytes) || bytes > PTRDIFF_MAX) {
    fail(Errc::bad_argument, count, " elements of ", size, " bytes are more than memory can address");
  }
  return bytes;
}

void check_slice(std::size_t offset, std::size_t count, std::size_t size) {
  if (offset > size || count > size - offset) {
    fail(Errc::bad_argument, "a slice of ", count, " elements at offset ", offset,
         " does not fit in a buffer of ", size);
  }
}

#ifdef _GLIBCXX_DEBUG
void needs_a_library_built_with_GLIBCXX_DEBUG() {}
#endif

}  // namespace detail
}  // namespace cudag
