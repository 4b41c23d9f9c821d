// Device facts, managed memory and timing.

#include <cuda.h>

#include <algorithm>
#include <cstring>
#include <latch>
#include <numeric>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

constexpr Device gpu{0};
constexpr std::size_t ints_in_a_block = std::size_t{16} << 10;  // 64 KiB: whole pages on any host.

template <class F>
void on_threads(int count, const F& work) {
  std::latch start{count};
  std::vector<std::jthread> threads(static_cast<std::size_t>(count));
  for (int i = 0; i < count; ++i) {
    threads[static_cast<std::size_t>(i)] = std::jthread{[&, i] {
      start.arrive_and_wait();
      work(i);
    }};
  }
}

bool at(std::optional<Location> found, Location expected) { return found == expected; }

bool device_takes_hints() {
  if (!takes_hints(gpu)) WARN("skipped: the device has no concurrent managed access");
  return takes_hints(gpu);
}

static_assert(std::ranges::forward_range<AccessedBy> && std::ranges::sized_range<AccessedBy> &&
              std::ranges::view<AccessedBy> && std::ranges::forward_range<LocationSet>);

}  // namespace

TEST_CASE("compute capabilities compare as versions, and facts are spelled as CUDA's tools spell them") {
  CHECK((ComputeCapability{8, 9} < ComputeCapability{9, 0}));
  CHECK((ComputeCapability{10, 0} > ComputeCapability{9, 0}));
  CHECK(to_string(ComputeCapability{12, 1}) == "12.1");
  Uuid uuid;
  std::iota(uuid.bytes.begin(), uuid.bytes.end(), 0xf0);
  CHECK(to_string(uuid) == "GPU-f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff");
}

TEST_CASE("a bad ordinal says how many devices there are") {
  const std::string count = "this machine has " + std::to_string(Device::count());
  for (const Device device : {Device{-1}, Device{Device::count()}, Device{1000}}) {
    check_refused(Errc::no_device, {count}, [&] { (void)device.compute_capability(); });
    check_refused(Errc::no_device, {count}, [&] { (void)device.name(); });
    check_refused(Errc::no_device, {count}, [&] { (void)device.free_memory_bytes(); });
    check_refused(Errc::no_device, {count}, [&] { device.make_current(); });
    check_refused(Errc::no_device, {count}, [&] { (void)ManagedBuffer<int>{device, 1}; });
  }
}

TEST_CASE("a cached fact is read once, whatever its value") {
  detail::FactCache<4> cache;
  int reads = 0;
  std::size_t index = 0;
  for (const int value : {0, -1, INT32_MIN, INT32_MAX}) {
    const auto read = [&] { return ++reads, cache.remember(index, value); };
    CHECK(cache.find(index, read) == value);
    CHECK(cache.find(index, read) == value);
    ++index;
  }
  CHECK(reads == 4);
  CHECK(cache.find(4, [] { return 7; }) == 7);
}

TEST_CASE("threads that race for a fact agree, and none brings back a replaced value", "[threads]") {
  constexpr std::size_t facts = 2000;
  constexpr int threads = 4;
  detail::FactCache<facts> raced;
  detail::FactCache<facts> replaced;
  std::vector<std::vector<int>> seen(threads);
  on_threads(threads, [&](int thread) {
    for (std::size_t i = 0; i < facts; ++i) {
      seen[thread].push_back(raced.find(i, [&] { return raced.remember(i, thread); }));
      if (thread == 0) replaced.replace(i, -1);
      replaced.find(i, [&] { return replaced.remember(i, thread); });
    }
  });
  CHECK(std::ranges::count(seen, seen[0]) == threads);
  int stale = 0;
  for (std::size_t i = 0; i < facts; ++i) stale += replaced.find(i, [] { return 0; }) != -1 ? 1 : 0;
  CHECK(stale == 0);
}

TEST_CASE("any thread may ask about a device, and gets the same answer", "[threads]") {
  std::vector<std::string> answers(4);
  on_threads(4, [&](int thread) {
    try {
      answers[thread] =
          to_string(Device::current().compute_capability()) + gpu.name() + to_string(gpu.uuid());
    } catch (const Error& error) {
      answers[thread] = error.what();
    }
  });
  CHECK(std::ranges::count(answers, answers[0]) == 4);
  CHECK(answers[0].starts_with("there is no device") == (Device::count() == 0));
}

