// Tests on the host what the updater asks of a back end that patches on the device.

#include "broadcasting_backend.hpp"
#include "support/random_rounds.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace cudag::test::randomized;

TEST_CASE("a Param goes in one broadcast to the kernels that take it whole, and singly to its other users") {
  constexpr unsigned direct_users = 10;
  const Buffer<unsigned> sum{Host{}, {0U}};
  const Buffer<unsigned> word{Host{}, {0U}};
  const Param<unsigned> amount{1};
  const GraphDef g;
  std::vector<KernelNode> users;
  Flow chain;
  for (unsigned i = 0; i < direct_users; ++i)
    chain = chain >> users.emplace_back(g.for_each(1, Add{}, sum, amount));
  const IfNode branch = g.if_then(g.condition(1));
  branch.then_body().for_each(1, Add{}, sum, amount);
  const auto hundredfold = pack([](unsigned value) { return 100 * value; }, amount);
  chain >> branch >> g.for_each(1, Add{}, sum, hundredfold) >> g.fill(word, amount);

  const GraphExec owner{Host{}};
  BroadcastingBackend backend{backend_of(owner)};
  WrappedExec exec{backend};
  const Stream stream{Host{}};
  const auto launched_sum = [&] {
    sum.assign({0U});
    exec.launch(stream);
    return sum.to_vector(stream)[0];
  };
  const auto update_with = [&](unsigned value) {
    backend.counts = {};
    amount.set(value);
    return exec.update(g);
  };
  exec.update(g);
  CHECK(update_with(2).nodes_changed == direct_users + 3);
  CHECK(launched_sum() == 2 * (direct_users + 101));
  CHECK(first_of(word) == 2);
  CHECK(backend.counts.sets == 3);
  CHECK(backend.counts.broadcasts == 1);

  SECTION("the list of places serves again") {
    update_with(3);
    CHECK(launched_sum() == 3 * (direct_users + 101));
    CHECK(backend.counts.broadcasts == 1);
    CHECK(backend.counts.lists == 0);
  }
  SECTION("a kernel that stops taking it is left out from then on") {
    users[0].set_arg(1, 1000U);
    update_with(3);
    CHECK(launched_sum() == 1000 + 3 * (direct_users + 100));
    update_with(4);
    CHECK(launched_sum() == 1000 + 4 * (direct_users + 100));
    CHECK(backend.counts.broadcasts == 1);
  }
  SECTION("a kernel that trades it for its value, while a broadcast waits, gets that value") {
    update_with(3);
    users[0].set_arg(1, 3U);
    exec.update(g);
    CHECK(launched_sum() == 3 * (direct_users + 101));
  }
  SECTION("a few users are set singly") {
    for (unsigned i = 2; i < direct_users; ++i) users[i].bypass();
    exec.update(g);
    update_with(3);
    CHECK(launched_sum() == 3 * (2 + 101));
    CHECK(backend.counts.broadcasts == 0);
  }
  SECTION("the same value sends nothing") {
    CHECK(update_with(2).route == Route::unchanged);
    CHECK(launched_sum() == 2 * (direct_users + 101));
    CHECK(backend.counts.sets + backend.counts.broadcasts == 0);
  }
}

TEST_CASE("after any edits, broadcasts reach what takes a Param and nothing else", "[random]") {
  std::map<Route, int> routes;
  std::size_t broadcasts = 0;
  std::size_t lists = 0;
  Features features = features_from_environment();
  features.waits = features.prefetch = false;  // So that the graphs can run in pieces too.
  for_each_seed(4, {40, 70}, features, [&](RandomGraph& model, const Choose& choose) {
    const GraphExec owner{Host{}};
    BroadcastingBackend backend{backend_of(owner)};
    // A piece seldom has enough users of a Param for a broadcast.
    WrappedExec whole{backend};
    WrappedExec cut{backend, {Reshaping::adaptive, 24}};
    Rounds<WrappedExec> rounds{model, choose, routes};
    for (int round = 0; round < 50; ++round) rounds.play(round < 40 ? whole : cut);
    broadcasts += backend.counts.broadcasts;
    lists += backend.counts.lists;
  });
  check_routes(routes);
  if (!usual_seeds()) return;
  CHECK(lists > 0);
  CHECK(broadcasts > lists);
}
