#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

template <class D, class S>
concept Copyable =
    requires(GraphDef g, D&& dst, S&& src) { g.copy(std::forward<D>(dst), std::forward<S>(src)); };

template <class... A>
concept Addable = requires(GraphDef g, A... args) { g.for_each(1, Add{}, args...); };

}  // namespace

static_assert(Copyable<Buffer<int>, std::vector<int>&> && Copyable<std::span<int>, const std::vector<int>&>);
static_assert(!Copyable<Buffer<int>, std::vector<int>> && !Copyable<std::vector<int>, Buffer<int>>,
              "temporaries");
static_assert(!Copyable<const std::vector<int>&, Buffer<int>> && !Copyable<Buffer<int>, Buffer<float>>);
static_assert(Addable<Buffer<unsigned>, int> && !Addable<Buffer<unsigned>> && !Addable<Buffer<float>, int>);

TEST_CASE("a wrong argument or operand is refused by name, and changes nothing") {
  const Buffer<unsigned> out{Host{}, 4};
  const GraphDef g;
  const auto add = g.for_each(1, Add{}, out, 2).named("add");
  check_refused(Errc::bad_argument, {"argument 1 of \"add\"", "Append"}, [&] { add.set_arg(1, Append{}); });
  check_refused(Errc::bad_argument, {"cannot hold"}, [&] { add.set_arg(1, -1); });
  check_refused(Errc::bad_argument, {"const"},
                [&] { add.set_arg(0, static_cast<const unsigned*>(nullptr)); });
  check_refused(Errc::bad_argument, {"no argument 2"}, [&] { add.set_arg(2, 1U); });
  check_refused(Errc::bad_argument, {"functor"}, [&] { add.set_functor(Append{}); });
  check_refused(Errc::bad_argument, {"double"}, [&] { (void)add.arg<double>(1); });
  CHECK(add.arg<unsigned*>(0) == out.data());
  CHECK(add.arg<unsigned>(1) == 2);

  const auto copy = g.copy(out.slice(0, 2), out.slice(2, 2)).named("copy");
  check_refused(Errc::bad_argument, {"\"copy\"", "8 bytes", "16"}, [&] { copy.set_src(out); });
  check_refused(Errc::bad_argument, {"overlap"}, [&] { copy.set_src(out.slice(1, 2)); });
  check_refused(Errc::bad_argument, {"float"}, [&] { copy.set_src(Buffer<float>{Host{}, 2}); });
  check_refused(Errc::bad_argument, {"null"}, [&] { g.host(static_cast<void (*)()>(nullptr)); });
  CHECK(g.size() == 2);
}
