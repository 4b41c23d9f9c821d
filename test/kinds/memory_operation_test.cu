#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("memory operations write a value and wait for one") {
  const Buffer<std::uint64_t> flag{Host{}, {std::uint64_t{0}}};
  const auto out = filled(2, 0U);
  const Stream stream{place()};
  const GraphDef g;
  const auto wait = g.wait_value(flag, 5);
  const auto write = g.write_value(out.slice(0, 1), 7);
  wait >> write;
  GraphExec exec = g.instantiate(place());
  const auto release_with = [&](std::uint64_t value) {
    exec.launch(stream);
    const Event done = stream.record();
    std::this_thread::sleep_for(std::chrono::milliseconds{5});
    CHECK_FALSE(done.ready());
    std::atomic_ref{*flag.data()}.store(value);
    done.sync();
  };
  release_with(6);
  wait.set_until(WaitUntil::equal);
  write.set_value(8);
  write.set_word(out.slice(1, 1));
  CHECK(exec.update(g).route == Route::patched);
  release_with(5);
  wait.set_until(WaitUntil::any_bit);
  wait.set_value(std::uint64_t{1} << 40);
  exec.update(g);
  release_with(std::uint64_t{3} << 39);
  CHECK(out.to_vector() == std::vector<unsigned>{7, 8});
  wait.set_word(Buffer<std::uint64_t>{place(), {std::uint64_t{1} << 40}});
  write.set_value(9);
  *flag.data() = 0;
  exec.update(g, in_place);
  run(exec);
  CHECK(out.to_vector() == std::vector<unsigned>{7, 9});
  CHECK(wait.until() == WaitUntil::any_bit);
  CHECK(wait.word().bytes + write.word().bytes == 12);
  check_refused(Errc::bad_argument, {"one word"}, [&] { g.write_value(out, 1); });
}
