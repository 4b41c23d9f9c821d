#include "driver/driver.hpp"

#include "support/exit.hpp"
#include "support/fail.hpp"
#include "support/toolkit_library.hpp"

namespace cudag::detail {
namespace {

std::string version_text(int version) { return text(version / 1000, ".", version % 1000 / 10); }

constexpr std::string_view after_fork =
    "the process was forked after CUDA had started, and CUDA does not work in such a child";

struct Driver {
  Driver() {
    const LoadedLibrary library = load_library("libcuda.so.1");
    if (library.handle == nullptr) return;
    PFN_cuInit_v2000 initialize = library.find("cuInit");
    PFN_cuDriverGetVersion_v2020 get_version = library.find("cuDriverGetVersion");
    PFN_cuDeviceGetCount_v2000 get_count = library.find("cuDeviceGetCount");
    get_error_name = library.find("cuGetErrorName");
    get_error_string = library.find("cuGetErrorString");
    get_address = library.find("cuGetProcAddress_v2");
    if (initialize == nullptr || get_version == nullptr || get_count == nullptr) return;
    get_version(&version);
    if (get_address == nullptr) {
      problem = text("the driver supports CUDA ", version_text(version), ", and cudag needs ",
                     version_text(CUDA_VERSION / 1000 * 1000));
      return;
    }
    CUresult result = initialize(0);
    if (result == CUDA_SUCCESS) result = get_count(&count);
    problem = result == CUDA_SUCCESS ? "" : text("the driver did not start: ", describe(result));
    // Exit handlers run in reverse order, so a handler registered after `cuInit` runs before the driver's
    // own.
    stop_at_exit();
  }

  [[nodiscard]] std::string describe(CUresult result) const {
    const char* name = nullptr;
    const char* meaning = nullptr;
    if (get_error_name == nullptr || get_error_name(result, &name) != CUDA_SUCCESS ||
        get_error_string(result, &meaning) != CUDA_SUCCESS) {
      return text("CUDA error ", static_cast<int>(result));
    }
    return text(name, " (", meaning, ")", inherited() ? text(": ", after_fork) : "");
  }

  [[nodiscard]] bool inherited() const noexcept { return count > 0 && forks != fork_count(); }

  PFN_cuGetProcAddress_v12000 get_address = nullptr;
  PFN_cuGetErrorName_v6000 get_error_name = nullptr;
  PFN_cuGetErrorString_v6000 get_error_string = nullptr;
  int version = 0;
  int count = 0;
  unsigned forks = fork_count();
  std::string problem = "no NVIDIA driver is installed";
};

// Never destroyed, since objects with static storage may need it to the very end.
const Driver& driver() {
  static const auto& instance = *new Driver;
  return instance;
}

}  // namespace

std::string describe(CUresult result) { return driver().describe(result); }

void fail_driver(const char* call, CUresult result) {
  throw Error{driver().inherited() ? Errc::no_device : Errc::driver,
              text(call, " failed with ", describe(result)), result};
}

void* find_entry_point(const char* name, int version) {
  check_device(0);
  void* function = nullptr;
  if (driver().get_address(name, &function, version, CU_GET_PROC_ADDRESS_LEGACY_STREAM, nullptr) !=
          CUDA_SUCCESS ||
      function == nullptr) {
    fail(Errc::unsupported, name, " needs a driver for CUDA ", version_text(version),
         ", and this one is for ", version_text(driver().version));
  }
  return function;
}

int device_count() noexcept {
  try {
    return driver().inherited() ? 0 : driver().count;
  } catch (const std::bad_alloc&) {
    return 0;
  }
}

void check_device(int device) {
  const Driver& loaded = driver();
  if (loaded.inherited()) fail(Errc::no_device, "there is no device ", device, ": ", after_fork);
  if (device >= 0 && device < loaded.count) return;
  fail(Errc::no_device, "there is no device ", device, ": this machine has ", loaded.count,
       loaded.count == 1 ? " device" : " devices",
       loaded.problem.empty() ? "" : text(", because ", loaded.problem, ". Host{} runs without one"));
}

}  // namespace cudag::detail
