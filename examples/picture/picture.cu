// Sharpens a signal with no hand-written edge, and draws the graph that the data implies.
//
//   picture | dot -Tsvg > pipeline.svg     the graph; needs no GPU
//   picture --mermaid                      the same for Markdown
//   picture --hazards                      with one edge missing
//   picture --profile                      coloured by time on the GPU, with a table on stderr
//   picture --trace > trace.json           the same times, for Perfetto

#include <cudag/cudag.hpp>
#include <iostream>

using namespace cudag;

namespace {

constexpr std::size_t samples = 1 << 20;
constexpr int skipped = 77;  // What test runners take as a skip.

struct Smooth {
  __host__ __device__ void operator()(std::size_t i, const float* in, float* out) const {
    out[i] = (in[(i + samples - 1) % samples] + 2 * in[i] + in[(i + 1) % samples]) / 4;
  }
};

struct Slope {
  __host__ __device__ void operator()(std::size_t i, const float* in, float* out) const {
    out[i] = fabsf(in[(i + 1) % samples] - in[i]);
  }
};

struct Sharpen {
  __host__ __device__ void operator()(std::size_t i, const float* smooth, const float* slope,
                                      float* signal) const {
    signal[i] += slope[i] * (signal[i] - smooth[i]);
  }
};

__global__ void count_down(int* passes, ConditionHandle again) { again.set(--*passes > 0 ? 1 : 0); }

GraphDef describe(Location where) {
  const Buffer<float> input{Host{}, std::vector<float>(samples, 1.0F)};
  const Buffer<float> output{Host{}, samples};
  const Buffer<float> signal{where, samples};
  const Buffer<float> smooth{where, samples};
  const Buffer<float> slope{where, samples};
  const Buffer<int> passes{where, 1};

  const GraphDef g;
  g.copy(signal, input).named("upload");
  g.fill(passes, 8).named("set passes");
  const Condition again = g.condition(1);
  const GraphDef pass = g.while_loop(again).named("refine").body();
  pass.for_each(samples, Smooth{}, signal, smooth).named("smooth");
  pass.for_each(samples, Slope{}, signal, slope).named("slope");
  pass.for_each(samples, Sharpen{}, smooth, slope, signal).named("sharpen");
  pass.launch({}, count_down, passes, again).named("again?");
  g.copy(output, signal).named("download");
  g.host([](const float* result) { std::cerr << "first sample: " << *result << '\n'; }, output)
      .named("report");
  g.order_by_data();
  return g;
}

int show_times(const GraphDef& g, std::string_view mode) {
  if (Device::count() == 0) {
    std::cerr << "skipped: " << mode << " needs a GPU\n";
    return skipped;
  }
  const Stream stream{Device{0}};
  GraphExec exec = g.instantiate(Device{0});
  exec.launch(stream);  // The first launch is slower than the rest.
  Profile times;
  try {
    times = profile(exec, stream);
  } catch (const Error& error) {
    if (error.code() != Errc::unsupported) throw;
    std::cerr << error << '\n';
    times = profile(exec, stream, TimeSource::events);
  }
  std::cerr << times;
  std::cout << (mode == "--trace" ? to_chrome_trace(times) : to_dot(g, times));
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string_view mode = argc > 1 ? argv[1] : "";
  const GraphDef g = describe(default_location());
  if (mode == "--profile" || mode == "--trace") return show_times(g, mode);
  if (mode.empty()) {
    // [snippet: picture]
    std::cout << to_dot(g, {.left_to_right = true});
    // [end]
  } else if (mode == "--mermaid") {
    std::cout << to_mermaid(g);
  } else if (mode == "--hazards") {
    g.find_all("upload").front().succ().clear();
    // [snippet: hazards]
    for (const Hazard& hazard : g.hazards()) std::cerr << hazard << '\n';
    for (const Node& node : unknown_accesses(g)) std::cerr << node << " was not checked\n";
    // [end]
    std::cout << to_dot(g, {.hazards = true});
  } else {
    std::cerr << "usage: picture [--mermaid | --hazards | --profile | --trace]\n";
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
