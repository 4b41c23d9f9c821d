#include "inspect/pictures.hpp"
#include "inspect/text.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

std::vector<std::string> differences(const GraphDef& before, const GraphDef& after) {
  std::vector<std::string> all;
  for (const Difference& difference : diff(before, after)) all.push_back(printed(difference));
  return all;
}

}  // namespace

TEST_CASE("diff finds nothing between a graph and its clone") {
  const GraphDef g = every_feature();
  const auto scratch = g.allocate<float>(8);
  g.for_each(8, Scale{}, Param{2.0F}, scratch);
  g.deallocate(scratch);
  g.stream_task([](cudaStream_t, float*) {}, scratch);
  g.record(Event{});
  CHECK(differences(g, g.clone()) == std::vector<std::string>{});
}

TEST_CASE("diff lists the nodes, fields and edges that differ, by name") {
  const auto x = filled(8, 1.0F);
  const GraphDef g;
  const auto fill = g.fill(x, 1.0F).named("fill");
  const auto scale = g.for_each(8, Scale{}, 2.0F, x).named("scale");
  const auto rows = g.launch({}, scale_rows<float>, x, 1.0F).named("rows");
  const auto scratch = g.allocate<int>(4).named("scratch");
  const auto call = g.host([] {}).named("call");
  fill >> scale >> rows >> call;
  const auto inner = g.embed(GraphDef{}).named("child").body().join().named("inner");

  // [snippet: diff-before]
  const GraphDef before = g.clone();
  scale.set_arg(0, 2.5F);
  // [end]
  fill.set_dst(x.slice(0, 4));
  fill.set_value(-1.0F);
  rows.set_config({.block = 64, .priority = -1});
  rows.set_arg(0, x.slice(1, 1));
  scratch.node().set_size_bytes(32);
  call.destroy();
  g.join().named("new");
  inner.set_enabled(false);
  fill.succ() = {rows};
  scale.succ().insert(rows, EdgeKind::programmatic);
  CHECK(differences(before, g) ==
        std::vector<std::string>{
            R"("fill": dst changed from 32 bytes to 16 bytes)", R"("fill": value changed from 1 to -1)",
            R"("scale": argument 0 changed from 2 to 2.5)", R"("rows": block changed from 1 to 64)",
            R"("rows": priority changed from 0 to -1)", R"("rows": argument 0 changed)",
            R"("scratch": size_bytes changed from 16 to 32)", R"("call" was removed)", R"("new" was added)",
            R"(the edge "fill" -> "scale" was removed)",
            R"(the edge "scale" -> "rows" changed from full to programmatic)",
            R"(the edge "fill" -> "rows" was added)",
            R"("inner" in "child": enabled changed from true to false)"});
  const Difference third = diff(before, g).at(2);
  CHECK(third.kind == Difference::Kind::field);
  CHECK(third.field == "argument 0");
  CHECK(third.before == before.counterpart(scale));
  CHECK(third.after == scale);
}

TEST_CASE("diff sees another kind, another graph buffer and another default") {
  const auto describe = [](unsigned variant) {
    const GraphDef g;
    const std::array buffers{g.allocate<int>(4), g.allocate<int>(4)};
    g.fill(buffers.at(variant), 0).named("fill");
    g.switch_on(g.condition(variant), 2 + variant).named("switch");
    (variant == 0 ? Node{g.join()} : Node{g.host([] {})}).named("end");
    return g;
  };
  CHECK(differences(describe(0), describe(1)) ==
        std::vector<std::string>{"the graph: condition defaults changed from {0} to {1}",
                                 R"("fill": dst changed)", R"("switch": branch count changed from 2 to 3)",
                                 R"("end": kind changed from empty to host)"});
}
