// CUDAG_RANDOM_SEED and CUDAG_RANDOM_COUNT choose the seeds, as for the random graphs.

#include <random>
#include <sstream>

#include "record/random_steps.hpp"
#include "support/environment.hpp"

namespace cudag::test::steps {
namespace {

using Step = std::vector<Call>;

struct Stir2d {
  __host__ __device__ void operator()(std::size_t x, std::size_t y, unsigned* to, const unsigned* from,
                                      unsigned value) const {
    Stir{}(2 * y + x, to, from, value);
  }
};

void count_captured_nodes(cudaStream_t stream) {
  cudaStreamCaptureStatus status{};
  cudaGraph_t graph = nullptr;
  std::size_t count = 0;
  must(cudaStreamGetCaptureInfo(stream, &status, nullptr, &graph));
  if (status == cudaStreamCaptureStatusActive) must(cudaGraphGetNodes(graph, nullptr, &count));
}

/// The same calls through a recorder.
struct RecordedSteps {
  explicit RecordedSteps(const RecorderOptions& options)
      : recorder{stream, options}, counts_nodes{options.graphs == Graphs::always} {
    for (Words& row : rows) row = filled(row_words, 0U);
    if (place().is_device()) tools.emplace(stream.native_handle());
  }
  RecordedSteps(const RecordedSteps&) = delete;
  RecordedSteps& operator=(const RecordedSteps&) = delete;
  ~RecordedSteps() {
    for (unsigned* memory : stashed) {
      if (memory != nullptr) cudaFreeAsync(memory, stream.native_handle());
    }
    static_cast<void>(digest.to_vector(stream));
  }

  [[nodiscard]] std::string key_of(std::span<const Call> calls) const {
    std::ostringstream key;
    for (const Call& call : calls) {
      key << static_cast<int>(call.what) << ' ' << rows[call.to].data() << ' ' << rows[call.from].data()
          << ' ' << call.n << ' ' << call.value << ';';
    }
    return key.str();
  }

  void record(std::span<const Call> calls) {
    while (!calls.empty()) {
      const auto in_capture = [](const Call& call) { return call.what >= What::chevrons && call.way == 2; };
      const std::span<const Call> captured{calls.begin(), std::ranges::find_if_not(calls, in_capture)};
      if (captured.empty()) {
        record(calls.front());
      } else {
        const auto queue = [&](cudaStream_t s) {
          for (const Call& call : captured)
            Tools::queue(s, &*tools, call.what, rows[call.to].data(), rows[call.from].data(), call.n,
                         call.value);
          if (counts_nodes && captured[0].value == 1) count_captured_nodes(s);
        };
        replays&& captured[0].value % 2 == 0 ? recorder.replay(key_of(captured), queue)
                                             : recorder.capture(queue);
      }
      calls = calls.subspan(std::max<std::size_t>(captured.size(), 1));
    }
  }

