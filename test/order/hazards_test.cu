#include "order/samples.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a hazard names both nodes and the bytes, once") {
  const auto x = filled(16, 0);
  const GraphDef g;
  const auto fill = g.fill(x.slice(0, 8), 1).named("clear");
  const auto add = g.for_each(4, Add{}, x.slice(6, 4), x.slice(6, 4), x.slice(12, 4)).named("add");
  REQUIRE(messages(g) ==
          Strings{"\"clear\" writes and \"add\" reads 8 bytes, [24, 32), of a buffer of 64 bytes on " +
                  to_string(place()) + ", and nothing orders them"});
  CHECK(g.hazards()[0].first == fill);
  CHECK(g.hazards()[0].second == add);
  add >> g.join() >> fill;
  CHECK(g.hazards().empty());
}

TEST_CASE("reads, writes and uses say what a signature cannot") {
  const auto x = filled(4, 0);
  const GraphDef g;
  g.launch({}, takes_pointer, reads(x));
  g.host([] {}).uses(reads(x));
  CHECK(g.hazards().empty());
  g.join().uses(x.slice(3, 1));
  CHECK(g.hazards().size() == 2);
}

TEST_CASE("a Param's buffer counts as it is now") {
  const auto x = filled(4, 0);
  const Param buffer{filled(2, 0)};
  const GraphDef g;
  g.fill(x.slice(3, 1), 1);
  g.fill(buffer, 2);
  CHECK(g.hazards().empty());
  buffer.set(x);
  CHECK(g.hazards().size() == 1);
}

TEST_CASE("spans conflict by address, and pitched operands by row") {
  const Buffer<int> image{Host{}, 64};
  const GraphDef g;
  g.fill(pitched(image, {.width = 4, .height = 8, .row_pitch = 8}), 1);
  const auto right = g.fill(pitched(image.slice(4, 60), {.width = 4, .height = 8, .row_pitch = 8}), 2);
  CHECK(g.hazards().empty());
  std::vector<int> out(2);
  g.copy(out, std::span{image.data() + 60, 2});
  REQUIRE(g.hazards().size() == 1);
  CHECK(g.hazards()[0].first == right);
}

TEST_CASE("the arms of a branch conflict with their neighbours, and not with each other") {
  const auto x = filled(4, 0);
  const auto flag = filled(1, 1U);
  const GraphDef g;
  const Condition condition = g.condition();
  const auto decide = g.set_condition(condition, flag).named("decide");
  const auto branch = g.if_else(condition).named("branch");
  branch.then_body().fill(x, 1).named("one");
  branch.else_body().fill(x, 2);
  CHECK(messages(g) ==
        Strings{"\"decide\" sets and \"branch\" tests the same condition, and nothing orders them"});

  decide >> branch;
  const auto after = g.for_each(4, Add{}, x, x, x);
  REQUIRE(g.hazards().size() == 1);
  CHECK(g.hazards()[0].first == branch);
  CHECK(g.hazards()[0].message.find(" in \"branch\" writes") != std::string::npos);

  branch.then_body().fill(x, 3);
  CHECK(g.hazards().size() == 2);
  g.order_by_data();
  CHECK(g.hazards().empty());
  CHECK(after.pred() == NodeSet{branch});
  run(g);
  CHECK(first_of(x) == 6);
}

TEST_CASE("a disabled node is no hazard, and is still ordered for when it is enabled") {
  const auto x = filled(4, 0);
  const GraphDef g;
  const auto first = g.fill(x, 1);
  const auto second = g.fill(x, 2);
  second.set_enabled(false);
  CHECK(g.hazards().empty());
  g.order_by_data();
  CHECK(first.succ() == NodeSet{second});
}

TEST_CASE("waiting for a word that another branch writes is no hazard") {
  const auto word = filled(1, 0U);
  const GraphDef g;
  g.write_value(word, 1U);
  g.wait_value(word, 1U);
  CHECK(g.hazards().empty());
}

TEST_CASE("a launch-completion edge orders only what came before its first node") {
  const auto x = filled(4, 0);
  const GraphDef g;
  const auto clear = g.fill(x, 0);
  const auto first = g.launch({}, takes_pointer, x);
  const auto second = g.launch({}, takes_pointer, x);
  clear >> first;
  first.succ().insert(second, EdgeKind::launch_completion);
  REQUIRE(g.hazards().size() == 1);
  CHECK(g.hazards()[0].first == first);
  g.order_by_data();
  CHECK(first.succ().kind_of(second) == EdgeKind::full);
  first.succ().insert(second, EdgeKind::programmatic);
  CHECK(g.hazards().empty());
}

TEST_CASE("an exec refuses a hazard by default, and keeps what it ran") {
  const auto x = filled(4, 0);
  const Param other{filled(4, 0)};
  const GraphDef g;
  g.fill(x, 1).named("one");
  g.fill(other, 2).named("two");
  const Location where = place();
  GraphExec exec = g.instantiate(where);
  CHECK(exec.update(g).route == Route::unchanged);
  other.set(x);
  check_refused(Errc::bad_argument, {"hazard", "\"one\"", "\"two\""}, [&] { exec.update(g); });
  check_refused(Errc::bad_argument,
                {"edge", "order_by_data", "reads(b)", "concurrent(b)", "refuse_hazards = false"},
                [&] { return g.instantiate(where); });
  GraphExec racing = g.instantiate(where, {.refuse_hazards = false});
  CHECK(!racing.empty());
  run(exec);
  CHECK(first_of(x) == 1);
  g.order_by_data();
  exec.update(g);
  run(exec);
  CHECK(first_of(x) == 2);
}

TEST_CASE("a shared Param is still watched for each node after its other users have gone") {
  constexpr int count = 24;
  const int kept = GENERATE(0, 7, count - 1);
  const auto x = filled(2 * count, 0);
  const Param<int> shift{0};
  const GraphDef g;
  std::vector<Node> users;
  for (int i = 0; i < count; ++i) {
    // Each user takes the Param twice.
    users.push_back(g.copy(x.slice(shift + 2 * i, 1), filled(2, 0).slice(shift, 1)));
    g.fill(x.slice(2 * i + 1, 1), 1);
  }
  GraphExec exec = g.instantiate(place());
  for (int i = 0; i < count; ++i) {
    if (const int gone = i * 5 % count; gone != kept) users[gone].destroy();
    exec.update(g);
  }
  shift.set(1);
  check_refused(Errc::bad_argument, {"hazard"}, [&] { exec.update(g); });
  shift.set(0);
  CHECK_NOTHROW(exec.update(g));
}

TEST_CASE("an update refuses a slice that a Param moves onto another node's bytes") {
  const auto x = filled(4, 0);
  const Param<int> at{1};
  const GraphDef g;
  const GraphDef body = GENERATE(false, true) ? g.embed(GraphDef{}).body() : g;
  g.fill(x.slice(0, 1), 1);
  body.fill(x.slice(at * 2, 1), 2);
  GraphExec exec = g.instantiate(place());
  at.set(0);
  check_refused(Errc::bad_argument, {"hazard"}, [&] { exec.update(g); });
  at.set(1);
  CHECK(exec.update(g).route == Route::unchanged);
}
