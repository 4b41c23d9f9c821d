#include <algorithm>

#include "inspect/pictures.hpp"
#include "inspect/text.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

TEST_CASE("a picture shows names, kernels, sizes, bodies, disabled nodes and edge kinds") {
  const GraphDef g = every_feature();
  const std::string dot = to_dot(g);
  check_mentions(draws() ? drawn_text(dot) : dot, {"scale_rows<float>", "grid 4x2, block 128, 2 KiB shared",
                                                   "second", "Scale for each of 1024", "programmatic", "then",
                                                   "else", "case 1", "while", "fill 4 KiB", "disabled"});
  check_mentions(dot, {"subgraph cluster_"});
  CHECK(dot.find("hazard") == std::string::npos);
  CHECK(dot == to_dot(g.clone()));
  check_mentions(to_mermaid(g), {"flowchart TB", "scale_rows#60;float#62;", "n0 -.->|programmatic| n1",
                                 "subgraph n2 [\"branch, if\"]", "disabled", "n1 --> n2"});
}

TEST_CASE("a picture marks hazards and chosen nodes") {
  const GraphDef g = every_feature();
  const PictureOptions options{.hazards = true, .marked = {*g.find("second"), Node{}}, .left_to_right = true};
  const std::string dot = to_dot(g, options);
  check_mentions(draws() ? drawn_text(dot) : dot, {"hazard"});
  check_mentions(dot, {"rankdir=LR", "n1 -> n7 [xlabel=hazard", "penwidth=2.5"});
  check_mentions(to_mermaid(g, options),
                 {"flowchart LR", "n1 <-.->|hazard| n7", "linkStyle 5", "stroke-width:3px"});
}

TEST_CASE("any name stays text in a picture") {
  const GraphDef g;
  for (const std::string& name : awkward_names) g.embed(GraphDef{}).named(name).body().join().named(name);
  g.join().named("two\nlines");
  g.join().named(std::string{"nul\0 esc\x1b bad\xff\xc0\x80", 16});
  g.join().named(std::string(40'000, '\\'));

  const std::string mermaid = to_mermaid(g);
  check_mentions(mermaid, {"say #34;hi#34;", "#60;b#62;", "größe 矩阵 🙂", "two\nlines", "fa#58;fa-car"});
  CHECK(mermaid.find_first_of("`&\\%${}") == std::string::npos);
  if (!draws()) return;
  const std::string text = drawn_text(to_dot(g));
  for (const std::string& name : awkward_names) check_mentions(text, {name + '\n'});
  check_mentions(text, {"two\nlines\n", "nul␀ esc␛ bad���\n"});
  CHECK(std::count(text.begin(), text.end(), '\\') == 40'000 + 2 * 4);
}

TEST_CASE("Mermaid is given no keyword, link, tag or placeholder of its own in a name") {
  const auto [name, label] = GENERATE(table<std::string, std::string>({
      {"flip direction LR", "flip directio#110; LR"},
      {"www.example.org", "www#46;example#46;org"},
      {"a_b-c __d__", "a_b-c #95;#95;d#95;#95;"},
      {"—_a_—", "—#95;a#95;—"},
      {"1. a\n\n- b", "1#46; a\n#160;\n#45; b"},
      {"  a  b ", "#160;#160;a #160;b#160;"},
      {"ﬂ°lt¶ß", "ﬂ#8288;°lt¶#8288;ß"},
  }));
  const GraphDef g;
  g.join().named(name);
  const std::string mermaid = to_mermaid(g);
  check_mentions(mermaid, {"n0(\"" + label + "\nempty\")"});
  CHECK(mermaid.find('<') == std::string::npos);
}

TEST_CASE("the driver's dump needs a driver graph") {
  GraphExec exec{place()};
  if (place().is_host())
    return check_refused(Errc::unsupported, {"to_dot"}, [&] { return driver_dot(exec); });
  check_refused(Errc::bad_argument, {"empty"}, [&] { return driver_dot(exec); });
  const GraphDef g;
  g.launch({}, scale_rows<float>, filled(1, 0.0F), 1.0F);
  exec.update(g);
  check_mentions(driver_dot(exec), {"digraph", "scale_rows"});
}

TEST_CASE("a picture folds long chains, but no node that it must show") {
  const GraphDef g;
  const auto x = filled(4, 1.0F);
  std::vector<Node> chain;
  for (int i = 0; i < 30; ++i) {
    chain.push_back(i % 3 == 0 ? Node{g.fill(x, 1.0F)} : g.for_each(4, Scale{}, 2.0F, x));
    if (i > 0) chain[i - 1] >> chain[i];
  }
  chain.front().named(awkward_names[4]);
  const auto boxes = [&](const PictureOptions& options) {
    const std::string mermaid = to_mermaid(g, options);
    return std::ranges::count(mermaid, '(');
  };
  const std::string dot = to_dot(g, {.fold_chains = 5});
  check_mentions(draws() ? drawn_text(dot) : dot,
                 {"30 nodes in a chain", "20 × cudag::test::Scale", "10 × fill"});
  if (draws()) check_mentions(drawn_text(dot), {"from " + awkward_names[4]});
  CHECK((boxes({}) == 30 && boxes({.fold_chains = 30}) == 1 && boxes({.fold_chains = 31}) == 30));
  CHECK(boxes({.marked = {chain[2]}, .fold_chains = 5}) == 4);
  chain[20].set_enabled(false);
  check_mentions(to_mermaid(g, {.fold_chains = 5}),
                 {"20 nodes", "disabled", "9 nodes", "n0 --> n20", "n20 --> n21"});
  chain[9] >> g.fill(x, 2.0F);
  check_mentions(to_mermaid(g, {.fold_chains = 5}), {"10 nodes", "n0 --> n10", "n0 --> n30"});
  check_mentions(to_dot(g, {.hazards = true, .fold_chains = 5}), {"10 nodes", "n10 -> n30 [xlabel=hazard"});
}
