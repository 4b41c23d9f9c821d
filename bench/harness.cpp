#include "harness.hpp"

#include <benchmark/benchmark.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <charconv>
#include <cudag/device.hpp>
#include <iostream>
#include <sstream>
#include <stdexcept>

namespace bench {
namespace {

using namespace std::chrono_literals;

constexpr const char* usage =
    "cudag_bench [--shapes=chain,layers] [--sizes=N,...] [--shares=PERCENT,...] [--rounds=N] [--quick]\n"
    "            [Google Benchmark's options]\n";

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

double quantile(const std::vector<double>& sorted, double share) {
  const double position = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(position);
  const std::size_t above = std::min(below + 1, sorted.size() - 1);
  return sorted[below] + (sorted[above] - sorted[below]) * (position - static_cast<double>(below));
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
    } else if (flag == "--sizes") {
      options.sizes = numbers(flag, value, 16, 1'000'000);
    } else if (flag == "--shares") {
      options.shares = numbers(flag, value, 1, 100);
    } else if (flag == "--rounds") {
      options.rounds = number(flag, value, 1, 1'000);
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
  } else {
    std::cerr << "No GPU: " << session().left_out << " benchmarks that need one are left out.\n";
  }
}

void hold_contest(benchmark::State& state, Needs needs, const std::function<void(Contest&)>& body) {
  Contest contest{session().options.rounds};
  while (state.KeepRunning()) {
    try {
      if (needs == Needs::gpu) require(cudaSetDevice(0) == cudaSuccess, "device 0 can be used");
      body(contest);
      state.SetIterationTime(contest.headline() * 1e-6);
    } catch (const std::exception& error) {
      session().failed = true;
      state.SkipWithError(error.what());
    }
  }
  for (const auto& [name, value] : contest.figures()) state.counters[name] = value;
  state.SetLabel(contest.failures());
  session().failed |= !contest.failures().empty();
}

}  // namespace

void Laps::record(std::string_view part, double microseconds) {
  parts_[std::string{part}].push_back(microseconds);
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
  // Slow contests stop early, but not before three rounds.
  const auto deadline = Laps::Clock::now() + rounds_ * 250ms;
  for (std::size_t round = 0; round < rounds_ && (round < 3 || Laps::Clock::now() < deadline); ++round) {
    play_round();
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
    std::ranges::sort(samples);
    const std::string name = contender.name + '.' + part;
    figures_[name] = quantile(samples, 0.5);
    figures_[name + ".q1"] = quantile(samples, 0.25);
    figures_[name + ".q3"] = quantile(samples, 0.75);
    figures_[name + ".samples"] = static_cast<double>(samples.size());
    if (&contender == contenders_.data() && (headline_ == 0 || part == "total")) headline_ = figures_[name];
  }
}

void add(const std::string& name, Needs needs, std::function<void(Contest&)> body) {
  if (needs == Needs::gpu && cudag::Device::count() == 0) {
    ++session().left_out;
    return;
  }
  const auto run = [needs, body = std::move(body)](benchmark::State& state) {
    hold_contest(state, needs, body);
  };
  // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): Google Benchmark owns what it registers.
  benchmark::RegisterBenchmark(name.c_str(), run)
      ->Iterations(1)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond);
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
