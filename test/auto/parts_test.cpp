#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "auto/call_kinds.hpp"
#include "auto/engine.hpp"
#include "auto/loaded_object.hpp"
#include "auto/thunks.hpp"
#include "support/catch.hpp"

using namespace cudag::detail;

namespace {

struct Large {
  std::array<long, 40> words;
};

bool was_inside = false;

double weigh(int a, float b, long c, long d, long e, long f, long g, double h, long i, Large large, char j) {
  was_inside = InsideCall::now();
  const long whole = a + 2 * c + 3 * d + 4 * e + 5 * f + 6 * g + 7 * i + 8 * large.words.back() + 9L * j;
  return static_cast<double>(whole) + b + 10 * h;
}

int look_up(const char* /*name*/, void** function) {
  *function = reinterpret_cast<void*>(&weigh);
  return 0;
}

template <class Function>
Function* through_thunk(Function* function, std::string_view name) {
  return reinterpret_cast<Function*>(thunk_for(reinterpret_cast<void*>(function), name));
}

}  // namespace

#ifdef __x86_64__
TEST_CASE("a thunk passes arguments in registers and on the stack, and returns the result") {
  Large large{};
  std::iota(large.words.begin(), large.words.end(), 0);
  const double wanted = weigh(1, 0.5F, 2, 3, 4, 5, 6, 0.25, 7, large, 8);
  CHECK_FALSE(was_inside);
  CHECK(through_thunk(weigh, "cuWeigh")(1, 0.5F, 2, 3, 4, 5, 6, 0.25, 7, large, 8) == wanted);
  CHECK(was_inside);
  CHECK_FALSE(InsideCall::now());
}

TEST_CASE("a function that the program looks up is handed out as a thunk") {
  void* function = nullptr;
  CHECK(through_thunk(look_up, "cuGetProcAddress_v2")("cuWeigh", &function) == 0);
  CHECK(function == reinterpret_cast<void*>(through_thunk(weigh, "cuWeigh")));
  CHECK(is_thunk(function));
}

TEST_CASE("an object's imports are found with their versions, and can be redirected") {
  const LoadedObject program = LoadedObject::all().front();
  const auto imports = program.imports();
  const auto import =
      std::ranges::find_if(imports, [](const auto& one) { return one.name == std::string_view{"getppid"}; });
  REQUIRE(import != imports.end());
  CHECK(std::string_view{import->version}.starts_with("GLIBC_"));
  REQUIRE(program.redirect(import->slot, reinterpret_cast<void*>(+[] { return -7; })));
  CHECK(getppid() == -7);
  CHECK(program.redirect(import->slot, dlsym(RTLD_NEXT, "getppid")));
  CHECK(getppid() >= 0);
}
#endif

TEST_CASE("a call that is not known to be harmless sends what is held") {
  for (const char* name : {"cudaSomethingNew", "cublasSgemm_v2", "cudaGetDeviceFlags", "cudaEventQuery"})
    CHECK(kind_of_call(name) == CallKind::ordinary);
  CHECK(kind_of_call("cudaGetLastError") == CallKind::harmless);
  CHECK(kind_of_call("cuDevicePrimaryCtxReset_v2") == CallKind::ends_context);
  CHECK(is_cuda_library("/opt/cuda/lib64/libcublasLt.so.13"));
  CHECK_FALSE(is_cuda_library("/opt/libcublas/libmine.so"));
  CHECK_FALSE(is_cuda_library("libcudag.so.0.3"));
}

TEST_CASE("a download is read ahead once it has followed the same wait twice") {
  ReadAhead ahead;
  const std::array<int, 2> words{};
  for (int round = 0; round < 4; ++round) {
    CHECK(ahead.begin(5).size() == (round < 2 ? 0 : 2));
    CHECK(ahead.find(words.data(), 4) == (round < 2 ? std::nullopt : std::optional<std::size_t>{0}));
    CHECK(ahead.find(&words[1], 4) == (round < 2 ? std::nullopt : std::optional<std::size_t>{16}));
    ahead.end();
    CHECK_FALSE(ahead.find(words.data(), 4));
  }
  ahead.drop(ahead.begin(5)[0]);
  CHECK_FALSE(ahead.find(words.data(), 4));
  CHECK_FALSE(ahead.find(&words[1], 2));
  CHECK(ahead.begin(6).empty());
}
