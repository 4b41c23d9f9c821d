#include <cuda_runtime.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "kernels/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

using Names = std::vector<std::string>;

constexpr char fatbin_text[] =
#include "store_fatbin.inc"
    ;

std::span<const std::byte> fatbin() {
  return std::as_bytes(std::span{fatbin_text}).first(sizeof fatbin_text - 1);
}

unsigned stored_by(const Module& loaded) {
  const auto word = filled(1, 0U);
  const GraphDef graph;
  graph.launch({}, loaded.kernel("store"), word, exactly(7U));
  run(graph);
  return first_of(word);
}

bool is_allocated(const void* pointer) {
  cudaPointerAttributes found{};
  return cudaPointerGetAttributes(&found, pointer) == cudaSuccess && found.type == cudaMemoryTypeDevice;
}

class TemporaryFile {
 public:
  explicit TemporaryFile(std::span<const std::byte> bytes) {
    std::ofstream{path, std::ios::binary}.write(reinterpret_cast<const char*>(bytes.data()),
                                                std::ssize(bytes));
  }
  ~TemporaryFile() { std::filesystem::remove(path); }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("cudag-module-" + std::to_string(getpid()));
};

}  // namespace

TEST_CASE("code that is cut short, or is no GPU code, is refused before the driver reads it") {
  const auto cubin = compile(store_source, {.architecture = "sm_90"}).image;
  for (const std::span<const std::byte> image : {std::span{cubin}, fatbin()}) {
    for (const std::size_t size : {std::size_t{4}, image.size() / 2, image.size() - 1}) {
      check_refused(Errc::bad_argument, {"cut short"}, [&] { (void)Module{image.first(size)}; });
    }
    if (Device::count() == 0) check_refused(Errc::no_device, {"0 devices"}, [&] { (void)Module{image}; });
  }
  check_refused(Errc::bad_argument, {"0 bytes"}, [] { (void)Module::from_ptx(""); });
  check_refused(Errc::bad_argument, {"from_source"}, [] { (void)Module::from_ptx(store_source); });
  check_refused(Errc::bad_argument, {"not for a GPU"}, [] { (void)Module::from_file("/proc/self/exe"); });
  check_refused(Errc::bad_argument, {"absent.cubin", "cannot be read"},
                [] { (void)Module::from_file("absent.cubin"); });
  check_refused(Errc::bad_argument, {"regular file"}, [] { (void)Module::from_file("."); });
}

TEST_CASE("a module loads from a cubin, a fatbin or PTX, in memory or in a file", "[gpu]") {
  const auto cubin = compile(store_source).image;
  const auto ptx = compile(store_source, {.architecture = "compute_75"}).image;
  for (const std::span<const std::byte> image : {std::span{cubin}, fatbin(), std::span{ptx}}) {
    CHECK(stored_by(Module{image}) == 7);
    CHECK(stored_by(Module::from_file(TemporaryFile{image}.path)) == 7);
  }
}

TEST_CASE("code that the device cannot load says why", "[gpu]") {
  check_refused(Errc::bad_argument, {"line 4"}, [] {
    (void)Module::from_ptx(".version 7.0\n.target sm_75\n.address_size 64\n.entry f() { leap; }");
  });
  const bool is_turing = Device{0}.compute_capability().major == 7;
  check_refused(Errc::unsupported, {"compute capability"}, [&] {
    (void)Module::from_source(store_source, {.architecture = is_turing ? "sm_90" : "sm_75"});
  });
}

TEST_CASE("a kernel that is compiled at run time runs in a graph", "[gpu]") {
  const Buffer<float> x{Device{0}, std::vector<float>(1000, 2.0F)};
  const GraphDef graph;
  // [snippet: module-from-source]
  const Module loaded = Module::from_source(R"(
      template <class T>
      __global__ void scale(T* x, T a, size_t n) {
        const size_t i = size_t{blockIdx.x} * blockDim.x + threadIdx.x;
        if (i < n) x[i] *= a;
      })",
                                            {.instances = {"scale<float>"}});
  const Kernel scale = loaded.kernel("scale<float>");
  graph.launch(scale.config_for(x.size()), scale, x, 3.0F, x.size());
  // [end]
  run(graph);
  CHECK(x.to_vector() == std::vector<float>(1000, 6.0F));

  const GraphDef converted;
  converted.launch(scale.config_for(1000), scale, x, 2, 1000);
  run(converted);
  CHECK(x.to_vector() == std::vector<float>(1000, 12.0F));
}

TEST_CASE("a kernel is found by any of its names, and a wrong name lists the right ones", "[gpu]") {
  const Module loaded = Module::from_source(
      "namespace blur { __global__ void rows(float*) {} }\n"
      "__global__ void sum(int) {} __global__ void sum(float) {} extern \"C\" __global__ void f() {}");
  CHECK(loaded.kernel_names() == Names{"blur::rows(float*)", "f", "sum(float)", "sum(int)"});
  CHECK(loaded.kernel("blur::rows") == loaded.kernel("_ZN4blur4rowsEPf"));
  CHECK(loaded.kernel("sum(int)").name() == "sum(int)");
  check_refused(Errc::bad_argument, {"\"row\"", "blur::rows(float*)", "sum(int)"},
                [&] { (void)loaded.kernel("row"); });
  check_refused(Errc::bad_argument, {"overloaded", "sum(float)", "sum(int)"},
                [&] { (void)loaded.kernel("sum"); });
  const GraphDef graph;
  graph.launch({}, loaded.kernel("f"));
  run(graph);
}

TEST_CASE("a module's variable is a buffer that keeps the module loaded", "[gpu]") {
  std::optional<Module> loaded = Module::from_source(store_source);
  const auto calls = loaded->variable<unsigned>("calls");
  check_refused(Errc::bad_argument, {"no variable \"cals\""}, [&] { (void)loaded->variable<int>("cals"); });
  check_refused(Errc::bad_argument, {"4 bytes"}, [&] { (void)loaded->variable<double>("calls"); });
  calls.assign({41U});
  stored_by(*loaded);
  loaded.reset();
  CHECK(first_of(calls) == 42);
}

TEST_CASE("a kernel, its attributes and a node each keep the module loaded, and nothing else does", "[gpu]") {
  const auto word = filled(1, 0U);
  std::optional<Module> loaded = Module::from_source(store_source);
  const unsigned* witness = loaded->variable<unsigned>("calls").data();
  std::optional<Kernel> kernel = loaded->kernel("store");
  loaded.reset();
  CHECK(is_allocated(witness));

  SECTION("attributes") {
    const KernelAttributes attributes = kernel->attributes();
    kernel.reset();
    CHECK(is_allocated(witness));
    CHECK(attributes.registers() > 0);
    attributes.set(KernelAttribute::shared_carveout, 50);
    CHECK(attributes.shared_carveout() == 50);
  }
  SECTION("a node, and then a queued launch") {
    const Stream stream{Device{0}};
    std::optional<GraphDef> graph{std::in_place};
    graph->launch({}, *kernel, word, 9U);
    kernel.reset();
    std::optional<GraphExec> exec = graph->instantiate();
    graph.reset();
    Gate gate{stream};
    exec->launch(stream);
    exec.reset();
    CHECK(is_allocated(witness));
    gate.open();
    stream.sync();
    CHECK(first_of(word) == 9);
  }
  CHECK(eventually([&] { return !is_allocated(witness); }));
}
