#pragma once

#include <unistd.h>

#include <cstdio>

#include "support/test.hpp"

// Graphs to draw, and the tools that read a picture back.

namespace cudag::test {

template <class T>
__global__ void scale_rows(T* /*rows*/, T /*factor*/) {}

struct Scale {
  __host__ __device__ void operator()(std::size_t i, float factor, float* x) const { x[i] *= factor; }
};

/// What `command` prints, warnings too, when it reads `input`. It must succeed.
inline std::string filtered(const std::string& command, const std::string& input) {
  std::FILE* file = std::tmpfile();
  REQUIRE(file != nullptr);
  REQUIRE(write(fileno(file), input.data(), input.size()) == std::ssize(input));
  std::FILE* pipe = popen((command + " 2>&1 </dev/fd/" + std::to_string(fileno(file))).c_str(), "r");
  REQUIRE(pipe != nullptr);
  std::string output;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) output += static_cast<char>(c);
  std::fclose(file);
  CAPTURE(command, input, output);
  REQUIRE(pclose(pipe) == 0);
  return output;
}

/// The lines of text in the picture that Graphviz draws, as an XML parser reads them.
inline std::string drawn_text(const std::string& dot) {
  const std::string svg = filtered("dot -Tsvg", dot);
  CHECK(svg.starts_with("<?xml"));
  return filtered(
      "python3 -X utf8 -c 'import sys, xml.etree.ElementTree as x\n"
      "for t in x.parse(sys.stdin).findall(\".//{*}text\"): print(t.text)'",
      svg);
}

/// A run on a GPU machine need not have Graphviz: the pictures are the same there.
inline bool draws() { return place().is_host(); }

inline const std::vector<std::string> awkward_names{R"(say "hi")",           "<b>a</b> & &amp; &#65;",
                                                    R"(back\slash \N \l\)",  "größe 矩阵 🙂",
                                                    "a\"]; n0 -> n1; {x|y}", "`md` %% $$x$$ fa:fa-car"};

inline GraphDef every_feature() {
  const auto x = filled(1024, 1.0F);
  const GraphDef g;
  const auto first =
      g.launch({.grid = {4, 2}, .block = 128, .shared_bytes = 2048}, scale_rows<float>, x, 2.0F);
  const auto second = g.for_each(1024, Scale{}, 3.0F, x).named("second");
  first.succ().insert(second, EdgeKind::programmatic);
  const auto branch = g.if_else(g.condition()).named("branch");
  branch.then_body().while_loop(g.condition()).body().fill(x, 0.0F).set_enabled(false);
  second >> branch >> g.switch_on(g.condition(), 2) >> g.host([] {});
  g.fill(x.slice(0, 1), 5.0F).named("stray");
  return g;
}

}  // namespace cudag::test
