#include "support/functors.hpp"
#include "support/kernels.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Window {
  int unused;
  const unsigned* begin;
};

struct AddWindow {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* out, Window window) const {
    *out += *window.begin;
  }
};

__global__ void add_range(unsigned* out, Window window, const unsigned* end) {
  for (const unsigned* at = window.begin; at != end && at < window.begin + 100; ++at) *out += *at;
}

struct AddRange {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* out, const unsigned* first,
                                      const unsigned* last) const {
    for (int i = 0; i < 100 && first + i != last; ++i) *out += first[i];
  }
};

struct AddBoth {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* out, const unsigned* a, const unsigned* b,
                                      int n) const {
    for (int i = 0; i < n; ++i) *out += a[i] + b[i];
  }
};

__global__ void add_first(unsigned* out, const unsigned* in) { *out += *in; }

__global__ void add_length(unsigned* out, std::uintptr_t first, std::uintptr_t last) {
  *out += static_cast<unsigned>(last - first);
}

/// Gives its elements through a wrapper, as Thrust's vectors do.
struct Wrapped {
  struct Pointer {
    [[nodiscard]] unsigned* get() const { return raw; }
    unsigned* raw;
  };
  [[nodiscard]] Pointer data() { return {elements.data()}; }
  [[nodiscard]] std::size_t size() const { return elements.size(); }

  std::array<unsigned, 2> elements;
};

constexpr RebindOptions starts{PointerPairs::arrays};

struct AddAround {
  __host__ __device__ void operator()(std::size_t /*i*/, const unsigned* first, unsigned* out,
                                      const unsigned* last) const {
    AddRange{}(0, out, first, last);
  }
};

struct AddThroughTable {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* out, unsigned* const* table) const {
    *out += *table[0];
  }
};

template <class Container>
concept Borrowable =
    requires(Container&& container) { Buffer<unsigned>::borrow(std::forward<Container>(container)); };
static_assert(!Borrowable<std::vector<unsigned>> && !Borrowable<const std::vector<unsigned>&> &&
              !Borrowable<std::vector<int>&>);

__device__ unsigned device_table[2][2];
__constant__ unsigned constant_amount;
__global__ void add_variables(unsigned* out) { *out += device_table[1][0] + constant_amount; }

}  // namespace