  void record(const Call& call) {
    Words& to = rows[call.to];
    const Words& from = rows[call.from];
    const unsigned n = call.n;
    const unsigned value = call.value;
    const PitchedShape two_rows{.width = n / 2, .height = 2, .row_pitch = row_words / 2};
    switch (call.what) {
      case What::each:
        return recorder.for_each(n, Stir{}, to, from, value);
      case What::each_lambda:
        return recorder.for_each(
            n,
            [value] __host__ __device__(std::size_t i, unsigned* a, const unsigned* b) {
              Stir{}(i, a, b, value);
            },
            to, from);
      case What::each_raw:
        return recorder.for_each(n, Stir{}, to.data(), from.data(), value);
      case What::each_param:
        return recorder.for_each(n, Stir{}, to, from, shared);
      case What::each_2d:
        return recorder.for_each({2, n / 2}, Stir2d{}, to, from, value);
      case What::each_value_at:
        return recorder.for_each(n, Stir{}, to, from, value_at(from.slice(1, 1)));
      case What::copy:
        if (call.way == 0) return recorder.copy(std::span{to.data(), n}, from.slice(0, n));
        return recorder.copy(to.slice(0, n), from.slice(0, n));
      case What::pitched_copy:
        return recorder.copy(pitched(to, two_rows), pitched(from, two_rows));
      case What::fill:
        return recorder.fill(to.slice(0, n), value);
      case What::upload: {
        std::vector<unsigned> values(n, value);
        recorder.copy(to.slice(0, n), values);
        std::ranges::fill(values, 77U);
        return;
      }
      case What::set_shared:
        return shared.set(value);
      case What::round_trip:
        return to.slice(0, n).assign(from.slice(0, n).to_vector(stream), stream);
      case What::temporary: {
        const Words between{stream, n};
        recorder.copy(between, from.slice(0, n));
        return recorder.copy(to.slice(0, n), between);
      }
      case What::other_exec: {
        const GraphDef graph;
        graph.for_each(n, Stir{}, to, from, value);
        return graph.instantiate(place()).launch(stream);
      }
      case What::digest:
        recorder.copy(seen, from);
        if (call.way == 0) return recorder.host(add_digest, seen, digest);
        return recorder.host([seen = seen, digest = digest] { add_digest(seen.data(), digest.data()); });
      case What::embed: {
        const GraphDef graph;
        (call.way == 0 ? graph : graph.repeat(1 + call.way).body()).for_each(n, Stir{}, to, from, value);
        return recorder.embed(graph);
      }
      case What::replace: {
        // A capture or a raw pointer may be all that the old row has in this step, and those own nothing.
        const Words old = std::exchange(to, Words{place(), row_words});
        return recorder.copy(to, old);
      }
      case What::stash:
        return recorder.capture([&](cudaStream_t s) { stash(s, stashed[call.to], to.data()); });
      case What::launch:
        return recorder.launch({(n + 7) / 8, 8}, stir, to, from, value, n);
      case What::launch_kernel:
        return recorder.launch({(n + 7) / 8, 8}, Kernel{stir}, to, reads(from), value, n);
      case What::launch_pack:
        return recorder.launch(grid_for(shared * 0U + n, 8), stir, to, from, value, n);
      default:
        if (call.way == 0 && value == 3) {
          const auto with_state = [&](cudaStream_t s, unsigned* a, unsigned* b) {
            Tools::queue(s, &*tools, call.what, a, b, n, value);
          };
          return recorder.stream_task(with_state, to, from);
        }
        // Without the promise, the pointer to the tools has the task captured at every step.
        const CaptureOptions options{.remember = call.to != 0};
        if (call.way == 0)
          return recorder.stream_task(options, Tools::queue, &*tools, call.what, to, from, n, value);
        recorder.stream_task(options, Tools::queue, &*tools, call.what, to, from, n, shared);
    }
  }

  [[nodiscard]] std::vector<unsigned> cells() {
    recorder.stats().steps % 2 == 0 ? recorder.wait() : stream.sync();
    std::vector<unsigned> all;
    for (const Words& row : rows) std::ranges::copy(row.to_vector(), std::back_inserter(all));
    all.push_back(first_of(digest));
    return all;
  }

