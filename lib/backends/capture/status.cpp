#include <algorithm>
#include <array>
#include <cudag/detail/status.hpp>

#include "backends/capture/capture_guards.hpp"
#include "support/demangle.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

/// The libraries' headers are not at hand, so their statuses are known by name. A program's own enum may
/// mean anything.
bool is_status(std::string_view name) {
  constexpr std::array makers{"cuda",      "cublas", "cufft",  "curand",   "cusparse",
                              "cusolver",  "cudnn",  "cudss",  "cutensor", "custatevec",
                              "cutlass::", "nvcomp", "nvjpeg", "nccl",     "Npp"};
  constexpr std::array endings{"Status", "Result", "Error", "Error_enum"};
  if (name.ends_with("_t")) name.remove_suffix(2);
  return !name.starts_with("cudag") &&
         std::ranges::any_of(makers, [name](auto maker) { return name.starts_with(maker); }) &&
         std::ranges::any_of(endings, [name](auto ending) { return name.ends_with(ending); });
}

}  // namespace

void check_status(const std::type_info& type, long long value) {
  const std::string name = type_name(type);
  const bool warning = name == "NppStatus" && value > 0;
  if (warning || !is_status(name)) return;
  // The runtime and the driver number their errors alike.
  const int code = name.starts_with("cudaError") ? static_cast<int>(value) : 0;
  throw FailedStatus{Errc::capture,
                     text("the captured function returned ",
                          code != 0 ? describe(static_cast<CUresult>(code)) : text(name, " ", value),
                          ", so some of its work may be missing"),
                     code};
}

}  // namespace cudag::detail