TEST_CASE("device facts are what the CUDA runtime reports", "[gpu]") {
  // [snippet: device-facts]
  const Device device = Device::current();
  const bool has_clusters = device.compute_capability() >= ComputeCapability{9, 0};
  const int warp = device.attribute(cudaDevAttrWarpSize);
  // [end]
  cudaDeviceProp expected{};
  REQUIRE(cudaGetDeviceProperties(&expected, 0) == cudaSuccess);
  CHECK(has_clusters == (expected.major >= 9));
  CHECK(warp == expected.warpSize);
  CHECK((device.compute_capability() == ComputeCapability{expected.major, expected.minor}));
  CHECK(device.name() == expected.name);
  CHECK(std::memcmp(device.uuid().bytes.data(), &expected.uuid, sizeof expected.uuid) == 0);
  CHECK(device.memory_bytes() == expected.totalGlobalMem);
  CHECK(device.multiprocessors() == expected.multiProcessorCount);
  CHECK(std::cmp_equal(device.l2_bytes(), expected.l2CacheSize));
  CHECK(device.attribute(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) == expected.pciBusID);
  check_refused(Errc::bad_argument, {"attribute 0"}, [&] { (void)device.attribute(cudaDeviceAttr{}); });
}

TEST_CASE("facts that can change are never cached", "[gpu]") {
  const auto is_cached = [](cudaDeviceAttr which) {
    const int value = gpu.attribute(which);
    return detail::device_facts[0].find(which, [&] { return value + 1; }) == value;
  };
  CHECK(is_cached(cudaDevAttrWarpSize));
  for (const auto which : {cudaDevAttrClockRate, cudaDevAttrMemoryClockRate, cudaDevAttrComputeMode}) {
    CHECK_FALSE(is_cached(which));
  }
  const Buffer<char> block{gpu, 256 << 20};
  const std::size_t before = gpu.free_memory_bytes();
  const Buffer<char> another{gpu, 256 << 20};
  CHECK(gpu.free_memory_bytes() < before);
}

TEST_CASE("the current device is the thread's own", "[gpu][threads]") {
  const Device last{Device::count() - 1};
  int seen_by_runtime = -1;
  std::optional<Device> seen;
  on_threads(1, [&](int) {
    last.make_current();
    seen = Device::current();
    cudaGetDevice(&seen_by_runtime);
  });
  CHECK((seen == last));
  CHECK(seen_by_runtime == last.ordinal());
  CHECK((Device::current() == gpu));
}

TEST_CASE("sets of locations have the algebra of sets") {
  const LocationSet a{Device{2}, Host{}, Device{2}};
  const LocationSet b = std::vector{Device{2}, Device{5}};
  CHECK((std::vector<Location>(a.begin(), a.end()) == std::vector<Location>{Host{}, Device{2}}));
  CHECK((a | b).size() == 3);
  CHECK(((a & b) == LocationSet{Device{2}}));
  CHECK(((a - b) == LocationSet{Host{}}));
  CHECK(((a ^ b) == LocationSet{Host{}, Device{5}}));
  CHECK(((a & b) < a && a <= a && !(a <= b) && !(a >= b)));
  CHECK_FALSE(a.contains(Host::numa(0)));
  check_refused(Errc::bad_argument, {"NUMA node 1"}, [] { (void)LocationSet{Host::numa(1)}; });
  check_refused(Errc::bad_argument, {"empty"}, [] { (void)LocationSet{}.front(); });
}

TEST_CASE("hints say whether they were skipped, and results are the same either way") {
  const Stream stream{place()};
  const Hint in_stream = takes_hints(place()) ? Hint::applied : Hint::skipped;
  const bool advised = takes_hints(default_location());
  const ManagedBuffer<int> from{ints_in_a_block};
  const ManagedBuffer<int> to{ints_in_a_block};
  std::iota(from.data(), from.data() + from.size(), 0);
  CHECK((from.set_read_mostly() == Hint::applied) == advised);
  CHECK((from.set_preferred_location(place()) == Hint::applied) == advised);
  CHECK(from.accessed_by().insert(Host{}) == advised);
  CHECK(from.read_mostly() == advised);
  CHECK(from.prefetch(place(), stream) == in_stream);
  CHECK(to.discard_prefetch(place(), stream) == in_stream);
  CHECK(ManagedBuffer<int>{}.prefetch(place(), stream) == Hint::skipped);
  const GraphDef graph;
  graph.prefetch(to, place()) >> graph.copy(to, from);
  graph.instantiate(place()).launch(stream);
  stream.sync();
  CHECK((to.to_vector() == from.to_vector()));
  CHECK(to.data()[77] == 77);
  CHECK(to.last_prefetch_location().has_value() == takes_hints(place()));
}