  Stream stream{place()};
  std::array<Words, row_count> rows;
  std::array<unsigned*, row_count> stashed{};
  Words seen{Host{}, row_words};
  Words digest{Host{}, {0U}};
  Param<unsigned> shared{0};
  std::optional<Tools> tools;
  bool replays = false;
  Recorder recorder;
  bool counts_nodes;  // Code that asks for its graph is captured at every step, which would hide the policy.
};

class RandomSteps {
 public:
  explicit RandomSteps(unsigned seed) : random_{seed} {
    // Each seed has its own few kinds, so that some steps are all of one speed.
    const auto kinds = static_cast<unsigned>(place().is_host() ? What::launch : What::count);
    for (unsigned i = 0, count = 1 + choose(10); i < count; ++i)
      kinds_.push_back(static_cast<What>(choose(kinds)));
    // After these, compute-sanitizer takes other graph memory for unallocated.
    if (sanitized() && !number_from_environment("CUDAG_RANDOM_COUNT"))
      std::ranges::replace(kinds_, What::stash, What::launch);
    usual_way_ = choose(5);
    for (Step& step : shapes_)
      std::generate_n(std::back_inserter(step), 1 + choose(8), [this] { return new_call(); });
    options_ = {.cache_size = std::array{0U, 2U, 8U, 8U}[choose(4)],
                .device_patching = choose(4) == 0,
                .checked = choose(3) == 0,
                .direct_steps = choose(3) == 0 ? 3U : 0U,
                .order_by_data = choose(3) == 0,
                .optimize = choose(4) != 0};
    // Half of the seeds have longer steps, whose topologies change often, and execs in pieces.
    growing_ = choose(2) == 0;
    if (growing_) {
      options_.reshaping = choose(3) == 0 ? Reshaping::expected : Reshaping::adaptive;
      options_.piece_size = 2 + choose(14);
      std::generate_n(std::back_inserter(shapes_[0]), choose(40), [this] { return new_call(); });
      shapes_[1] = shapes_[0];
    }
    if (choose(4) == 0) options_.cache_size.reset();
    // CUDA cannot capture a free of what was allocated outside a capture.
    const bool stashes = std::ranges::count(kinds_, What::stash) > 0;
    if (stashes) options_.direct_steps = 0;
    options_.graphs =
        stashes ? Graphs::always : std::array{Graphs::always, Graphs::always, Graphs::adaptive}[choose(3)];
    if (!stashes && choose(12) == 0) options_.graphs = Graphs::never;
    if (options_.graphs == Graphs::adaptive) options_.checked = options_.order_by_data = false;
    if (choose(6) == 0) options_.cache_bytes = std::size_t{1} << (18 + choose(8));
    replays_ = !stashes && choose(3) == 0;
  }

  RecorderStats run() {
    PlainSteps plain{place().is_device()};
    RecordedSteps recorded{options_};
    recorded.replays = replays_;
    const bool holds_steps = options_.graphs == Graphs::always;
    const auto compare = [&] {
      const std::vector<unsigned> found = recorded.cells();
      const std::vector<unsigned> expected = plain.cells();
      // Addresses of graph memory that is not in use stay mapped otherwise.
      if (place().is_device()) must(cudaDeviceGraphMemTrim(0));
      INFO("since the last comparison, as what, to, from, n, value and way:" << std::exchange(history_, {}));
      const auto first_wrong_cell = std::ranges::mismatch(found, expected).in1 - found.begin();
      REQUIRE(first_wrong_cell == std::ssize(found));
    };
    for (unsigned t = 0; t < (holds_steps || place().is_host() ? 60U : 200U); ++t) {
      // An adaptive recorder makes graphs only of steps that stay for a while.
      const Step& step = holds_steps || t / 25 % 2 == 0 ? next_step() : shapes_[current_];
      unsigned shared = choose(3);
      const bool direct = !holds_steps || recorded.recorder.stats().steps < options_.direct_steps;
      recorded.shared.set(shared);
      if (!direct && choose(6) == 0) {
        drop(recorded, step);
        continue;
      }
      recorded.record(step);
      // The calls have taken their values.
      if (t % 4 == 0) recorded.shared.set(9);
      note(to_string(recorded.recorder.submit().route), step);
      for (const Call& call : step) plain.run(call, shared);
      if (choose(12) == 0 && can_run_again(step) && !direct) {
        if (choose(2) == 0) drop(recorded, next_other_step());
        const GraphDef graph = recorded.recorder.graph();
        CHECK(graph.hazards().empty());
        graph.instantiate(place()).launch(recorded.stream);
        for (const Call& call : step) plain.run(call, shared);
      }
      if (choose(20) == 0) compare();
    }
    compare();
    return recorded.recorder.stats();
  }

 private:
  unsigned choose(std::size_t n) { return static_cast<unsigned>(random_() % n); }

  void note(std::string_view fate, const Step& step) {
    history_ += '\n' + std::string{fate} + ':';
    for (const auto& [what, to, from, n, value, way] : step) {
      for (const unsigned number : {static_cast<unsigned>(what), to, from, n, value, way})
        history_ += ' ' + std::to_string(number);
      history_ += ';';
    }
  }

  Call new_call() {
    const unsigned to = choose(row_count);
    return {kinds_[choose(kinds_.size())], to,        (to + 1 + choose(row_count - 1)) % row_count,
            2 + 2 * choose(row_words / 2), choose(4), usual_way_ < 3 ? choose(3) : 2};
  }

