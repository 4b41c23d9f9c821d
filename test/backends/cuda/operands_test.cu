#include <bit>

#include "cuda/raw.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

__constant__ int coefficients[64];
__device__ int counters[4];
__device__ int large[1 << 20];
int on_the_host[2];

__global__ void read_variables(int* out) {
  out[0] = coefficients[0];
  out[1] = coefficients[41];
  out[2] = counters[3];
}

/// Device addresses that get memory only at `map`.
class Reservation {
 public:
  Reservation() { REQUIRE(DRIVER(cuMemAddressReserve)(&start_, bytes, 0, 0, 0) == CUDA_SUCCESS); }
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    unmap_(start_, bytes);
    free_(start_, bytes);
  }

  void map() const {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle memory = 0;
    REQUIRE(DRIVER(cuMemCreate)(&memory, bytes, &properties, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuMemMap)(start_, bytes, 0, memory, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuMemRelease)(memory) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuMemSetAccess)(start_, bytes, &access, 1) == CUDA_SUCCESS);
  }

  [[nodiscard]] std::span<int> first(std::size_t count) const { return {std::bit_cast<int*>(start_), count}; }

 private:
  static constexpr std::size_t bytes = std::size_t{2} << 20;

  CUdeviceptr start_ = 0;
  decltype(&cuMemUnmap) unmap_ = DRIVER(cuMemUnmap);
  decltype(&cuMemAddressFree) free_ = DRIVER(cuMemAddressFree);
};

}  // namespace

TEST_CASE("a part far into a variable of the device is an operand", "[gpu]") {
  constexpr std::size_t far = 1 << 19;
  const GraphDef g;
  g.copy(std::span{large}.subspan(far, 1), filled(1, 7));
  run(g);
  int value = 0;
  REQUIRE(cudaMemcpyFromSymbol(&value, large, sizeof value, far * sizeof value) == cudaSuccess);
  CHECK(value == 7);
}

TEST_CASE("a variable of the device is an operand, whole or in part", "[gpu]") {
  const auto out = filled(3, 0);
  const std::vector<int> values(64, 5);
  const GraphDef g;
  const FillNode part = g.fill(std::span{coefficients}.subspan(41, 2), 6);
  g.copy(coefficients, values) >> part >> g.fill(counters, 7) >> g.launch({}, read_variables, out) >>
      g.copy(on_the_host, std::span{counters}.last(2));
  GraphExec exec{place()};
  step(exec, g);
  CHECK(out.to_vector() == std::vector{5, 6, 7});
  CHECK(on_the_host[1] == 7);
  part.set_dst(std::span{coefficients}.first(1));
  step(exec, g);
  CHECK(out.to_vector() == std::vector{6, 5, 7});
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("addresses may get their memory after the instantiation", "[gpu]") {
  const auto out = filled(8, 0);
  const Reservation reserved;
  const std::vector<int> values{1, 2, 3};
  std::vector<int> back(4);
  const GraphDef g;
  g.fill(reserved.first(8), 9) >> g.copy(reserved.first(3), values) >> g.write_value(reserved.first(1), 4) >>
      g.copy(out, reserved.first(8)) >> g.copy(back, reserved.first(4));
  GraphExec exec = g.instantiate(place());
  reserved.map();
  run(exec);
  CHECK(out.to_vector() == std::vector{4, 2, 3, 9, 9, 9, 9, 9});
  CHECK(back == std::vector{4, 2, 3, 9});

  const GraphDef waiting;
  waiting.wait_value(reserved.first(1), 4, WaitUntil::equal);
  CHECK_NOTHROW(run(waiting));
}

TEST_CASE("a write reaches every kind of word, and a wait that could not launch is refused", "[gpu]") {
  const Stream stream{place()};
  const GraphDef maker;
  const auto left = maker.allocate<unsigned>(1);
  GraphExec making = maker.instantiate(place());
  making.launch(stream);
  const std::vector<Buffer<unsigned>> words{{stream, 1}, ManagedBuffer<unsigned>{1}, making.buffer(left)};
  stream.sync();

  const auto plain = filled(1, 0U);
  const GraphDef g;
  const WriteValueNode write = g.write_value(plain, 7U);
  const WaitValueNode wait = g.wait_value(plain, 0U).named("wait");
  GraphExec exec = g.instantiate(place());
  for (const Buffer<unsigned>& word : words) {
    write.set_word(word);
    wait.set_word(word);
    check_refused(Errc::unsupported, {"\"wait\"", "cannot wait"}, [&] { exec.update(g); });
    wait.set_word(plain);
    step(exec, g);
    CHECK(first_of(word) == 7);
  }

  const auto wide = filled(1, 0ULL);
  const GraphDef own;
  const auto scratch = own.allocate<unsigned long long>(1);
  scratch.node() >> own.write_value(scratch, 1ULL << 40U) >> own.copy(wide, scratch) >>
      own.deallocate(scratch);
  run(own);
  CHECK(first_of(wide) == 1ULL << 40U);
}

TEST_CASE("captured copies refresh and read a CUDA array", "[gpu]") {
  constexpr std::size_t row = 2 * sizeof(int);
  cudaArray_t array = nullptr;
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<int>();
  REQUIRE(cudaMallocArray(&array, &format, 4, 4) == cudaSuccess);
  const auto out = filled(2, 0);
  const Param<Buffer<int>> in{Buffer<int>{place(), {1, 2, 3, 4}}};
  const GraphDef g;
  const Flow flow = g.capture(
      [&](cudaStream_t s, const int* from, int* to) {
        cudaMemcpy2DToArrayAsync(array, sizeof(int), 1, from, row, row, 2, cudaMemcpyDeviceToDevice, s);
        return cudaMemcpy2DFromArrayAsync(to, sizeof(int), array, row, 1, sizeof(int), 2,
                                          cudaMemcpyDeviceToDevice, s);
      },
      in, out);
  GraphExec exec{place()};
  step(exec, g);
  CHECK(out.to_vector() == std::vector{2, 4});
  in.set(Buffer<int>{place(), {5, 6, 7, 8}});
  flow.heads().front().set_enabled(false);
  step(exec, g);
  CHECK(out.to_vector() == std::vector{2, 4});
  flow.heads().front().set_enabled(true);
  step(exec, g);
  CHECK(out.to_vector() == std::vector{6, 8});

  const GraphDef outer;
  outer.if_then(outer.condition(1)).then_body().embed(g);
  check_refused(Errc::unsupported, {"CUDA array", "loop or branch"}, [&] { run(outer); });
  cudaFreeArray(array);
}

TEST_CASE("a copy from the captured function's own variable is refused", "[gpu]") {
  const auto out = filled(1, 0);
  const auto send = [](cudaStream_t s, int* to, int value) {
    return cudaMemcpyAsync(to, &value, sizeof value, cudaMemcpyHostToDevice, s);
  };
  const GraphDef g;
  check_refused(Errc::capture, {"source", "variable of the captured function"},
                [&] { g.capture(send, out, 1); });
  const TaskNode task = g.stream_task(send, out, 1);
  check_refused(Errc::capture, {"source", "variable of the captured function"}, [&] { run(g); });
  task.destroy();

  const int lasting = 3;
  g.capture({.pageable_sources = true}, [&](cudaStream_t s) {
    return cudaMemcpyAsync(out.data(), &lasting, sizeof lasting, cudaMemcpyDefault, s);
  });
  run(g);
  CHECK(first_of(out) == 3);
}