TEST_CASE("a prefetch node gives back its destination, and an equal one is no change") {
  const ManagedBuffer<int> buffer{4};
  const GraphDef graph;
  const PrefetchNode node = graph.prefetch(buffer, Host{});
  for (const Location to : std::vector<Location>{Device{0}, Device{3}, Host::numa(0), Host::numa(3),
                                                 Host::numa_current(), Host{}}) {
    node.set_destination(to);
    CHECK(node.destination() == to);
  }
  GraphExec exec = graph.instantiate(place());
  STATIC_REQUIRE(std::has_unique_object_representations_v<Location>);
  node.set_destination(Host{});
  CHECK(exec.update(graph).route == Route::unchanged);
}

TEST_CASE("a pointer that is not managed, an absent device and a miscounted batch are refused") {
  const Stream stream{place()};
  const ManagedBuffer<int> managed{4};
  int local = 0;
  for (int* pointer : {&local, static_cast<int*>(nullptr)}) {
    check_refused(Errc::bad_argument, {"not to managed"}, [&] { (void)ManagedBuffer<int>{pointer, 1}; });
  }
  check_refused(Errc::bad_argument, {"not to managed"},
                [] { (void)ManagedBuffer<int>{filled(1, 0).data(), 1}; });
  check_refused(Errc::no_device, {"device 50"}, [&] { managed.prefetch(Device{50}, stream); });
  check_refused(Errc::no_device, {"device 50"}, [&] { managed.set_preferred_location(Device{50}); });
  check_refused(Errc::no_device, {"device 50"}, [&] { managed.accessed_by() = {Host{}, Device{50}}; });
  CHECK(managed.accessed_by().empty());
  check_refused(Errc::bad_argument, {"2 buffers, but 1"},
                [&] { prefetch({managed, managed}, {Host{}}, stream); });
}

TEST_CASE("a wrapped pointer's owner lives as long as a node needs it", "[gpu]") {
  int* data = nullptr;
  REQUIRE(cudaMallocManaged(reinterpret_cast<void**>(&data), 1024 * sizeof(int)) == cudaSuccess);
  std::shared_ptr<int> owner{data, cudaFree};
  const std::weak_ptr<int> watcher = owner;
  check_refused(Errc::bad_argument, {"ends"}, [&] { (void)ManagedBuffer<int>{data + 1, 1 << 30}; });
  {
    const GraphDef graph;
    graph.fill(ManagedBuffer<int>{data + 24, 1000, std::move(owner)}, 5);
    run(graph);
    CHECK_FALSE(watcher.expired());
    CHECK(data[1023] == 5);
  }
  CHECK(eventually([&] { return watcher.expired(); }));
}

TEST_CASE("advice is read, set and unset, and holds for a buffer only if it does for every page", "[gpu]") {
  if (!device_takes_hints()) return;
  const Device device = gpu;
  // [snippet: managed-advice]
  const ManagedBuffer<int> table{1 << 18};
  table.set_read_mostly();
  table.set_preferred_location(device);
  table.accessed_by() |= {Host{}, device};
  // [end]
  const ManagedBuffer<int> head = table.slice(0, ints_in_a_block);
  CHECK((table.read_mostly() && at(table.preferred_location(), device) && table.accessed_by().size() == 2));
  head.unset_read_mostly();
  CHECK_FALSE(table.read_mostly());
  CHECK(head.set_preferred_location(Host{}) == Hint::applied);
  CHECK((at(head.preferred_location(), Host{}) && !table.preferred_location()));
  const Hint on_node = head.set_preferred_location(Host::numa(0));
  CHECK(at(head.preferred_location(), on_node == Hint::applied ? Host::numa(0) : Host{}));
  head.unset_preferred_location();
  CHECK_FALSE(head.preferred_location().has_value());
  check_refused(Errc::bad_argument, {"NUMA node 999"}, [&] { head.set_preferred_location(Host::numa(999)); });
}

