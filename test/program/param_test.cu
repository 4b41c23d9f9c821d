#include "support/functors.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct View {
  unsigned* out;
  const unsigned* in;
  std::size_t factor;  // As wide as a pointer, so that no padding takes part in comparing.
};

struct AddView {
  __host__ __device__ void operator()(std::size_t i, View view) const {
    view.out[i] += view.in[i] * static_cast<unsigned>(view.factor);
  }
};

struct WriteSum {
  __host__ __device__ void operator()(std::size_t i, unsigned* out, unsigned left, unsigned right) const {
    out[i] = left + right;
  }
};

}  // namespace

TEST_CASE("a Param that is set again and again follows what happens to its users in between") {
  const auto out = filled(4, 0U);
  const auto elsewhere = filled(1, 0U);
  const Param<unsigned> often{0};
  const GraphDef g;
  const KernelNode first = g.for_each(1, WriteSum{}, out.slice(0, 2), often, 100U);
  const KernelNode second = g.for_each(1, WriteSum{}, out.slice(2, 1), often, often);
  const KernelNode third = g.for_each(1, WriteSum{}, out.slice(3, 1), 300U, often);
  GraphExec exec = g.instantiate(place());
  const auto check_values = [&](const std::vector<unsigned>& with_seven) {
    exec.update(g);
    for (const unsigned value : {1U, 2U, 3U, 7U}) {
      often.set(value);
      CHECK(exec.update(g).route == Route::patched);
    }
    out.assign({0U, 0U, 0U, 0U});
    run(exec);
    CHECK(out.to_vector() == with_seven);
  };
  check_values({107, 0, 14, 307});
  first.set_arg(2, 200U);
  check_values({207, 0, 14, 307});
  first.set_count(2);
  check_values({207, 207, 14, 307});
  second.set_arg(1, Param<unsigned>{50});
  check_values({207, 207, 57, 307});
  second.set_arg(1, Param<unsigned>{50});
  check_values({207, 207, 57, 307});
  second.set_enabled(false);
  check_values({207, 207, 0, 307});
  second.set_enabled(true);
  check_values({207, 207, 57, 307});
  third.set_arg(0, elsewhere);
  check_values({207, 207, 57, 0});
  CHECK(first_of(elsewhere) == 307);
  const GraphDef other;
  other.join();
  exec.update(other);
  first.set_arg(2, 400U);
  check_values({407, 407, 57, 0});
  first.destroy();
  check_values({0, 0, 57, 0});
}

TEST_CASE("a Param changes its users in every graph, and only them") {
  const auto out = filled(4, 0U);
  const Param<int> amount{1};
  const Param<int> count{2};
  const GraphDef g;
  g.fill(out, amount) >> g.for_each(count, Add{}, out, amount) >> g.for_each(1, Add{}, out, 100);
  GraphExec one = g.instantiate(place());
  const GraphDef copy = g.clone();
  GraphExec two = copy.instantiate(place());
  amount.set(5);
  CHECK(one.update(g).driver_calls == 2);
  run(two);
  CHECK(out.to_vector() == std::vector<unsigned>{102, 2, 1, 1});
  count.set(3);
  CHECK(two.update(copy).driver_calls == 2);
  run(two);
  CHECK(out.to_vector() == std::vector<unsigned>{110, 10, 10, 5});
  count.set(-1);
  check_refused(Errc::bad_argument, {"negative"}, [&] { two.update(copy); });
  count.set(3);
  CHECK(two.update(copy).route == Route::unchanged);
}

TEST_CASE("a pack is evaluated again when what it takes changes") {
  const auto out = filled(2, 0U);
  const Param<Buffer<unsigned>> in{filled(2, 1U)};
  const Param<unsigned> factor{2};
  const GraphDef g;
  const auto scratch = g.allocate<unsigned>(2);
  const auto view = [](unsigned* to, const unsigned* from, unsigned by) { return View{to, from, by}; };
  scratch.node() >> g.copy(scratch, in) >> g.for_each(2, AddView{}, pack(view, out, scratch, factor)) >>
      g.deallocate(scratch);
  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(exec.update(g.clone()).route == Route::unchanged);
  factor.set(10);
  in.set(filled(2, 3U));
  exec.update(g);
  run(exec);
  run(g.clone());
  CHECK(first_of(out) == 62);
  in.set(filled(3, 3U));
  check_refused(Errc::bad_argument, {"8 bytes", "12"}, [&] { exec.update(g); });
}

TEST_CASE("a Param that fails at one of its users changes none of them") {
  const auto out = filled(3, 0U);
  const Param<unsigned> amount{1};
  const auto checked = [](unsigned value) {
    if (value == 13) throw Error{Errc::bad_argument, "unlucky"};
    return value;
  };
  const auto view = [=](unsigned* to, const unsigned* from, unsigned by) {
    return View{to, from, checked(by)};
  };
  const GraphDef g;
  g.for_each(1, Add{}, out.slice(0, 1), amount);
  const Node disabled = g.for_each(1, Add{}, out.slice(1, 1), amount);
  g.for_each(1, AddView{}, pack(view, out.slice(2, 1), filled(1, 1U), amount)).named("packed");
  disabled.set_enabled(false);
  GraphExec exec = g.instantiate(place());
  amount.set(13);
  check_refused(Errc::bad_argument, {"packed", "unlucky"}, [&] { exec.update(g); });
  run(exec);
  CHECK(out.to_vector() == std::vector<unsigned>{1, 0, 1});
  amount.set(20);
  CHECK(exec.update(g).nodes_changed == 3);
  CHECK(exec.changed_nodes().size() == 3);
  disabled.set_enabled(true);
  exec.update(g);
  run(exec);
  CHECK(out.to_vector() == std::vector<unsigned>{21, 20, 21});
}

TEST_CASE("a Param reaches the execs that are left, in whatever order the others went") {
  const auto out = filled(1, 0U);
  const Param<unsigned> amount{0};
  const GraphDef g;
  g.for_each(1, Add{}, out, amount);
  std::vector<GraphExec> execs;
  for (int i = 0; i < 7; ++i) execs.push_back(g.instantiate(place()));
  for (const int going : {2, 5, 0, 2, 2, 0}) {
    execs.erase(execs.begin() + going);
    amount.set(amount.get() + 1);
    for (GraphExec& exec : execs) CHECK(exec.update(g).nodes_changed == 1);
  }
}
