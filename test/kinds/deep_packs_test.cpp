#include <random>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

void store_number(unsigned* out, unsigned value) { *out = value; }

}  // namespace

TEST_CASE("a very long chain of arithmetic is evaluated and destroyed") {
  constexpr unsigned length = 200'000;
  const Param<unsigned> n{1};
  Pack<unsigned> sum = n + 0U;
  for (unsigned i = 1; i < length; ++i) sum = sum + n;
  unsigned out = 0;
  const GraphDef g;
  g.host(store_number, &out, sum);
  n.set(3);
  run(g);
  CHECK(out == 3 * length);
}

TEST_CASE("shared terms, and nodes that take successive terms, cost a bounded number of evaluations each") {
  constexpr unsigned length = 2000;
  constexpr unsigned most_for_each_node = 1000;
  std::size_t evaluations = 0;
  const auto mean = [&evaluations](unsigned a, unsigned b) { return ++evaluations, (a + b) / 2 + 1; };
  const Param<unsigned> start{0};
  std::vector<unsigned> out(length);
  Pack<unsigned> term = start + 0U;
  const GraphDef g;
  Flow chain;
  for (unsigned& cell : out) {
    term = pack(mean, term, term);
    chain = chain >> g.host(store_number, &cell, term);
  }
  GraphExec exec = g.instantiate(Host{});
  start.set(10);
  exec.update(g);
  run(exec);
  CHECK(out.front() == 11);
  CHECK(out.back() == length + 10);
  CHECK(evaluations < std::size_t{length} * most_for_each_node);
}

TEST_CASE("random deep arithmetic gives what plain numbers do, in two execs and a clone") {
  std::mt19937 random{GENERATE(range(1U, 11U))};
  const auto below = [&](std::size_t n) { return static_cast<unsigned>(random() % n); };
  struct Operation {
    unsigned kind;
    std::size_t left;
    std::size_t right;
  };
  constexpr std::size_t inputs = 5;
  std::vector<Param<unsigned>> params;
  std::vector<Pack<unsigned>> terms;
  for (std::size_t i = 0; i < inputs; ++i) terms.push_back(params.emplace_back(below(1000)) + 0U);
  const Buffer<unsigned> arena{Host{}, 10};
  const Param<Buffer<unsigned>> part{arena};
  const auto offset = [](const unsigned* at, const unsigned* first) {
    return static_cast<unsigned>(at - first);
  };
  terms.push_back(pack(offset, part, arena));

  std::vector<Operation> operations;
  std::vector<std::size_t> taken;
  std::vector<unsigned> out(40);
  for (int i = 0; i < 1500; ++i) {
    const Operation next{below(4), terms.size() - 1 - below(3), below(terms.size())};
    const Pack<unsigned> a = terms[next.left];
    const Pack<unsigned> b = terms[next.right];
    const auto narrow = [](long wide, unsigned char low) { return static_cast<unsigned>(wide) ^ low; };
    terms.push_back(next.kind == 0   ? a + b
                    : next.kind == 1 ? a * 3U - b
                    : next.kind == 2 ? a - a / 2U + params[0]
                                     : pack(narrow, a, b));
    operations.push_back(next);
  }
  const GraphDef g;
  for (unsigned& cell : out) g.host(store_number, &cell, terms[taken.emplace_back(below(terms.size()))]);
  terms.clear();

  const GraphDef copy = g.clone();
  std::array execs{g.instantiate(Host{}), copy.instantiate(Host{})};
  for (int round = 0; round < 8; ++round) {
    params[below(inputs)].set(below(1000));
    if (round % 3 == 0) part.set(arena.slice(below(10), 1));
    std::vector<unsigned> values;
    for (const Param<unsigned>& param : params) values.push_back(param.get());
    values.push_back(offset(part.get().data(), arena.data()));
    for (const auto& [kind, left, right] : operations) {
      const unsigned a = values[left];
      const unsigned b = values[right];
      values.push_back(std::array{a + b, a * 3 - b, a - a / 2 + values[0], a ^ (b % 256)}.at(kind));
    }
    const unsigned which = below(2);
    execs.at(which).update(which == 0 ? g : copy);
    run(execs.at(which));
    for (std::size_t i = 0; i < out.size(); ++i) REQUIRE(out[i] == values[taken[i]]);
  }
}

TEST_CASE("an error deep in a chain names the node, and a later value works") {
  const Param<unsigned> divisor{1};
  Pack<unsigned> sum = 6U / divisor;
  for (int i = 0; i < 1000; ++i) sum = sum + 1U;
  unsigned out = 0;
  const GraphDef g;
  g.host(store_number, &out, sum).named("deep");
  GraphExec exec = g.instantiate(place());
  divisor.set(0);
  check_refused(Errc::bad_argument, {"\"deep\"", "zero"}, [&] { exec.update(g); });
  divisor.set(2);
  exec.update(g);
  run(exec);
  CHECK(out == 1003);
}

TEST_CASE("packs past a limit are refused, and the message states it") {
  check_refused(Errc::unsupported, {"4096", "Params"}, [] {
    Pack<int> sum = Param{0} + 0;
    for (std::size_t i = 0; i < 2 * max_pack_params; ++i) sum = sum + Param{1};
  });
  check_refused(Errc::unsupported, {"1024", "one pack"}, [] {
    Pack<int*> at = pack([](int* first) { return first; }, Param<int*>{nullptr});
    for (std::size_t i = 0; i < max_pack_terms; ++i) at = pack([](int* same) { return same; }, at);
  });
}