TEST_CASE("rebind finds buffers, aliases, raw pointers and addresses in structs, in bodies too") {
  const Buffer<unsigned> arena{place(), {1U, 2U, 3U, 4U, 50'000U}};
  const Buffer<unsigned> from = arena.slice(0, 4);
  const Buffer<unsigned> to{place(), {10U, 20U, 30U, 40U}};
  const Buffer<unsigned> out{place(), 2};
  const GraphDef g;
  const RepeatNode loop = g.repeat(2);
  loop.body().for_each(1, AddFrom{}, out, Buffer<unsigned>::borrow(from.data() + 1, 1));
  g.copy(out.slice(0, 1), std::span{from.data(), 1}) >> loop >>
      g.for_each(1, AddFrom{}, out, from.data() + 2) >>
      g.for_each(1, AddWindow{}, out, Window{0, from.data() + 3}) >>
      g.for_each(1, Add{}, out, value_at(from.slice(Param{0}, 1))) >>
      g.for_each(1, AddFrom{}, out, arena.data() + 4);
  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  CHECK(after(Route::unchanged, exec, g, out) == 50'013);
  CHECK(g.rebind(from, to, starts) == 5);
  CHECK(after(Route::patched, exec, g, out) == 50'130);
  CHECK(g.rebind(from, to, starts) == 0);

  const Param<Buffer<unsigned>> input{to};
  CHECK(g.rebind(to, input) == 5);
  CHECK(after(Route::unchanged, exec, g, out) == 50'130);
  input.set(filled(5, 100U));
  CHECK(after(Route::patched, exec, g, out) == 50'600);
  input.set(filled(3, 0U));
  check_refused(Errc::bad_argument, {"16 bytes", "12"}, [&] { exec.update(g); });
}

TEST_CASE("a refused rebind changes nothing") {
  const Buffer<unsigned> from{place(), 4};
  const Buffer<unsigned> other{place(), 4};
  const GraphDef g;
  g.fill(from.slice(0, 1), 0U);
  g.copy(other, from).named("all");
  const GraphDef before = g.clone();
  check_refused(Errc::bad_argument, {"\"all\"", "16 bytes", "has 8"},
                [&] { g.rebind(from, other.slice(0, 2)); });
  check_refused(Errc::bad_argument, {"\"all\"", "only some"}, [&] { g.rebind(from.slice(0, 2), other); });
  const Buffer<unsigned> wide{place(), 8};
  g.rebind(other, wide.slice(0, 4));
  check_refused(Errc::bad_argument, {"\"all\"", "overlap"}, [&] { g.rebind(from, wide.slice(2, 4)); });
  g.rebind(wide, other);
  CHECK(diff(before, g).empty());
}

TEST_CASE("a node owns the buffer that it was rebound to, and lets go of the other") {
  const GraphDef g;
  auto first = std::make_shared<std::vector<unsigned>>(1);
  auto second = std::make_shared<std::vector<unsigned>>(1);
  {
    const auto from = Buffer<unsigned>::borrow(first->data(), 1, first);
    g.fill(from, 7U) >> g.join().uses(from);
    CHECK(g.rebind(from, Buffer<unsigned>::borrow(second->data(), 1, second)) == 2);
  }
  CHECK(first.use_count() == 1);
  CHECK(second.use_count() == 2);
  run(g);
  CHECK(*first == std::vector{0U});
  CHECK(*second == std::vector{7U});
}

TEST_CASE("overlapping borrows conflict") {
  std::vector<unsigned> memory(8);
  const GraphDef g;
  g.fill(Buffer<unsigned>::borrow(std::span{memory}.first(4)), 0U);
  const FillNode second = g.fill(Buffer<unsigned>::borrow(memory.data() + 4, 4), 0U);
  CHECK(g.hazards().empty());
  second.set_dst(Buffer<unsigned>::borrow(memory));
  CHECK(g.hazards().size() == 1);
  CHECK(Buffer<unsigned>::borrow(memory).location() == Location{Host{}});
  Wrapped wrapped{{4, 5}};
  CHECK(Buffer<unsigned>::borrow(wrapped).to_vector() == std::vector{4U, 5U});
  CHECK(Buffer<unsigned>::borrow(nullptr, 0).empty());
  check_refused(Errc::bad_argument, {"null"}, [] { return Buffer<unsigned>::borrow(nullptr, 1); });
}

TEST_CASE("rebind points a native graph at other memory, and swaps follow by a patch", "[gpu]") {
  constexpr unsigned kernels = 12;
  unsigned* raw = nullptr;
  REQUIRE(cudaMalloc(&raw, 4 * sizeof *raw) == cudaSuccess);
  const auto tensor = Buffer<unsigned>::borrow(raw, 4, std::shared_ptr<void>{raw, cudaFree});
  CHECK(tensor.location() == place());
  check_refused(Errc::bad_argument, {"allocation ends"},
                [&] { return Buffer<unsigned>::borrow(raw, 1 << 28); });
  tensor.assign({1U, 2U, 3U, 4U});
  const Buffer<unsigned> out{place(), 1};
  const GraphDef captured;
  captured.capture([&](cudaStream_t stream) {
    cudaMemcpyAsync(out.data(), raw + 3, sizeof *raw, cudaMemcpyDefault, stream);
    for (unsigned i = 0; i < kernels; ++i) add_range<<<1, 1, 0, stream>>>(out.data(), {0, raw}, raw + 4);
  });
  const GraphDef g = GraphDef::from_native(captured.to_native().native_handle());
  CHECK(g.find_all(add_range).size() == kernels);
  CHECK(g.find(add_range)->kernel() == Kernel{add_range});
  CHECK(g.find(add_range)->kernel() != Kernel{store});

  GraphExec exec = g.instantiate(place(), {.device_patching = GENERATE(false, true)});
  CHECK(after(Route::unchanged, exec, g, out) == 4 + kernels * 10);
  const Param<Buffer<unsigned>> input{filled(4, 1U)};
  CHECK(g.rebind(tensor, input, {PointerPairs::ranges}) == kernels + 1);
  CHECK(after(Route::patched, exec, g, out) == 1 + kernels * 4);
  input.set(filled(9, 2U));
  CHECK(after(Route::patched, exec, g, out) == 2 + kernels * 8);
}

TEST_CASE("a swap that one broadcast carries still checks the size", "[gpu]") {
  const Buffer<unsigned> from = filled(4, 1U);
  const Buffer<unsigned> out{place(), 1};
  const GraphDef g;
  Flow chain;
  for (int i = 0; i < 12; ++i) chain = chain >> g.for_each(1, AddWindow{}, out, Window{0, from.data()});
  const Param<Buffer<unsigned>> input{from};
  g.rebind(from, input, starts);
  GraphExec exec = g.instantiate(place(), {.device_patching = true});
  input.set(filled(4, 2U));
  CHECK(after(Route::patched, exec, g, out) == 24);
  input.set(filled(3, 5U));
  check_refused(Errc::bad_argument, {"16 bytes"}, [&] { exec.update(g); });
  input.set(filled(5, 3U));
  CHECK(after(Route::patched, exec, g, out) == 36);
}

TEST_CASE("a variable of the device's serves as a buffer", "[gpu]") {
  const Buffer<unsigned> table = device_variable(device_table);
  const Buffer<unsigned> out{place(), 1};
  CHECK(table.size() == 4);
  const GraphDef g;
  (g.fill(table.slice(2, 1), 30U) | g.fill(device_variable(constant_amount), 4U)) >>
      g.launch({}, add_variables, out);
  GraphExec exec = g.instantiate(place());
  CHECK(after(Route::unchanged, exec, g, out) == 34);
  unsigned on_host = 0;
  check_refused(Errc::bad_argument, {"__device__"}, [&] { return device_variable(on_host); });
  check_refused(Errc::bad_argument, {"slice"}, [] { return device_variable(device_table[0]); });
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a captured copy moves between pageable buffers by a patch", "[gpu]") {
  const Buffer<unsigned> between{place(), 1};
  std::array<unsigned, 4> cells{1, 2, 0, 0};
  const auto described = [&](std::size_t i) {
    const GraphDef g;
    g.capture({.pageable_sources = true}, [&](cudaStream_t stream) {
      cudaMemcpyAsync(between.data(), &cells[i], sizeof(unsigned), cudaMemcpyDefault, stream);
      cudaMemcpyAsync(&cells[2 + i], between.data(), sizeof(unsigned), cudaMemcpyDefault, stream);
    });
    return g;
  };
  GraphExec exec = described(0).instantiate(place());
  run(exec);
  CHECK(exec.update(described(1)).route == Route::patched);
  run(exec);
  CHECK(cells == std::array{1U, 2U, 1U, 2U});
}

TEST_CASE("a kernel takes borrowed pageable memory only where the device reaches it", "[gpu]") {
  std::vector<unsigned> memory{1};
  const GraphDef g;
  g.for_each(1, Add{}, Buffer<unsigned>::borrow(memory), 1U).named("add");
  if (Device{0}.attribute(cudaDevAttrPageableMemoryAccess) == 0) {
    check_refused(Errc::unsupported, {"\"add\"", "pageable"}, [&] { run(g); });
  } else {
    run(g);
    CHECK(memory[0] == 2);
  }
}

TEST_CASE("checked mode finds a borrowed buffer that was freed", "[gpu]") {
  unsigned* raw = nullptr;
  REQUIRE(cudaMalloc(&raw, sizeof *raw) == cudaSuccess);
  const GraphDef g;
  g.launch({}, store, Buffer<unsigned>::borrow(raw, 1), 1U).named("store");
  GraphExec exec = g.instantiate(place(), {.checked = true});
  run(exec);
  REQUIRE(cudaFree(raw) == cudaSuccess);
  check_refused(Errc::bad_argument, {"\"store\"", "argument 0", "freed"}, [&] { run(exec); });
}

TEST_CASE("rebind moves an empty slice at the end, and a pointer that is a fill's value") {
  const auto from = filled(4, 1U);
  const auto to = filled(4, 2U);
  const Buffer<unsigned*> table{place(), 1};
  const GraphDef g;
  const KernelNode end = g.for_each(0, Add{}, from.slice(4, 0), 1U);
  g.fill(table, from.data() + 1);
  CHECK(g.rebind(from, to) == 2);
  CHECK(end.arg<unsigned*>(0) == to.data() + 4);
  run(g);
  CHECK(table.to_vector()[0] == to.data() + 1);
}

TEST_CASE("where two arrays touch, rebind refuses a pointer that may be either's until it is told") {
  const Buffer<unsigned> arena{place(), {1U, 2U, 30U, 40U}};
  const Buffer<unsigned> lower = arena.slice(0, 2);
  const Buffer<unsigned> upper = arena.slice(2, 2);
  const Buffer<unsigned> other{place(), {500U, 600U}};
  const Buffer<unsigned> out{place(), 1};
  const auto sum_of = [&](const GraphDef& g) {
    out.assign({0U});
    run(g);
    return first_of(out);
  };

  const GraphDef range;
  range.for_each(1, AddRange{}, out, lower.data(), lower.data() + 2).named("range");
  check_refused(Errc::bad_argument, {"\"range\"", "argument 2", "buffer begins", "pointer_pairs"},
                [&] { range.rebind(upper, other); });
  check_refused(Errc::bad_argument, {"\"range\"", "argument 2", "buffer ends"},
                [&] { range.rebind(lower, other); });
  CHECK(range.rebind(upper, other, {PointerPairs::ranges}) == 0);
  CHECK(sum_of(range) == 3);
  CHECK(range.rebind(lower, other, {PointerPairs::ranges}) == 1);
  CHECK(sum_of(range) == 1100);

  const GraphDef arrays;
  arrays.for_each(1, AddBoth{}, out, lower.data(), upper.data(), 2);
  check_refused(Errc::bad_argument, {"argument 2"}, [&] { arrays.rebind(upper, other); });
  const GraphDef told = arrays.clone();
  CHECK(told.rebind(lower, other, starts) == 1);
  CHECK(sum_of(told) == 1170);
  CHECK(arrays.rebind(upper, other, starts) == 1);
  CHECK(sum_of(arrays) == 1103);

  const GraphDef apart;
  apart.for_each(1, AddAround{}, lower.data(), out, lower.data() + 2);
  check_refused(Errc::bad_argument, {"argument 2", "buffer ends"}, [&] { apart.rebind(lower, other); });
  CHECK(apart.rebind(upper, other, {PointerPairs::ranges}) == 0);
  CHECK(apart.rebind(lower, other, {PointerPairs::ranges}) == 1);
  CHECK(sum_of(apart) == 1100);

  const GraphDef alone;
  alone.for_each(1, AddFrom{}, out, upper.data());
  check_refused(Errc::bad_argument, {"argument 1", "pointer_pairs"}, [&] { alone.rebind(upper, other); });
}

TEST_CASE("a pointer that may be an end can be rebound to a Param, until that moves") {
  const Buffer<unsigned> arena{place(), {1U, 2U, 30U, 40U}};
  const Buffer<unsigned> out{place(), 1};
  const Param input{arena.slice(0, 2)};
  const GraphDef g;
  g.for_each(1, AddRange{}, out, arena.data(), arena.data() + 2).named("range");
  CHECK(g.rebind(input.get(), input) == 1);
  GraphExec exec = g.instantiate(place());
  CHECK(after(Route::unchanged, exec, g, out) == 3);
  input.set(filled(2, 5U));
  check_refused(Errc::bad_argument, {"\"range\"", "moved", "pointer_pairs"}, [&] { exec.update(g); });
  input.set(arena.slice(0, 2));
  CHECK(after(Route::unchanged, exec, g, out) == 3);
}

TEST_CASE("rebind refuses an address in a table, until the table holds the new one") {
  const auto from = filled(1, 1U);
  const auto to = filled(1, 2U);
  const auto out = filled(1, 0U);
  std::array<unsigned*, 1> staged{from.data()};
  const auto table = filled(1, static_cast<unsigned*>(nullptr));
  const bool uploaded = GENERATE(false, true);
  const GraphDef g;
  const Node reader = g.for_each(1, AddThroughTable{}, out, table);
  g.fill(from, 7U) >> reader;
  uploaded ? static_cast<void>(g.copy(table, staged) >> reader) : table.assign(staged);
  check_refused(Errc::bad_argument, {"holds an address", "store the new"}, [&] { g.rebind(from, to); });
  staged[0] = to.data();
  if (!uploaded) table.assign(staged);
  CHECK(g.rebind(from, to) == 1);
  run(g);
  CHECK(first_of(out) == 7);
}

TEST_CASE("rebind keeps the alignment that a kernel was captured with", "[gpu]") {
  const Buffer<unsigned> words{place(), {0U, 1U, 2U, 3U, 4U, 5U, 6U, 7U}};
  const Buffer<unsigned> out{place(), 1};
  const auto word = [&](std::size_t i) { return words.slice(i, 1); };
  const GraphDef g;
  g.capture([&](cudaStream_t stream) { add_first<<<1, 1, 0, stream>>>(out.data(), words.data() + 2); });
  check_refused(Errc::bad_argument, {"add_first", "aligned to 8"},
                [&] { g.rebind(word(2), word(3), starts); });
  CHECK(g.rebind(word(2), word(4), starts) == 1);
  const Param input{word(6)};
  CHECK(g.rebind(word(4), input) == 1);
  GraphExec exec = g.instantiate(place());
  CHECK(after(Route::unchanged, exec, g, out) == 6);
  input.set(word(7));
  check_refused(Errc::bad_argument, {"add_first", "aligned to 8"}, [&] { exec.update(g); });
}

TEST_CASE("where two arrays touch, an empty slice that ends a range goes with that range") {
  const Buffer<unsigned> arena{place(), {1U, 2U, 30U, 40U, 0U}};
  const bool aliases = GENERATE(false, true);
  const auto part = [&](std::size_t at) {
    return aliases ? Buffer<unsigned>::borrow(arena.data() + at, 2) : arena.slice(at, 2);
  };
  const std::array parts{part(0), part(2)};
  const Buffer<unsigned> other{place(), {500U, 600U}};
  const std::size_t used = GENERATE(0U, 1U);
  const std::size_t first_size = GENERATE(0U, 2U);
  CAPTURE(aliases, used, first_size);
  const auto out = filled(1, 0U);
  const GraphDef g;
  g.for_each(1, AddRange{}, out, parts[used].slice(0, first_size), parts[used].slice(2, 0));
  REQUIRE(g.rebind(parts[1 - used], other) == 0);
  CHECK(g.rebind(parts[used], other) == 1);
  CHECK(g.rebind(other, arena.slice(1, 2)) == 1);
  CHECK(g.rebind(arena.slice(1, 2), other) == 1);
  run(g);
  CHECK(first_of(out) == 1100);
}

TEST_CASE("rebind tells a captured range's end from the allocation that follows it", "[gpu]") {
  constexpr std::size_t n = 128;
  std::vector<Buffer<unsigned>> blocks;
  const auto touch = [](const auto& a, const auto& b) { return a.data() + n == b.data(); };
  while (blocks.size() < 4096 && (blocks.size() < 2 || !touch(blocks.end()[-2], blocks.back())))
    blocks.push_back(filled(n, 1U));
  const Buffer<unsigned> lower = blocks.end()[-2];
  const Buffer<unsigned> upper = blocks.back();
  // compute-sanitizer pads allocations.
  if (sanitized()) return;
  REQUIRE(touch(lower, upper));
  const auto other = filled(n, 2U);
  const GraphDef g;
  g.capture([&](cudaStream_t stream) {
    add_range<<<1, 1, 0, stream>>>(nullptr, {0, lower.data()}, lower.data() + n);
  });
  check_refused(Errc::bad_argument, {"add_range", "argument 2"}, [&] { g.rebind(upper, other); });
  CHECK(g.rebind(upper, other, {PointerPairs::ranges}) == 0);

  const GraphDef unlike;
  unlike.capture([&](cudaStream_t stream) { add_first<<<1, 1, 0, stream>>>(lower.data(), upper.data()); });
  CHECK(unlike.rebind(upper, other, {PointerPairs::ranges}) == 1);
  run(unlike);
  CHECK(first_of(lower) == 3);
}

TEST_CASE("an end that a capture found at the start of its next buffer is in doubt too", "[gpu]") {
  const auto arena = filled(8, 1U);
  const Buffer<unsigned> lower = arena.slice(0, 4);
  const auto out = filled(1, 0U);
  const GraphDef g;
  g.capture([&](cudaStream_t s, const unsigned* in,
                unsigned*) { add_range<<<1, 1, 0, s>>>(out.data(), {0, in}, in + 4); },
            lower, arena.slice(4, 4));
  const auto other = filled(4, 2U);
  check_refused(Errc::bad_argument, {"argument 2", "pointer_pairs"}, [&] { g.rebind(lower, other); });
  CHECK(g.rebind(lower, other, {PointerPairs::ranges}) == 1);
  run(g);
  CHECK(first_of(out) == 8);
}

TEST_CASE("a captured kernel's integers may be addresses", "[gpu]") {
  const auto arena = filled(4, 1U);
  const auto out = filled(1, 0U);
  const auto first = reinterpret_cast<std::uintptr_t>(arena.data());
  const GraphDef g;
  g.capture([&](cudaStream_t stream) { add_length<<<1, 1, 0, stream>>>(out.data(), first, first + 8); });
  check_refused(Errc::bad_argument, {"add_length", "argument 2"},
                [&] { g.rebind(arena.slice(2, 2), filled(2, 0U)); });

  const auto node = g.nodes().front().as<KernelNode>();
  node.set_arg(0, out);
  node.set_arg(1, 0);
  node.set_arg(2, value_at(Buffer<std::uintptr_t>{place(), 1}));
  CHECK(unknown_accesses(g).size() == 1);
}

TEST_CASE("rebind moves a node that takes only the end of a buffer") {
  // Its size leaves a gap before the next allocation.
  const auto from = filled(5, 1U);
  const auto to = filled(5, 2U);
  const GraphDef g;
  const KernelNode node = g.for_each(0, Add{}, from.data() + 5, 1U);
  CHECK(g.rebind(from, to) == 1);
  CHECK(node.arg<unsigned*>(0) == to.data() + 5);
}