TEST_CASE("accessed_by is a live set that writes through", "[gpu]") {
  if (!device_takes_hints()) return;
  const ManagedBuffer<int> a{1 << 19};
  const ManagedBuffer<int> b{1 << 19};
  AccessedBy view = a.accessed_by();
  CHECK((a.accessed_by().insert(gpu) && !a.accessed_by().insert(gpu) && view.contains(gpu)));
  CHECK((!view.erase(Host{}) && !view.erase(Host::numa(0))));
  view ^= {Host{}, gpu};
  CHECK((view == LocationSet{Host{}}));
  view |= gpu;
  b.accessed_by() = a.accessed_by();
  a.accessed_by() = a.accessed_by();
  CHECK((b.accessed_by() == view && view.size() == 2));
  view &= {gpu};
  CHECK((view.front() == gpu && view < b.accessed_by() && (b.accessed_by() - view).size() == 1));
  check_refused(Errc::bad_argument, {"NUMA"}, [&] { view.insert({Host{}, Host::numa(0)}); });
  view = b.accessed_by();
  CHECK(a.accessed_by().size() == 1);
  int visits = 0;
  for (const Location location : view) visits += static_cast<int>(view.erase({location, gpu}) > 0) * 10 + 1;
  CHECK(visits == 11);
  a.accessed_by().clear();
  CHECK((a.accessed_by().empty() && b.accessed_by().empty()));
}

TEST_CASE("the last prefetch location is the place that was asked for, if all pages agree", "[gpu]") {
  if (!device_takes_hints()) return;
  const Stream stream{gpu};
  const ManagedBuffer<int> whole{2 * ints_in_a_block};
  const auto head = whole.slice(0, ints_in_a_block);
  const auto tail = whole.slice(ints_in_a_block, ints_in_a_block);
  const auto send = [&](const ManagedBuffer<int>& buffer, Location to) {
    buffer.prefetch(to, stream);
    stream.sync();
    CHECK(at(buffer.last_prefetch_location(), to));
  };
  CHECK_FALSE(whole.last_prefetch_location().has_value());
  send(head, gpu);
  CHECK_FALSE(whole.last_prefetch_location().has_value());
  send(tail, Host{});
  CHECK_FALSE(whole.last_prefetch_location().has_value());
  send(whole, Host::numa(0));
  send(whole, gpu);
  whole.data()[0] = 1;  // It moves the page to the host.
  CHECK(at(whole.last_prefetch_location(), gpu));
  send(whole.slice(0, 1), Host{});
  CHECK(at(whole.slice(1, 1).last_prefetch_location(), Host{}));
}

TEST_CASE("a batch takes one location or one for each buffer, in any stream", "[gpu]") {
  if (!device_takes_hints()) return;
  const Stream stream = GENERATE(true, false) ? Stream{gpu} : Stream{cudaStreamLegacy};
  const ManagedBuffer<int> a{1 << 18};
  const ManagedBuffer<char> b{1 << 20};
  const std::vector many{a, ManagedBuffer<int>{0}, ManagedBuffer<int>{1 << 18}};
  const auto went = [&](Hint hint, const auto& first, Location one, const auto& second, Location other) {
    stream.sync();
    return hint == Hint::applied && at(first.last_prefetch_location(), one) &&
           at(second.last_prefetch_location(), other);
  };
  CHECK(went(prefetch({a, b}, gpu, stream), a, gpu, b, gpu));
  CHECK(went(prefetch({a, b}, {gpu, Host{}}, stream), a, gpu, b, Host{}));
  CHECK(discard({a, b}, stream) == Hint::applied);
  CHECK(went(discard_prefetch(many, std::vector<Location>{Host{}, Host{}, gpu}, stream), a, Host{}, many[2],
             gpu));
  CHECK(went(discard_prefetch({a, b}, gpu, stream), a, gpu, b, gpu));
}

TEST_CASE("a discard spares the neighbours that share a page with its buffer", "[gpu]") {
  const Stream stream{gpu};
  const ManagedBuffer<int> whole{1 << 20};
  std::fill_n(whole.data(), whole.size(), 3);
  whole.prefetch(gpu, stream);
  whole.slice(1, whole.size() - 2).discard(stream);
  whole.slice(1, whole.size() - 2).discard_prefetch(Host{}, stream);
  stream.sync();
  CHECK((whole.data()[0] == 3 && whole.data()[whole.size() - 1] == 3));
}

TEST_CASE("a prefetch node follows updates, and takes managed memory only", "[gpu]") {
  if (!device_takes_hints()) return;
  const ManagedBuffer<int> buffer{ints_in_a_block};
  const GraphDef graph;
  const PrefetchNode node = graph.prefetch(buffer, gpu).named("fetch");
  GraphExec exec = graph.instantiate(gpu);
  const auto after_a_launch = [&] {
    exec.update(graph);
    run(exec);
    return buffer.last_prefetch_location();
  };
  CHECK(at(after_a_launch(), gpu));
  node.set_destination(Host{});
  node.set_enabled(false);
  CHECK(at(after_a_launch(), gpu));
  node.set_enabled(true);
  CHECK(at(after_a_launch(), Host{}));
  node.set_range(filled(4, 0));
  check_refused(Errc::bad_argument, {"fetch", "ManagedBuffer"}, [&] { exec.update(graph); });
}

