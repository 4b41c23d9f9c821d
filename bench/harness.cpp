#include "harness.hpp"

#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cudag/benchmark.hpp>
#include <cudag/device.hpp>
#include <iostream>
#include <numeric>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr const char* usage =
    "cudag_bench [--shapes=chain,layers] [--sizes=N,...] [--shares=PERCENT,...] [--rounds=N] [--quick]\n"
    "            [--all] [Google Benchmark's options]\n";

struct Session {
  std::vector<void (*)(const Options&)> suites;
  Options options;
  std::any kept;
  std::size_t left_out = 0;
  bool failed = false;
};

Session& session() {
  static Session instance;
  return instance;
}

std::vector<std::string> split(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream{list};
  for (std::string item; std::getline(stream, item, ',');) items.push_back(item);
  return items;
}

std::size_t number(const std::string& flag, const std::string& text, std::size_t least, std::size_t most) {
  std::size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size() || value < least || value > most) {
    throw std::invalid_argument{flag + " takes whole numbers from " + std::to_string(least) + " to " +
                                std::to_string(most) + ", not \"" + text + '"'};
  }
  return value;
}

std::vector<std::size_t> numbers(const std::string& flag, const std::string& list, std::size_t least,
                                 std::size_t most) {
  std::vector<std::size_t> values;
  for (const std::string& item : split(list)) values.push_back(number(flag, item, least, most));
  if (values.empty()) throw std::invalid_argument{flag + " takes at least one number"};
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

Options parse(const std::vector<std::string>& arguments) {
  Options options;
  if (std::ranges::count(arguments, "--quick") > 0) {
    options = {.shapes = {"chain"}, .sizes = {1'000, 10'000}, .shares = {100}, .rounds = 3, .quick = true};
  }
  for (const std::string& argument : arguments) {
    const std::string flag = argument.substr(0, argument.find('='));
    const std::string value = argument.substr(std::min(flag.size() + 1, argument.size()));
    if (flag == "--shapes") {
      options.shapes = split(value);
      if (options.shapes.empty()) throw std::invalid_argument{"--shapes takes at least one shape"};
    } else if (flag == "--sizes") {
      options.sizes = numbers(flag, value, 16, 1'000'000);
    } else if (flag == "--shares") {
      options.shares = numbers(flag, value, 1, 100);
    } else if (flag == "--rounds") {
      options.rounds = number(flag, value, 1, 1'000);
    } else if (argument == "--all") {
      options.all = true;
    } else if (argument != "--quick") {
      throw std::invalid_argument{"unknown option \"" + argument + '"'};
    }
  }
  return options;
}

std::string cuda_version(int version) {
  return std::to_string(version / 1000) + '.' + std::to_string(version % 1000 / 10);
}

void describe_machine() {
  benchmark::AddCustomContext("toolkit", cuda_version(CUDART_VERSION));
  benchmark::AddCustomContext("left_out", std::to_string(session().left_out));
  cudaDeviceProp properties{};
  int driver = 0;
  if (cudag::Device::count() > 0 && cudaGetDeviceProperties(&properties, 0) == cudaSuccess &&
      cudaDriverGetVersion(&driver) == cudaSuccess) {
    benchmark::AddCustomContext("card", properties.name);
    benchmark::AddCustomContext("driver", "CUDA " + cuda_version(driver));
  } else if (session().left_out > 0) {
    std::cerr << "No GPU: " << session().left_out << " benchmarks that need one are left out.\n";
  }
}

cudag::Microseconds hold_contest(benchmark::State& state, Needs needs,
                                 const std::function<void(Contest&)>& body) try {
  Contest contest{session().options.rounds};
  if (needs == Needs::gpu) require(cudaSetDevice(0) == cudaSuccess, "device 0 can be used");
  body(contest);
  for (const auto& [name, value] : contest.figures()) state.counters[name] = value;
  for (const auto& [name, timing] : contest.timings()) {
    cudag::set_counters(state, name, timing);
    state.counters[name + ".mean"] = cudag::Microseconds{timing.mean}.count();
    state.counters[name + ".samples"] = static_cast<double>(timing.samples);
  }
  state.SetLabel(contest.failures());
  session().failed |= !contest.failures().empty();
  return cudag::Microseconds{contest.headline()};
} catch (...) {
  session().failed = true;
  throw;
}

}  // namespace

std::size_t Options::smallest() const { return std::ranges::min(sizes); }
std::size_t Options::largest() const { return std::ranges::max(sizes); }

std::vector<std::size_t> Options::sizes_up_to(std::size_t limit) const {
  std::vector<std::size_t> fitting = sizes;
  std::erase_if(fitting, [&](std::size_t size) { return size > std::max(limit, smallest()); });
  return fitting;
}

void Laps::record(std::string_view part, double microseconds) {
  parts_[std::string{part}].emplace_back(cudag::Microseconds{microseconds});
}

void Contest::enter(std::string name, Step step) {
  contenders_.push_back({std::move(name), std::move(step), {}});
}

void Contest::play_round() {
  for (Contender& contender : contenders_) {
    // Several steps to a turn, so that most of them find the caches as a program's own loop would.
    const auto start = Laps::Clock::now();
    for (int steps = 1; contender.step; ++steps) {
      try {
        contender.step(contender.laps);
      } catch (const std::exception& error) {
        failures_ += contender.name + " failed: " + error.what() + ". ";
        contender.step = nullptr;
        contender.laps = {};
      }
      if (Laps::Clock::now() - start > (steps < 3 ? 40ms : 10ms)) break;
    }
  }
}

void Contest::run() {
  play_round();
  for (Contender& contender : contenders_) contender.laps = {};
  // A shared host can halve its speed for a few turns, so quick contests play more rounds. Slow ones stop
  // early.
  const std::size_t fewest = std::min<std::size_t>(rounds_, 3);
  const auto deadline = Laps::Clock::now() + rounds_ * 250ms;
  for (std::size_t round = 0; round < fewest || (round < 5 * rounds_ && Laps::Clock::now() < deadline);
       ++round) {
    play_round();
  }
  for (Contender& contender : contenders_) summarize(contender);
  contenders_.clear();
}

void Contest::run_exactly(std::size_t steps, std::size_t steps_per_turn) {
  for (std::size_t done = 0; done < steps; done += steps_per_turn) {
    for (Contender& contender : contenders_) {
      for (std::size_t i = done; i < std::min(steps, done + steps_per_turn); ++i)
        contender.step(contender.laps);
    }
  }
  for (Contender& contender : contenders_) summarize(contender);
  contenders_.clear();
}

void Contest::summarize(Contender& contender) {
  auto& parts = contender.laps.parts_;
  if (parts.contains("host") && parts.contains("launch") && parts["host"].size() == parts["launch"].size()) {
    std::ranges::transform(parts["host"], parts["launch"], std::back_inserter(parts["total"]), std::plus{});
  }
  for (auto& [part, samples] : parts) {
    const std::string name = contender.name + '.' + part;
    keep(name, cudag::timing_of(std::move(samples)));
    if (&contender == contenders_.data() && (headline_ == 0 || part == "total")) headline_ = figures_[name];
  }
}

void Contest::keep(const std::string& name, const cudag::Timing& timing) {
  timings_[name] = timing;
  figures_[name] = cudag::Microseconds{timing.median}.count();
}

void Contest::compare(const Job& job) {
  cudag::ComparisonOptions options{.alternatives = false,
                                   .others = job.others,
                                   .check = job.check,
                                   .warmups = job.warmups,
                                   .rounds = rounds_,
                                   .time_limit = rounds_ * 350ms,
                                   .steps_per_turn = 12,
                                   .turn_limit = 50ms,
                                   .period = 1};
  if (!job.patching || job.stream.location().is_host()) options.execs.resize(1);
  if (!job.edit) options.execs.clear();
  const cudag::UpdateComparison found =
      cudag::measure_updates(job.graph, job.stream, job.edit ? job.edit : [](std::size_t) {}, options);
  for (const cudag::UpdateTiming& row : found.rows) {
    const std::string name = row.exec_options && row.exec_options->device_patching ? "patching" : row.name;
    keep(name + ".host", row.update);
    keep(name + ".launch", row.launch);
    keep(name + ".total", row.host);
    keep(name + ".device", row.device);
    keep(name + ".step", row.step);
    const std::size_t steps = std::reduce(row.routes.by_route.begin(), row.routes.by_route.end());
    if (job.route && row.routes[*job.route] != steps)
      failures_ += name + " failed: not every step was " + std::string{to_string(*job.route)} + ". ";
  }
  for (const auto& [name, reason] : found.left_out) failures_ += name + " failed: " + reason + ". ";
  headline_ = cudag::Microseconds{found.rows.front().host.median}.count();
}

void add(const std::string& name, Needs needs, std::function<void(Contest&)> body) {
  if (needs == Needs::gpu && !session().options.all && cudag::Device::count() == 0) {
    ++session().left_out;
    return;
  }
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns what it registers.
  cudag::register_self_timed(name, [needs, body = std::move(body)](benchmark::State& state) {
    return hold_contest(state, needs, body);
  });
}

std::any& kept() { return session().kept; }

void unmet(std::string_view what) { throw std::runtime_error{"expected that " + std::string{what}}; }

Suite::Suite(void (*add_benchmarks)(const Options&)) noexcept { session().suites.push_back(add_benchmarks); }

}  // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  bench::Session& session = bench::session();
  try {
    session.options = bench::parse({argv + 1, argv + argc});
    for (const auto add_benchmarks : session.suites) add_benchmarks(session.options);
    bench::describe_machine();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n' << bench::usage;
    return 2;
  }
  benchmark::RunSpecifiedBenchmarks();
  session.kept.reset();
  benchmark::Shutdown();
  return session.failed ? 1 : 0;
}
