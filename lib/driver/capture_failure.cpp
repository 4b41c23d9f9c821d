#include "driver/capture_failure.hpp"

#include <charconv>
#include <cudag/error.hpp>
#include <string_view>

namespace cudag::detail {
namespace {

// CUDA 12.8's headers do not declare these two.
constexpr int first_version_with_log = 12090;
constinit EntryPoint<CUresult (*)(unsigned*, unsigned)> end_of_log{"cuLogsCurrent", first_version_with_log};
constinit EntryPoint<CUresult (*)(unsigned*, char*, std::size_t*, unsigned)> dump_log{"cuLogsDumpToMemory",
                                                                                      first_version_with_log};

bool driver_has_log() {
  static const bool has = [] {
    int version = 0;
    cu::DriverGetVersion(&version);
    return version >= first_version_with_log;
  }();
  return has;
}

/// Takes the next entry of the form "Returning 900 (NAME) from cuFunction" off the front of `log`.
std::optional<FailedCall> take_failed_call(std::string_view& log) {
  constexpr std::string_view before_result = "Returning ";
  const std::size_t start = log.find(before_result);
  if (start == std::string_view::npos) return std::nullopt;
  log.remove_prefix(start + before_result.size());
  const std::string_view line = log.substr(0, log.find('\n'));
  int result = 0;
  std::from_chars(line.data(), line.data() + line.size(), result);
  const std::string_view name = line.substr(line.rfind(' ') + 1);
  return FailedCall{static_cast<CUresult>(result), std::string{name.substr(0, name.find('_'))}};
}

}  // namespace

ErrorLogPosition ErrorLogPosition::now() noexcept try {
  ErrorLogPosition end;
  if (driver_has_log()) end_of_log(&end.position_.emplace(), 0);
  return end;
} catch (const std::exception&) {
  return {};  // The log only improves a message.
}

std::optional<FailedCall> ErrorLogPosition::call_that_invalidated() const {
  constexpr std::size_t largest_log = 25'600;
  if (!position_) return std::nullopt;
  unsigned position = *position_;
  std::string entries(largest_log, '\0');
  std::size_t size = entries.size();
  if (dump_log.attempt(&position, entries.data(), &size, 0) != CUDA_SUCCESS) return std::nullopt;

  std::string_view log = std::string_view{entries}.substr(0, entries.find('\0'));
  std::optional<FailedCall> latest;
  while (std::optional<FailedCall> call = take_failed_call(log)) {
    // Harmless queries log errors too, so blame the last failure before the first "invalidated" error.
    if (call->result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) return latest;
    if (is_capture_error(call->result)) return call;
    latest = std::move(call);
  }
  return std::nullopt;
}

}  // namespace cudag::detail
