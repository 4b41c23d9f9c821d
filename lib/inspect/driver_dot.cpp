#include <sys/mman.h>
#include <unistd.h>

#include <cudag/graph_exec.hpp>
#include <cudag/picture.hpp>
#include <fstream>

#include "driver/context.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail::cu {
CUDAG_ENTRY_POINT(GraphDebugDotPrint, 11030);
}

namespace {

/// The driver writes only to a path. This one needs no directory and leaves nothing behind.
class MemoryFile {
 public:
  MemoryFile() : descriptor_{memfd_create("cudag.dot", MFD_CLOEXEC)} {
    if (descriptor_ < 0)
      detail::fail(Errc::unsupported, "cannot make a temporary file for the driver's dump");
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] std::string path() const { return detail::text("/proc/self/fd/", descriptor_); }

 private:
  int descriptor_;
};

}  // namespace

std::string driver_dot(const GraphExec& exec) {
  if (exec.location().is_host()) {
    detail::fail(Errc::unsupported, "an exec on the host has no driver graph: draw its GraphDef with to_dot");
  }
  if (exec.empty())
    detail::fail(Errc::bad_argument, "the exec is empty, so it has no driver graph: update it first");
  const MemoryFile file;
  const detail::DeviceScope scope{exec.location().device().ordinal()};
  detail::cu::GraphDebugDotPrint(exec.native_graph(), file.path().c_str(), CU_GRAPH_DEBUG_DOT_FLAGS_VERBOSE);
  std::ifstream dump{file.path()};
  return {std::istreambuf_iterator<char>{dump}, {}};
}

}  // namespace cudag
