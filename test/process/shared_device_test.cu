// Kernels that update nodes race with the driver's uploads only while the device switches between processes.
// So several processes record steps whose kernels keep changing. The first failure ends all of them.
//
// Usage: shared_device_test [ROUNDS]

#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cudag/cudag.hpp>
#include <random>
#include <stdexcept>
#include <vector>

using namespace cudag;

namespace {

constexpr int skipped = 77;

struct Padding {
  unsigned words[50];
};

__global__ void narrow(unsigned* sum, unsigned value) { *sum = 3 * *sum + value; }
__global__ void wide(unsigned* sum, Padding padding, unsigned value) {
  *sum = 3 * *sum + value + padding.words[49];
}

__global__ void slow(unsigned* sum, unsigned value) {
  for (const long long start = clock64(); clock64() - start < 8000;) {
  }
  *sum = 3 * *sum + value;
}

struct Form {
  const char* name;
  bool device_patching = false;
  bool feeders = false;
  bool branches = false;
};

constexpr std::array forms{
    Form{.name = "device patching", .device_patching = true},
    Form{.name = "device patching and branches", .device_patching = true, .branches = true},
    Form{.name = "feeders", .feeders = true},
    Form{.name = "all of them", .device_patching = true, .feeders = true, .branches = true},
};

struct Call {
  explicit Call(std::mt19937& random) : kernel{random() % 3}, sum{random() % sums}, value{random() % 4} {}

  static constexpr std::size_t sums = 6;

  std::size_t kernel;
  std::size_t sum;
  std::size_t value;
};

/// Records steps that keep changing and gaining calls, so that many small pieces are uploaded at each.
bool sums_are_right(const Form& form, std::mt19937& random) {
  const Stream stream{Device{0}};
  const Buffer<unsigned> digits{Device{0}, {0U, 1U, 2U, 3U}};
  std::vector<unsigned> expected(Call::sums);
  const Buffer<unsigned> sums{Device{0}, expected};
  const GraphDef branch;
  branch.if_then(branch.condition(1));
  Recorder recorder{stream,
                    {.device_patching = form.device_patching,
                     .order_by_data = random() % 2 == 0,
                     .reshaping = Reshaping::expected,
                     .piece_size = 2 + random() % 3}};
  const auto record = [&](const Call& call, const auto& value) {
    const Buffer<unsigned> sum = sums.slice(call.sum, 1);
    if (call.kernel == 0) recorder.launch({}, narrow, sum, value);
    if (call.kernel == 1) recorder.launch({}, wide, sum, Padding{}, value);
    if (call.kernel == 2) recorder.launch({}, slow, sum, value);
  };
  std::vector<Call> calls;
  while (calls.size() < 50) calls.emplace_back(random);
  for (int step = 0; step < 60; ++step) {
    calls[random() % calls.size()] = Call{random};
    if (random() % 2 == 0) calls.emplace(calls.begin() + random() % calls.size(), random);
    for (const Call& call : calls) {
      const auto value = static_cast<unsigned>(call.value);
      form.feeders&& call.sum % 2 == 0 ? record(call, value_at(digits.slice(value, 1))) : record(call, value);
      if (form.branches && value == 0) recorder.embed(branch);
      expected[call.sum] = 3 * expected[call.sum] + value;
    }
    recorder.submit();
  }
  return sums.to_vector(stream) == expected;
}

int run_forms(unsigned seed, int rounds) {
  if (Device::count() == 0) return skipped;
  std::mt19937 random{seed};
  for (const Form& form : forms) {
    try {
      for (int round = 0; round < rounds; ++round) {
        if (!sums_are_right(form, random)) throw std::runtime_error{"a sum is wrong"};
      }
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s: %s\n", form.name, error.what());
      return 1;
    }
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const int rounds = argc > 1 ? std::atoi(argv[1]) : 15;
  std::vector<pid_t> children;
  for (unsigned seed = 0; seed < 5; ++seed) {
    const pid_t child = fork();
    if (child == 0) return run_forms(seed, rounds);
    if (child > 0) children.push_back(child);
  }
  int status = children.size() == 5 ? 0 : -1;
  while (status == 0 && !children.empty()) std::erase(children, wait(&status));
  for (const pid_t child : children) {
    kill(child, SIGTERM);
    waitpid(child, nullptr, 0);
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}
