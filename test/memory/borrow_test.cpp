#include <bit>

#include "backends/cuda/driver_function.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

constexpr std::size_t mapped_page = 2 << 20;

/// One page of `location`'s memory at an address that has been reserved, which only device 0 may touch.
class Mapping {
 public:
  Mapping(CUdeviceptr at, CUmemLocation location) : at_{at} {
    CUmemAllocationProp properties{};
    properties.type = CU_MEM_ALLOCATION_TYPE_PINNED;
    properties.location = location;
    CUmemGenericAllocationHandle memory = 0;
    REQUIRE(DRIVER(cuMemCreate)(&memory, mapped_page, &properties, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuMemMap)(at, mapped_page, 0, memory, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuMemRelease)(memory) == CUDA_SUCCESS);
    open_to({CU_MEM_LOCATION_TYPE_DEVICE, 0});
  }
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping() { CHECK(DRIVER(cuMemUnmap)(at_, mapped_page) == CUDA_SUCCESS); }

  void open_to(CUmemLocation location) const {
    const CUmemAccessDesc access{location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    REQUIRE(DRIVER(cuMemSetAccess)(at_, mapped_page, &access, 1) == CUDA_SUCCESS);
  }

  [[nodiscard]] char* data() const { return std::bit_cast<char*>(at_); }

 private:
  CUdeviceptr at_;
};

CUdeviceptr reserved(std::size_t bytes, CUdeviceptr hint = 0) {
  CUdeviceptr at = 0;
  REQUIRE(cudaSetDevice(0) == cudaSuccess);
  REQUIRE(DRIVER(cuMemAddressReserve)(&at, bytes, 0, hint, 0) == CUDA_SUCCESS);
  return at;
}

void unreserve(CUdeviceptr at, std::size_t bytes) {
  REQUIRE(DRIVER(cuMemAddressFree)(at, bytes) == CUDA_SUCCESS);
}

}  // namespace

TEST_CASE("an array that has grown into an adjacent reservation can be borrowed", "[gpu]") {
  constexpr std::size_t part = 16 * mapped_page;
  const CUdeviceptr room = reserved(4 * part);
  unreserve(room, 4 * part);
  const CUdeviceptr lower = reserved(part, room);
  const CUdeviceptr upper = reserved(part, lower + part);
  SKIP_IF(upper != lower + part, "the driver gave no adjacent reservation");
  {
    const Mapping first{upper - mapped_page, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const auto borrowed = [&](std::size_t bytes) { return Buffer<char>::borrow(first.data(), bytes); };
    check_refused(Errc::bad_argument, {"allocation ends"}, [&] { borrowed(2 * mapped_page); });
    const Mapping second{upper, {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
    const GraphDef g;
    g.fill(borrowed(2 * mapped_page), '3');
    run(g);
    CHECK(borrowed(2 * mapped_page).to_vector().back() == '3');
    check_refused(Errc::bad_argument, {"allocation ends"}, [&] { borrowed(2 * part); });
  }
  unreserve(lower, part);
  unreserve(upper, part);
}

TEST_CASE("mapped host memory is borrowed as the host's only if the host may touch it", "[gpu]") {
  const CUmemLocation host{CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  const CUdeviceptr at = reserved(mapped_page);
  {
    const Mapping mapping{at, host};
    const auto closed = Buffer<char>::borrow(mapping.data(), 3);
    CHECK(closed.location() == Device{0});
    closed.assign({'a', 'b', 'c'});
    const GraphDef g;
    g.fill(closed.slice(0, 1), 'z') >> g.copy(closed.slice(1, 1), closed.slice(2, 1));
    run(g);
    CHECK(closed.to_vector() == std::vector{'z', 'c', 'c'});
    check_refused(Errc::unsupported, {"host cannot reach"}, [&] { (void)g.instantiate(Host{}); });

    mapping.open_to(host);
    const auto open = Buffer<char>::borrow(mapping.data(), 3);
    CHECK(open.location() == Host{});
    CHECK(*open.data() == 'z');
  }
  unreserve(at, mapped_page);
}
