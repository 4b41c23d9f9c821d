#include "../../lib/kernels/architecture.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

const std::string byte_order_mark = "\xEF\xBB\xBF";

std::string ptx_of(const std::string& source, CompileOptions options = {}) {
  options.architecture = "compute_75";
  const std::vector<std::byte> image = compile(source, options).image;
  return {reinterpret_cast<const char*>(image.data()), image.size()};
}

bool has_kernel(const std::string& ptx, const std::string& name) {
  return ptx.find(".entry " + name) != std::string::npos;
}

}  // namespace

TEST_CASE("source and headers may start with a byte order mark") {
  const std::string ptx =
      ptx_of(byte_order_mark + "#include \"name.h\"\nextern \"C\" __global__ void NAME() {}",
             {.headers = {{"name.h", byte_order_mark + "#define NAME marked\n"}}});
  CHECK(has_kernel(ptx, "marked"));
  if (place().is_device()) CHECK(Module::from_ptx(byte_order_mark + ptx).kernel_names().size() == 1);
}

TEST_CASE("source finds the toolkit's headers, after the caller's own") {
  CHECK(has_kernel(ptx_of(R"(#include <cuda_fp16.h>
                             #include <cuda/std/cstdint>
                             extern "C" __global__ void halves(__half*, cuda::std::int32_t) {})"),
                   "halves"));
  CHECK(has_kernel(ptx_of("#include <cuda_fp16.h>\nextern \"C\" __global__ void NAME() {}",
                          {.headers = {{"cuda_fp16.h", "#define NAME own\n"}}}),
                   "own"));
}

TEST_CASE("a device that the compiler does not know gets the newest PTX that it can run") {
  constexpr std::array known{75, 80, 90, 120};
  CHECK(detail::architecture_for(90, known) == "sm_90");
  CHECK(detail::architecture_for(130, known) == "compute_120");
  CHECK(detail::architecture_for(103, known) == "compute_90");
  CHECK(detail::architecture_for(70, known) == "sm_70");
}
