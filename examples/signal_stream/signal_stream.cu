// Filters a stream of frames: upload, cuFFT, filter, cuFFT and download. Frames alternate between two
// lanes, so that one's copies overlap the other's work, and a notch stage comes and goes meanwhile.
// with_cudag.hpp is the part to read.

#include <array>

#include "common/compare.hpp"
#include "signal_stream/baselines.hpp"
#include "signal_stream/with_cudag.hpp"

namespace example {
namespace {

void filter(Form form) {
  const std::size_t frames = form == Form::quick ? 24 : 200;
  const std::size_t frames_between_changes = frames / 8;
  const Frame input{cudag::Host{}, frames * frame_floats};
  const Frame output{cudag::Host{}, frames * frame_floats};
  for (std::size_t i = 0; i < input.size(); ++i) input.data()[i] = noise(i);
  const std::array<Lane, 2> lanes;

  const auto pass_of = [&](auto& pipelines) {
    return [&](Stopwatch& host) {
      for (std::size_t frame = 0; frame < frames; ++frame) {
        const Request request{.in = input.slice(frame * frame_floats, frame_floats),
                              .out = output.slice(frame * frame_floats, frame_floats),
                              .with_notch = frame / frames_between_changes % 2 == 1};
        const std::size_t lane = frame % pipelines.size();
        lanes.at(lane).stream.sync();  // Here a consumer would take the lane's previous frame.
        host.time([&] { pipelines.at(lane).submit(request); });
      }
      for (const Lane& lane : lanes) lane.stream.sync();
      return frames;
    };
  };

  std::array one_lane{StreamPipeline{lanes[0]}};
  std::array plain{StreamPipeline{lanes[0]}, StreamPipeline{lanes[1]}};
  std::array hand_written{HandWrittenPipeline{lanes[0]}, HandWrittenPipeline{lanes[1]}};
  std::array with_cudag{Pipeline{lanes[0]}, Pipeline{lanes[1]}};
  std::printf("%zu frames of %zu KiB, with a stage added or removed every %zu\n", frames, frame_bytes / 1024,
              frames_between_changes);
  print(compare(form, output, 0.0F,
                {{"plain streams, one lane", pass_of(one_lane)},
                 {"plain streams", pass_of(plain)},
                 {"hand-written graphs", pass_of(hand_written)},
                 {"cudag", pass_of(with_cudag)}}),
        "frame");
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::run(argc, argv, example::filter); }
