#include <functional>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a pack cannot use the exec that is calling it, which stays as it was") {
  const auto out = filled(1, 0U);
  const Stream stream{place()};
  const Param<unsigned> value{1};
  const GraphDef g;
  std::function<void()> meddle = [] {};
  const auto pass_on = [&meddle](unsigned given) {
    meddle();
    return given;
  };
  g.fill(out, pack(pass_on, value));
  GraphExec exec = g.instantiate(place());
  value.set(2);

  const std::vector<std::function<void()>> uses{[&] { exec.update(g); }, [&] { exec.launch(stream); },
                                                [&] { exec.set_cache_size(0); }};
  for (const auto& use : uses) {
    meddle = use;
    check_refused(Errc::unsupported, {"the exec that is calling it"}, [&] { exec.update(g); });
  }
  meddle = [] {};
  run(exec);
  CHECK(first_of(out) == 1);
  exec.update(g);
  run(exec);
  CHECK(first_of(out) == 2);
}

TEST_CASE("the destructor of what a setter displaces sees the edit done, and may edit the graph") {
  const GraphDef g;
  const KernelNode kernel = g.for_each(1, [](std::size_t, unsigned) {}, 0U);
  const FillNode fill = g.fill(filled(1, 0U), 0U);
  std::vector<std::size_t> seen;
  const auto watched = [&](auto read) {
    const std::shared_ptr<void> guard{nullptr, [&, read](void*) {
                                        for (int i = 0; i < 100; ++i) g.join();
                                        seen.push_back(read());
                                      }};
    return pack([guard](unsigned value) { return value; }, 1U);
  };
  kernel.set_arg(0, watched([&] { return kernel.arg<unsigned>(0); }));
  kernel.set_count(watched([&] { return kernel.count(); }));
  fill.set_value(watched([&] { return fill.value<unsigned>(); }));

  kernel.set_arg(0, 7U);
  kernel.set_count(8);
  fill.set_value(9U);
  CHECK(seen == std::vector<std::size_t>{7, 8, 9});
  CHECK(g.size() == 302);
}
