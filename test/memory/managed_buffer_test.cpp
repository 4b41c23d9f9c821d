#include <cuda_runtime.h>

#include <algorithm>
#include <numeric>

#include "support/device.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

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
  SKIP_IF(!takes_hints(gpu), "the device has no concurrent managed access");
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

TEST_CASE("the last prefetch location is the place that was asked for, if all pages agree", "[gpu]") {
  SKIP_IF(!takes_hints(gpu), "the device has no concurrent managed access");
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
  SKIP_IF(!takes_hints(gpu), "the device has no concurrent managed access");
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