TEST_CASE("a thread has one flush buffer, which goes when the thread does", "[gpu][threads]") {
  const Stream stream{gpu};
  const auto flush_often = [&] {
    for (int i = 0; i < 8; ++i) flush_l2(stream);
  };
  // The first exec loads cudag's kernels, which stay. So all is done once before memory is counted.
  Gate{stream}.open();
  on_threads(1, [&](int) { flush_often(), stream.sync(); });
  const std::size_t before = gpu.free_memory_bytes();
  const auto buffers = [&] { return (before - std::min(before, gpu.free_memory_bytes())) / gpu.l2_bytes(); };
  std::size_t in_use = 0;
  on_threads(1, [&](int) { flush_often(), stream.sync(), in_use = buffers(); });
  CHECK(in_use == 1);
  for (int round = 0; round < 3; ++round) on_threads(4, [&](int) { flush_often(), stream.sync(); });
  // The driver takes a few MiB of its own for new streams, events and execs, far less than a buffer.
  const auto missing = [&] { return before - std::min(before, gpu.free_memory_bytes()); };
  const std::size_t drivers_own = gpu.l2_bytes() / 4;
  CHECK(missing() < drivers_own);

  Gate gate{stream};
  on_threads(2, [&](int) { flush_often(); });
  CHECK(gate.holding());
  CHECK(buffers() == 2);
  const std::size_t while_queued = missing();
  gate.open();
  stream.sync();
  eventually([&] { return missing() < drivers_own; });
  CAPTURE(while_queued, gpu.l2_bytes());
  CHECK(missing() < drivers_own);
}

TEST_CASE("measure launches as often as its options say, and keeps device time apart") {
  const Stream stream{place()};
  std::size_t launches = 0;
  const GraphDef graph;
  graph.host([&] { ++launches, std::this_thread::sleep_for(std::chrono::milliseconds{1}); });
  GraphExec exec = graph.instantiate(place());
  const Measurement all = measure(exec, stream, {.warmups = 2, .min_samples = 9, .max_samples = 7});
  CHECK((all.samples == 7 && launches == 9));
  CHECK(all.device.min.count() > 0.9);  // A sleep is never shorter than it was asked to be.
  CHECK((all.device.min <= all.device.median && all.device.median <= all.device.max));
  CHECK((all.device.spread <= all.device.max - all.device.min && all.enqueue.median.count() > 0));
  CHECK(measure(exec, stream, {.min_samples = 3, .tolerance = 1e9}).samples == 3);
  CHECK(measure(exec, stream, {.min_samples = 2, .tolerance = 0, .time_limit = {}}).samples == 2);
  check_refused(Errc::bad_argument, {"max_samples"},
                [&] { (void)measure(exec, stream, {.max_samples = 0}); });
  check_refused(Errc::bad_argument, {"tolerance"}, [&] { (void)measure(exec, stream, {.tolerance = -1}); });
  graph.host([] { throw std::domain_error{"no"}; });
  exec.update(graph);
  CHECK_THROWS_AS(measure(exec, stream, {.warmups = 0}), std::domain_error);
}

TEST_CASE("the host has no cache to flush") {
  const Stream stream{Host{}};
  GraphExec exec{Host{}};
  check_refused(Errc::unsupported, {"host"}, [&] { flush_l2(stream); });
  check_refused(Errc::unsupported, {"host"}, [&] { (void)measure(exec, stream, {.cache = Cache::cold}); });
}

TEST_CASE("a cold measurement runs the user's graph", "[gpu]") {
  const Stream stream{gpu};
  const auto data = filled(1024, 0);
  const GraphDef graph;
  graph.fill(data, 4);
  GraphExec exec = graph.instantiate(gpu);
  // [snippet: measure]
  const Measurement cold = measure(exec, stream, {.cache = Cache::cold});
  const Milliseconds on_device = cold.device.median;
  const Milliseconds to_enqueue = cold.enqueue.median;
  // [end]
  CHECK((on_device.count() > 0 && to_enqueue.count() > 0 && cold.samples >= 20 && first_of(data) == 4));
}
