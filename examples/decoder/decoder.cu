// Decodes tokens with a transformer. The position changes at every token, the cache grows, and the
// batch size moves among 1, 2, 4 and 8. with_cudag.hpp is the part to read.

#include <array>

#include "common/compare.hpp"
#include "decoder/baselines.hpp"
#include "decoder/with_cudag.hpp"

namespace example {
namespace {

using cudag::Buffer;

int batch_at(int position) {
  constexpr std::array sizes{1, 2, 4, 8, 4, 8, 2, 1};
  constexpr int tokens_between_changes = 5;
  return sizes.at(position / tokens_between_changes % sizes.size());
}

/// Twice the room, with the same entries.
Buffer<half> grown(const Buffer<half>& cache, const cudag::Stream& stream) {
  const Buffer<half> larger{stream, 2 * cache.size()};
  check(cudaMemcpyAsync(larger.data(), cache.data(), cache.size_bytes(), cudaMemcpyDefault,
                        stream.native_handle()));
  return larger;
}

/// cuBLAS decides how many kernels a product takes.
std::size_t node_count(const Model& model, int batch) {
  const cudag::GraphDef g;
  g.capture({.stream = model.stream()},
            [&](cudaStream_t stream) { model.forward(stream, batch, 0, static_cast<half*>(nullptr)); });
  return g.size();
}

void decode(Form form) {
  constexpr int first_capacity = 8;
  const int positions = form == Form::quick ? 40 : 200;
  const Model model;
  int tokens = 0;
  for (int position = 0; position < positions; ++position) tokens += batch_at(position);
  const Buffer<float> transcript{cudag::Host{}, 2 * tokens};  // Each token and its logit.

  // The host reads each token before it asks for the next, as a server that streams them does.
  const auto pass_of = [&](auto& decoder) {
    return [&](Stopwatch& host) {
      Buffer<half> cache{model.stream(), first_capacity * cache_per_position};
      float* out = transcript.data();
      for (int position = 0; position < positions; ++position) {
        if (position * cache_per_position == cache.size()) cache = grown(cache, model.stream());
        host.time([&] { decoder.step(batch_at(position), position, cache); });
        model.stream().sync();
        for (int row = 0; row < batch_at(position); ++row) {
          *out++ = static_cast<float>(model.picked(row).token);
          *out++ = model.picked(row).logit;
        }
      }
      return positions;
    };
  };

  StreamDecoder plain{model};
  RecapturingDecoder recapturing{model};
  HandWrittenDecoder hand_written{model};
  Decoder with_cudag{model, {.device_patching = true}};
  Decoder node_by_node{model, {}};
  std::printf("%d layers, %d positions, %d tokens; %zu nodes for one row and %zu for %d\n", layers, positions,
              tokens, node_count(model, 1), node_count(model, largest_batch), largest_batch);
  const auto timings = compare(form, transcript, 0.0F,
                               {{"plain streams", pass_of(plain)},
                                {"capture again and update", pass_of(recapturing)},
                                {"hand-written graphs", pass_of(hand_written)},
                                {"cudag", pass_of(with_cudag)},
                                {"cudag without device_patching", pass_of(node_by_node)}});
  print(timings, "position");
  print_target("Less host time than capturing again", timings[1].host / timings[3].host, 10);
  print_target("More tokens a second than plain streams", timings[0].step / timings[3].step, 1);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::run(argc, argv, example::decode); }
