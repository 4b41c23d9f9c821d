#pragma once

#include <cuda.h>

#include <cstdint>
#include <mutex>
#include <string_view>
#include <vector>

namespace cudag::detail {

/// Throws `Errc::unsupported`, and suggests timing by events.
[[noreturn]] void refuse_profile(std::string_view why);

/// One run of a kernel, copy or fill node, in nanoseconds.
struct Activity {
  std::uint32_t graph = 0;
  std::uint64_t node = 0;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint32_t grid_width = 0;  ///< 0 unless it is a kernel.
};

/// Has CUPTI record what graphs run, for its own life. Only one exists at a time.
class CuptiSession {
 public:
  /// Loads CUPTI. Throws `Errc::unsupported` if it is missing or not permitted.
  CuptiSession();
  CuptiSession(const CuptiSession&) = delete;
  CuptiSession& operator=(const CuptiSession&) = delete;
  ~CuptiSession();

  [[nodiscard]] std::uint32_t id_of(CUgraphExec exec) const;

  /// The work that has finished since the session began.
  [[nodiscard]] std::vector<Activity> collect() const;

 private:
  std::unique_lock<std::mutex> turn_;
  void* library_ = nullptr;
};

}  // namespace cudag::detail
