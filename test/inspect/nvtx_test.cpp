// Checks the ranges that a tool sees. NVTX_INJECTION64_PATH names nvtx_tool, which NVTX loads once a process.

#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>
#include <cudag/error.hpp>
#include <cudag/graph_def.hpp>

using namespace cudag;

int main() try {
  const char* path = std::getenv("NVTX_INJECTION64_PATH");
  void* tool = path == nullptr ? nullptr : dlopen(path, RTLD_NOW);
  if (tool == nullptr) throw std::runtime_error{"NVTX_INJECTION64_PATH must name nvtx_tool"};
  const auto take_ranges = reinterpret_cast<void (*)(std::string&)>(dlsym(tool, "take_ranges"));
  const auto expect = [&](const std::string& wanted) {
    std::string seen;
    take_ranges(seen);
    if (seen != wanted) throw std::runtime_error{"the tool saw \"" + seen + "\", not \"" + wanted + '"'};
  };

  const Stream stream{Host{}};
  const GraphDef graph;
  graph.host([] {});
  expect("");
  GraphExec exec = graph.instantiate(Host{});
  expect("cudag:instantiate(cudag:update())");
  exec.launch(stream);
  stream.sync();
  expect("cudag:launch()");
  exec.update(graph);
  expect("cudag:update()");

  graph.join();
  try {
    exec.update(graph, in_place);
  } catch (const Error&) {
    expect("cudag:update()");
    return 0;
  }
  throw std::runtime_error{"a new node was not refused in place"};
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
