// The decoder with a random batch of 1 to 64 at each position, through a Recorder whose tasks are the
// matrix products.

#define ANY_BATCH

#include <malloc.h>

#include <numeric>
#include <random>

#include "common/compare.hpp"
#include "decoder/baselines.hpp"

namespace example {
namespace {

using cudag::Buffer;

class RecordedModel : public Model {
 public:
  /// `Model::forward`, call for call.
  void record(cudag::Recorder& recorder, int batch, int position, const Buffer<half>& cache) const {
    const auto normalize = [&] { recorder.launch({batch, width}, add_and_normalize, residual_, delta_, x_); };
    const auto multiply = [&](const Matrix& matrix, const Halves& in, const Halves& out) {
      // The handle's modes never change, so a capture can serve again.
      recorder.stream_task({.remember = true}, product, blas_.get(), matrix.weights, in, out, matrix.outputs,
                           matrix.inputs, batch);
    };
    const cudag::Dim each_head{heads, batch};
    recorder.launch({batch, width}, embed<int>, sequences_, embedding_.weights, residual_, delta_, position);
    for (int i = 0; i < layers; ++i) {
      const Layer& layer = layers_[i];
      normalize();
      multiply(layer.query, x_, query_);
      multiply(layer.key, x_, key_);
      multiply(layer.value, x_, value_);
      recorder.launch({each_head, warp}, rotate_and_append<int, half*>, pairs(query_), pairs(key_),
                      pairs(value_), i, position, cache);
      recorder.launch({each_head, {warp, attention_warps}}, attend<int, half*>, sequences_, pairs(query_),
                      pairs(x_), i, position, cache);
      multiply(layer.out, x_, delta_);
      normalize();
      multiply(layer.gate, x_, gate_);
      multiply(layer.up, x_, up_);
      recorder.device_for_each(batch * hidden_width, Gate{}, gate_, up_);
      multiply(layer.down, up_, delta_);
    }
    normalize();
    multiply(head_, x_, logits_);
    recorder.launch({batch, width}, pick<int>, logits_, sequences_, picks_, position);
  }
};

struct RecordingDecoder {
  const RecordedModel& model;
  cudag::Recorder recorder;

  void step(int batch, int position, const Buffer<half>& cache) {
    model.record(recorder, batch, position, cache);
    recorder.submit();
  }
};

/// In MiB, on the host's heap and on the device.
std::array<double, 2> memory_in_use() {
  std::size_t free = 0;
  std::size_t all = 0;
  check(cudaMemGetInfo(&free, &all));
  const struct mallinfo2 heap = mallinfo2();
  return {static_cast<double>(heap.uordblks + heap.hblkhd) / (1U << 20U),
          static_cast<double>(all - free) / (1U << 20U)};
}

void decode(Form form) {
  // Each size comes twice, in a random order.
  std::vector<int> batches(form == Form::quick ? 16 : 2 * largest_batch);
  for (std::size_t i = 0; i < batches.size(); ++i) batches[i] = 1 + static_cast<int>(i * 9 % largest_batch);
  std::ranges::shuffle(batches, std::mt19937{1});
  const RecordedModel model;
  const Buffer<half> cache{model.stream(), batches.size() * cache_per_position};
  const Buffer<float> transcript{cudag::Host{}, 2 * std::reduce(batches.begin(), batches.end())};

  const auto pass_of = [&](auto& decoder) {
    return [&](Stopwatch& host) {
      float* out = transcript.data();
      for (int position = 0; const int batch : batches) {
        host.time([&] { decoder.step(batch, position++, cache); });
        model.stream().sync();
        for (int row = 0; row < batch; ++row) {
          *out++ = static_cast<float>(model.picked(row).token);
          *out++ = model.picked(row).logit;
        }
      }
      return batches.size();
    };
  };

  StreamDecoder plain{model};
  RecapturingDecoder recapturing{model};
  HandWrittenDecoder hand_written{model};
  RecordingDecoder recording{model, cudag::Recorder{model.stream()}};
  RecordingDecoder patching{model, cudag::Recorder{model.stream(), {.device_patching = true}}};
  const std::vector<Method> methods{{"plain streams", pass_of(plain)},
                                    {"capture again, an exec for each size", pass_of(recapturing)},
                                    {"hand-written, an exec for each size", pass_of(hand_written)},
                                    {"Recorder", pass_of(recording)},
                                    {"Recorder with device_patching", pass_of(patching)}};
  std::puts("MiB that each takes in its first two passes, on the host and on the device:");
  for (const Method& method : methods) {
    const std::array before = memory_in_use();
    Stopwatch unused;
    for (int pass = 0; pass < 2; ++pass) method.pass(unused);
    const std::array after = memory_in_use();
    std::printf("  %-36s %10.1f %10.1f\n", method.name, after[0] - before[0], after[1] - before[1]);
  }
  const auto timings = compare(form, transcript, 0.0F, methods);
  print(timings, "position");
  const cudag::RecorderStats stats = recording.recorder.stats();
  std::printf("The recorder kept %zu execs and %zu captures, and instantiated in %zu of %zu steps\n",
              stats.cache.size + 1, stats.task_captures, stats.rebuilt, stats.steps);
  print_target("Less host time than capturing again", timings[1].host / timings[3].host, 10);
  print_target("The same with device_patching", timings[1].host / timings[4].host, 10);
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) { return example::run(argc, argv, example::decode); }
