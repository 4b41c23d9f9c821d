// Spreads heat around a ring that is split among all GPUs of one process, with one graph whose nodes
// run on different devices. With a single GPU, two arcs share it. with_cudag.hpp is the part to read.

#include "common/compare.hpp"
#include "many_devices/baselines.hpp"
#include "many_devices/with_cudag.hpp"

namespace example {
namespace {

void diffuse(Form form) {
  const int steps = form == Form::quick ? 20 : 1000;
  const int devices = cudag::Device::count();
  const std::size_t arcs = std::max(2, devices);
  Ring ring;
  for (std::size_t a = 0; a < arcs; ++a) {
    const cudag::Device device{static_cast<int>(a) % devices};
    ring.push_back({device, {{{device, cells + 2}, {device, cells + 2}}}});
  }

  // The whole ring with a ghost at each end, so that every arc's first field is a slice of it.
  const std::size_t total = arcs * cells;
  const cudag::Buffer<float> start{cudag::Host{}, total + 2};
  for (std::size_t i = 0; i < start.size(); ++i) start.data()[i] = noise(i % total);
  const cudag::Buffer<float> result{cudag::Host{}, total};

  const StreamSweeps plain{ring};
  const RawExec hand_written = hand_written_sweeps(ring);
  cudag::GraphExec exec = two_sweeps(ring);
  const cudag::Stream stream{ring[0].device};

  const auto pass_of = [&](auto step) {
    return [&, step](Stopwatch& host) {
      for (std::size_t a = 0; a < arcs; ++a)
        ring[a].fields[0].assign(std::span{start.data() + a * cells, cells + 2});
      for (int i = 0; i < steps; ++i) host.time(step);
      stream.sync();
      for (std::size_t a = 0; a < arcs; ++a) {
        check(cudaStreamSynchronize(plain.stream(a)));
        check(cudaMemcpy(result.data() + a * cells, ring[a].fields[0].data() + 1, cells * sizeof(float),
                         cudaMemcpyDefault));
      }
      return steps;
    };
  };
  std::printf("%zu arcs of %zu cells, %d steps of two sweeps, devices: %d\n", arcs, cells, steps, devices);
  print(compare(form, result, 0.0F,
                {{"plain streams", pass_of([&] { plain.queue(); })},
                 {"hand-written graph",
                  pass_of([&] { check(cudaGraphLaunch(hand_written.get(), stream.native_handle())); })},
                 {"cudag", pass_of([&] { exec.launch(stream); })}}),
        "step");
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::run(argc, argv, example::diffuse); }
