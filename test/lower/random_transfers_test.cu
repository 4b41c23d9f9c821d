// Chains of fills and copies with random sizes, alignments and pitches, against plain loops over host memory.

#include <random>

#include "lower/native_nodes.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

using Byte = unsigned char;

struct Flip {
  __host__ __device__ void operator()(std::size_t i, Byte* bytes) const {
    bytes[i] = static_cast<Byte>(bytes[i] * 5 + 1);
  }
};

struct Twelve {
  std::array<unsigned, 3> words;
};

struct RandomTransfer {
  std::size_t to = 0;  // Both number the buffers.
  std::size_t from = 0;
  std::size_t to_offset = 0;
  std::size_t from_offset = 0;
  std::size_t element = 0;  // The bytes of a fill's value, or 0 for a copy.
  PitchedShape to_shape;    // In bytes.
  PitchedShape from_shape;
  std::array<Byte, 16> value{};
  bool enabled = true;
};

class RandomTransfers {
 public:
  explicit RandomTransfers(unsigned seed) : random_{seed} {
    for (std::size_t i = 0; i < buffers_.size(); ++i) {
      expected_[i].resize(capacity);
      std::ranges::generate(expected_[i], [this] { return static_cast<Byte>(random_()); });
      buffers_[i] = {i < 2 ? place() : Location{Host{}}, expected_[i]};
    }
    transfers_.resize(1 + below(6));
    for (RandomTransfer& transfer : transfers_) {
      transfer.element = std::array<std::size_t, 10>{0, 0, 0, 0, 1, 2, 4, 8, 12, 16}[below(10)];
      transfer.to = below(3);
      transfer.from = (transfer.to + 1 + below(2)) % 3;
      reshape(transfer);
    }
  }

  void play() {
    const bool optimize = below(4) != 0;
    const Stream stream{place()};
    GraphExec exec{place(), {.programmatic_edges = below(4) != 0, .optimize = optimize}};
    Recorder recorder{stream,
                      {.optimize = optimize, .graphs = below(2) == 0 ? Graphs::always : Graphs::adaptive}};
    for (int round = 0; round < 8; ++round) {
      INFO("round " << round);
      for (RandomTransfer& transfer : transfers_) {
        if (below(2) == 0) reshape(transfer);
        transfer.enabled = below(6) != 0;
      }
      if (below(3) == 0) {
        record(recorder);
        recorder.wait();
      } else {
        exec.launch(describe(), stream);
        exec.wait();
      }
      compute();
      // The host's buffer is read as it lies, with no further wait.
      REQUIRE(std::equal(expected_[2].begin(), expected_[2].end(), buffers_[2].data()));
      for (std::size_t i = 0; i < 2; ++i) REQUIRE((buffers_[i].to_vector(stream) == expected_[i]));
    }
  }

 private:
  static constexpr std::size_t capacity = std::size_t{9} << 18U;
  static constexpr std::size_t flipped = 300;

  std::size_t below(std::size_t limit) { return random_() % limit; }

  /// Sizes gather on both sides of powers of two, where the thresholds are.
  void reshape(RandomTransfer& transfer) {
    const std::size_t grain =
        transfer.element != 0 ? transfer.element : std::array<std::size_t, 3>{1, 4, 16}[below(3)];
    const std::size_t step = below(2) == 0 && grain != 12 ? 16 : grain;
    const std::size_t bytes = std::size_t{1} << below(place().is_host() ? 14 : 21);
    PitchedShape shape{.height = below(3) == 0 ? 1 + below(std::min<std::size_t>(bytes, 300)) : 1,
                       .depth = below(8) == 0 ? 2U : 1U};
    shape.width = std::max<std::size_t>(1, bytes / shape.height / shape.depth / step + below(3)) * step;
    shape.width -= shape.width > step ? step : 0;
    for (const auto& [side, offset] : {std::pair{&transfer.to_shape, &transfer.to_offset},
                                       {&transfer.from_shape, &transfer.from_offset}}) {
      *side = shape;
      side->row_pitch = shape.width + below(3) * step;
      side->slice_pitch = side->row_pitch * (shape.height + below(2) * (shape.height > 1 ? 1 : 0));
      *offset = below(40) * step;
    }
    std::ranges::generate(transfer.value, [this] { return static_cast<Byte>(random_()); });
  }

