#include "support/test.hpp"

TEST_CASE("stream 0 is the thread's own stream in a file with the per-thread flag") {
  const cudag::Stream stream = cudaStream_t{};
  CHECK(stream.native_handle() == cudaStreamPerThread);
  CHECK(cudag::Stream{cudaStreamLegacy}.native_handle() == cudaStreamLegacy);
}
