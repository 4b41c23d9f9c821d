#include <dlfcn.h>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

bool nvrtc_is_loaded() {
  const std::string name = "libnvrtc.so." + std::to_string(CUDART_VERSION / 1000);
  return dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr;
}

const bool nvrtc_was_loaded_at_start = nvrtc_is_loaded();

}  // namespace

TEST_CASE("NVRTC is loaded when it is used, and gives a cubin or PTX without a GPU") {
  CHECK_FALSE(nvrtc_was_loaded_at_start);
  const auto cubin = compile(store_source, {.architecture = "sm_90"}).image;
  const auto ptx = compile(store_source, {.architecture = "compute_75"}).image;
  CHECK(nvrtc_is_loaded());
  const auto as_text = [](const auto& bytes) {
    return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  };
  CHECK(as_text(cubin).starts_with("\177ELF"));
  CHECK(as_text(ptx).find(".entry store") != std::string::npos);
  CHECK(compile(store_source, {.architecture = "sm_90"}).ptx.find(".entry store") != std::string::npos);
}

TEST_CASE("a compile error carries the log, and a success keeps its warnings") {
  const CompileOptions options{.name = "blur.cu", .architecture = "compute_75"};
  check_refused(Errc::bad_argument, {"blur.cu(2)", "radius"},
                [&] { (void)compile("\n__global__ void f(int* p) { *p = radius; }", options); });
  check_refused(Errc::bad_argument, {"--fast"},
                [] { (void)compile("", {.architecture = "sm_90", .flags = {"--fast"}}); });
  check_refused(Errc::bad_argument, {"null"}, [&] { (void)compile(std::string_view{"\0x", 2}, options); });
  CHECK(compile("__global__ void f() { int unused; }", options).log.find("unused") != std::string::npos);
}

TEST_CASE("headers, flags and template instances reach the compiler") {
  const CompiledCode code = compile("#include <k.h>\nstatic_assert(N == 4 && __cplusplus < 202002);",
                                    {.architecture = "compute_75",
                                     .instances = {"k<int>"},
                                     .headers = {{"k.h", "template <class T> __global__ void k(T) {}"}},
                                     .flags = {"-DN=4", "-std=c++17"}});
  REQUIRE(code.instances.size() == 1);
  CHECK(code.instances[0].symbol == "_Z1kIiEvT_");
}