  Step next_other_step() {
    Step step = shapes_[choose(shapes_.size())];
    step[choose(step.size())].value += 5;
    return step;
  }

  const Step& next_step() {
    if (choose(3) == 0) current_ = choose(shapes_.size());
    Step& step = shapes_[current_];
    for (unsigned edits = choose(3); edits > 0; --edits) {
      const auto at = step.begin() + choose(step.size());
      const Call other = new_call();
      const unsigned edit = growing_ && choose(2) == 0 ? 14 + choose(2) : choose(16);
      if (edit < 6) {
        at->value = other.value;
      } else if (edit < 9) {
        at->n = other.n;
      } else if (edit < 13) {
        std::tie(at->to, at->from) = std::tie(other.to, other.from);
      } else if (edit == 13) {
        *at = other;
      } else if (edit == 14 || step.size() == 1) {
        step.insert(at, other);
      } else {
        step.erase(at);
      }
    }
    // Only kernels and fills can take what an earlier capture of the same step allocates.
    std::array<bool, row_count> stashed{};
    for (Call& call : step) {
      if (call.what == What::stash && std::exchange(stashed[call.to], true)) call.what = What::launch;
    }
    return step;
  }

  /// Whether the call does something outside the step, or may launch the calls before it.
  static bool acts_at_once(const Call& call) {
    return call.what == What::upload || (call.what >= What::set_shared && call.what <= What::other_exec);
  }

  static bool can_run_again(const Step& step) {
    return std::ranges::none_of(step, [](const Call& call) {
      return call.what == What::replace || call.what == What::stash || acts_at_once(call);
    });
  }

  /// Records some of a step, which is then discarded or fails.
  void drop(RecordedSteps& recorded, const Step& step) {
    note("dropped", step);
    const std::array rows = recorded.rows;
    Recorder& recorder = recorded.recorder;
    // A stash changes the host's pointers, which no recorder could take back.
    const auto end = std::ranges::find_if(
        step, [](const Call& call) { return call.what == What::stash || acts_at_once(call); });
    const std::span<const Call> calls{step.begin(), end};
    recorded.record(calls.first(choose(2) == 0 ? calls.size() : choose(calls.size() + 1)));
    CHECK_THROWS_AS(recorder.copy(rows[0], rows[1].slice(0, 1)), Error);
    const unsigned way = choose(3);
    if (way == 0) {
      recorder.discard();
    } else if (way == 1) {
      CHECK_THROWS_AS(recorder.capture([&](cudaStream_t s) {
        stir<<<1, 1, 0, s>>>(rows[0].data(), rows[1].data(), 1, 1);
        throw std::runtime_error{"on purpose"};
      }),
                      Error);
    } else {
      recorder.launch({1, 4096}, stir, rows[0], rows[1], 1U, 1U);
      CHECK_THROWS_AS(recorder.submit(), Error);
    }
    recorded.rows = rows;
  }

  std::mt19937 random_;
  std::vector<What> kinds_;
  unsigned usual_way_;
  std::array<Step, 4> shapes_;
  std::size_t current_ = 0;
  bool growing_;
  bool replays_;
  RecorderOptions options_;
  std::string history_;
};

}  // namespace

TEST_CASE("random steps do what the same calls do in a plain stream", "[random]") {
  const unsigned first = number_from_environment("CUDAG_RANDOM_SEED").value_or(1);
  const std::optional<unsigned> given = number_from_environment("CUDAG_RANDOM_COUNT");
  const unsigned count = given.value_or(sanitized() ? 12 : 80);
  std::array<std::size_t, 7> routes{};
  for (unsigned seed = first; seed - first < count; ++seed) {
    INFO("CUDAG_RANDOM_SEED=" << seed);
    const RecorderStats stats = RandomSteps{seed}.run();
    const std::array taken{stats.direct,  stats.unchanged, stats.patched, stats.cached,
                           stats.rebuilt, stats.whole,     stats.partial};
    std::ranges::transform(routes, taken, routes.begin(), std::plus{});
  }
  if (!given && !sanitized()) CHECK(std::ranges::count(routes, 0U) == (place().is_host() ? 1 : 0));
}

}  // namespace cudag::test::steps
