#include <algorithm>
#include <array>

#include "process/child.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

template <class F>
bool throws(Errc code, std::string_view part, const F& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code() == code && std::string_view{error.what()}.find(part) != std::string_view::npos;
  }
  return false;
}

}  // namespace

TEST_CASE("a child that has threads of its own exits, though its parent has used cudag") {
  const bool still_running = GENERATE(false, true);
  run(GraphDef{});
  CHECK(status_of_child([still_running] {
          std::thread thread{[still_running] { sleep(still_running ? 100 : 0); }};
          still_running ? thread.detach() : thread.join();
          return true;
        }) == 0);
}

TEST_CASE("a child can use and destroy an exec and an idle stream of its parent's, on the host") {
  int count = 0;
  std::optional<Stream> used{Host{}};
  std::optional<Stream> unused{Host{}};
  const GraphDef g;
  g.host([&count] { ++count; });
  GraphExec exec = g.instantiate(Host{});
  const auto count_after_a_launch = [&] {
    exec.launch(*used);
    used->sync();
    return count;
  };
  CHECK(count_after_a_launch() == 1);
  CHECK(status_of_child([&] {
          const bool counted = count_after_a_launch() == 2;
          used.reset();
          unused.reset();
          return counted;
        }) == 0);
  CHECK(count_after_a_launch() == 2);
}

TEST_CASE("a child releases what its own updates displace") {
  run(GraphDef{});
  CHECK(status_of_child([] {
          auto owned = std::make_shared<int>();
          const std::weak_ptr watch = owned;
          const GraphDef g;
          const HostNode node = g.host([owned = std::move(owned)] {});
          GraphExec exec = g.instantiate(Host{});
          node.set_callable([] {});
          exec.update(g);
          return eventually([&] { return watch.expired(); });
        }) == 0);
}

TEST_CASE("a child is refused a wait for work that only its parent runs") {
  const Stream stream{Host{}};
  Gate gate{stream};
  const Event after = stream.record();
  CHECK(status_of_child([&] {
          return throws(Errc::unsupported, "forked", [&] { stream.sync(); }) &&
                 throws(Errc::unsupported, "forked", [&] { after.sync(); });
        }) == 0);
  gate.open();
  CHECK_NOTHROW(stream.sync());
}

TEST_CASE("the child of a process that has used a device is told why it has none", "[gpu]") {
  run(GraphDef{});
  CHECK(status_of_child([] {
          return default_location().is_host() && Buffer<int>{Host{}, {3}}.to_vector()[0] == 3 &&
                 throws(Errc::no_device, "forked", [] { Stream{Device{0}}; });
        }) == 0);
}

TEST_CASE("a child is refused the pinned and managed memory of its parent", "[gpu]") {
  const Buffer<int> inherited =
      GENERATE(false, true) ? Buffer<int>{ManagedBuffer<int>{1}} : Buffer<int>{Host{}, 1};
  inherited.assign({1});
  const Stream stream{Host{}};
  const GraphDef filling;
  const auto fill = filling.fill(inherited, 7).named("fill");
  const GraphDef through_param;
  const Param<Buffer<int>> param{inherited};
  through_param.host([](int* data) { *data = 7; }, param);
  const GraphDef allocating;
  const auto scratch = allocating.allocate<int>(1);
  scratch.node() >> allocating.fill(scratch, 7);
  std::array execs{filling.instantiate(Host{}), through_param.instantiate(Host{}),
                   allocating.instantiate(Host{})};
  CHECK(status_of_child([&] {
          const auto refused = [](const auto& action) { return throws(Errc::unsupported, "forked", action); };
          if (!std::ranges::all_of(execs,
                                   [&](GraphExec& exec) { return refused([&] { exec.launch(stream); }); }) ||
              !refused([&] { inherited.assign({7}); }) || !refused([&] { (void)inherited.to_vector(); })) {
            return false;
          }
          const Buffer<int> own{Host{}, {2}};
          fill.set_dst(own);
          execs[0].launch(filling, stream);
          return own.to_vector(stream)[0] == 7;
        }) == 0);
  CHECK(inherited.to_vector()[0] == 1);
}