  template <class Value>
  auto operand(std::size_t buffer, std::size_t offset, const PitchedShape& bytes) const {
    constexpr std::size_t size = sizeof(Value);
    return pitched(
        std::span{reinterpret_cast<Value*>(buffers_[buffer].data() + offset), (capacity - offset) / size},
        {bytes.width / size, bytes.height, bytes.depth, bytes.row_pitch / size, bytes.slice_pitch / size});
  }

  /// Calls `add` with a function that makes the call on a graph or a recorder.
  template <class Add>
  void with_call(const RandomTransfer& transfer, const Add& add) const {
    const auto fill = [&]<class Value>(Value value) {
      if (sizeof value != transfer.element) return;
      std::memcpy(&value, transfer.value.data(), sizeof value);
      add([&](auto& builder) {
        return builder.fill(operand<Value>(transfer.to, transfer.to_offset, transfer.to_shape), value);
      });
    };
    std::apply([&](auto... value) { (fill(value), ...); },
               std::tuple<Byte, short, unsigned, double, Twelve, uint4>{});
    if (transfer.element != 0) return;
    add([&](auto& builder) {
      return builder.copy(operand<Byte>(transfer.to, transfer.to_offset, transfer.to_shape),
                          operand<Byte>(transfer.from, transfer.from_offset, transfer.from_shape));
    });
  }

  [[nodiscard]] GraphDef describe() const {
    const GraphDef g;
    Node last = g.join();
    for (const RandomTransfer& transfer : transfers_) {
      const Node kernel = g.for_each(flipped, Flip{}, buffers_[0]);
      last >> kernel;
      with_call(transfer, [&](const auto& call) { last = call(g); });
      last.set_enabled(transfer.enabled);
      kernel >> last;
    }
    return g;
  }

  void record(Recorder& recorder) const {
    for (const RandomTransfer& transfer : transfers_) {
      recorder.for_each(flipped, Flip{}, buffers_[0]);
      if (transfer.enabled) with_call(transfer, [&](const auto& call) { call(recorder); });
    }
    recorder.submit();
  }

  void compute() {
    for (const RandomTransfer& transfer : transfers_) {
      for (std::size_t i = 0; i < flipped; ++i) expected_[0][i] = static_cast<Byte>(expected_[0][i] * 5 + 1);
      const PitchedShape& to = transfer.to_shape;
      const PitchedShape& from = transfer.from_shape;
      for (std::size_t row = 0; transfer.enabled && row < to.height * to.depth; ++row) {
        const std::size_t y = row % to.height;
        const std::size_t z = row / to.height;
        Byte* out = &expected_[transfer.to][transfer.to_offset + z * to.slice_pitch + y * to.row_pitch];
        const Byte* in =
            &expected_[transfer.from][transfer.from_offset + z * from.slice_pitch + y * from.row_pitch];
        for (std::size_t x = 0; x < to.width; ++x)
          out[x] = transfer.element == 0 ? in[x] : transfer.value[x % transfer.element];
      }
    }
  }

  std::mt19937 random_;
  std::array<Buffer<Byte>, 3> buffers_;  // The last is the host's.
  std::array<std::vector<Byte>, 3> expected_;
  std::vector<RandomTransfer> transfers_;
};

}  // namespace

TEST_CASE("fills and copies of any size and layout do what plain loops do, with and without optimize",
          "[random]") {
  for (unsigned seed = 0; seed < (place().is_host() || sanitized() ? 4U : 60U); ++seed) {
    INFO("seed " << seed);
    RandomTransfers{seed}.play();
  }
}
