// usage: PROGRAM CASE [ARGUMENT...]

#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "calls.hpp"

#ifdef CUDAG_TEST_LIBRARIES
#include <curand.h>
#endif

namespace {

using Clock = std::chrono::steady_clock;
using Arguments = std::vector<std::string>;

__global__ void fold(unsigned* word, unsigned value) { *word = *word * 3 + value; }
__global__ void report(volatile unsigned* flag, unsigned value) { *flag = value; }
__global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}
/// Gives up after about a second.
__global__ void await(const volatile unsigned* flag, unsigned* seen) {
  for (int i = 0; i < 100'000 && *flag == 0; ++i) __nanosleep(10'000);
  *seen = *flag;
}

unsigned* new_word(bool pinned = false) {
  unsigned* word = nullptr;
  MUST(pinned ? cudaMallocHost(&word, sizeof *word) : cudaMalloc(&word, sizeof *word));
  MUST(cudaMemset(word, 0, sizeof *word));
  MUST(cudaDeviceSynchronize());
  return word;
}

void fold_many(unsigned* word, unsigned count, cudaStream_t stream = nullptr) {
  for (unsigned i = 0; i < count; ++i) fold<<<1, 1, 0, stream>>>(word, i);
}

void print_word(const unsigned* word) {
  unsigned value = 0;
  MUST(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDefault));
  std::printf("%u\n", value);
}

void call_in_a_fibre() { std::printf("%d\n", cudaPeekAtLastError() == cudaErrorAssert); }

/// The fibre's stack ends at a page that cannot be read.
void run_fibre() {
  constexpr std::size_t bytes = 1U << 20U;
  auto* stack = static_cast<char*>(mmap(nullptr, 2 * bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  MUST(mprotect(stack, bytes, PROT_READ | PROT_WRITE));
  ucontext_t back{};
  ucontext_t fibre{};
  MUST(getcontext(&fibre));
  fibre.uc_stack = {stack, 0, bytes};
  fibre.uc_link = &back;
  makecontext(&fibre, call_in_a_fibre, 0);
  MUST(swapcontext(&back, &fibre));
}

#ifdef CUDAG_TEST_LIBRARIES
// The loader fills this variable with a library's function, and the program then gives it another.
curandStatus_t (*volatile chosen_function)(int*) = curandGetVersion;
#endif

/// Calls that work without a device, or fail for want of one.
void without_device(const Arguments&) {
  int count = -1;
  void* memory = nullptr;
  std::printf("%d", cudaGetDeviceCount(&count));
  std::printf(" %d", cudaMalloc(&memory, 4));
  fold_many(static_cast<unsigned*>(memory), 3);
  std::printf(" %s", cudaGetErrorName(cudaGetLastError()));
  std::printf(" %d", cudaMemcpy2D(memory, 4, &count, 4, 4, 1, cudaMemcpyDefault));
  const cudaChannelFormatDesc format = cudaCreateChannelDesc(1, 2, 3, 4, cudaChannelFormatKindFloat);
  std::printf(" %d %d %d\n", format.x, format.w, format.f);
  run_fibre();
#ifdef CUDAG_TEST_LIBRARIES
  chosen_function = [](int*) { return CURAND_STATUS_LENGTH_NOT_MULTIPLE; };
  MUST(dlopen("libresolv.so.2", RTLD_NOW) == nullptr);
  static_cast<void>(cudaGetDeviceCount(&count));
  std::printf("%d\n", chosen_function(&count));

  curandGenerator_t generator = nullptr;
  double values[2]{};
  MUST(curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_PHILOX4_32_10));
  MUST(curandGenerateNormalDouble(generator, values, 2, 100.0, 0.5));
  MUST(curandDestroyGenerator(generator));
  std::printf("%f %f\n", values[0], values[1]);
#endif
}

void random_programs(const Arguments& arguments) {
  for (unsigned seed = 0; seed < std::stoul(arguments.at(0)); ++seed)
    run_random_program(seed, std::stoi(arguments.at(1)));
}

/// The host makes no call while it waits. The times go to the standard error, which is not compared.
void poll_pinned_memory(const Arguments&) {
  unsigned* word = new_word();
  volatile unsigned* flag = new_word(true);
  std::vector<double> waits;
  for (unsigned step = 1; step <= 2000; ++step) {
    fold_many(word, step % 7);
    report<<<1, 1>>>(flag, step);
    const auto start = Clock::now();
    while (*flag != step && Clock::now() - start < std::chrono::seconds{1}) {
    }
    MUST(*flag != step);
    waits.push_back(std::chrono::duration<double, std::micro>{Clock::now() - start}.count());
    if (step % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds{step / 400});
  }
  std::sort(waits.begin(), waits.end());
  std::fprintf(stderr, "polled for %.0f us in the median, %.0f at the 99th percentile and %.0f at most\n",
               waits[1000], waits[1980], waits.back());
  print_word(word);
}

void print_by_next_wait(const Arguments&) {
  unsigned* word = new_word();
  for (int step = 0; step < 200; ++step) {
    fold_many(word, 3);
    if (step % 3 != 0) print_in_kernel(step);
    step % 2 == 0 ? print_word(word) : MUST(cudaDeviceSynchronize());
    std::printf("host %d\n", step);
  }
}

void time_a_wait(const Arguments&) {
  constexpr long long cycles = 100'000;  // At least 30 microseconds on any device.
  unsigned* word = new_word();
  cudaEvent_t first = nullptr;
  cudaEvent_t last = nullptr;
  MUST(cudaEventCreate(&first));
  MUST(cudaEventCreate(&last));
  for (int step = 0; step < 50; ++step) {
    fold_many(word, 20);
    MUST(cudaEventRecord(first));
    const auto start = Clock::now();
    for (int i = 0; i < 10; ++i) spin<<<1, 1>>>(cycles);
    MUST(cudaEventRecord(last));
    for (int i = 0; i < 10; ++i) spin<<<1, 1>>>(cycles);
    MUST(cudaStreamSynchronize(nullptr));
    float milliseconds = 0;
    MUST(cudaStreamQuery(nullptr));
    MUST(cudaEventElapsedTime(&milliseconds, first, last));
    MUST(milliseconds < 0.3F || Clock::now() - start < std::chrono::microseconds{600});
  }
  print_word(word);
}

/// A kernel in another stream waits for the host, which goes on launching until it signals with a copy.
void signal_a_running_kernel(const Arguments&) {
  unsigned* word = new_word();
  unsigned* flag = new_word();
  unsigned* seen = new_word();
  cudaStream_t waiting = nullptr;
  MUST(cudaStreamCreateWithFlags(&waiting, cudaStreamNonBlocking));
  fold_many(word, 1);  // Loading a kernel waits for the device.
  await<<<1, 1, 0, waiting>>>(flag, seen);
  for (unsigned step = 0; step < 1000; ++step) {
    fold_many(word, 9 + step % 5);
    MUST(cudaStreamSynchronize(nullptr));
  }
  const unsigned one = 1;
  MUST(cudaMemcpy(flag, &one, sizeof one, cudaMemcpyHostToDevice));
  MUST(cudaStreamSynchronize(waiting));
  print_word(seen);
  print_word(word);
}

/// One stream is held up until another has ended, so their batches must not wait for each other.
void overtake_a_stream(const Arguments&) {
  unsigned* words[]{new_word(), new_word()};
  volatile unsigned* flag = new_word(true);
  unsigned* seen = new_word();
  cudaStream_t streams[2]{};
  for (cudaStream_t& stream : streams) MUST(cudaStreamCreate(&stream));
  fold_many(words[0], 100, streams[0]);
  await<<<1, 1, 0, streams[0]>>>(flag, seen);
  fold_many(words[0], 120, streams[0]);
  fold_many(words[1], 120, streams[1]);
  MUST(cudaStreamSynchronize(streams[1]));
  *flag = 1;
  for (const unsigned* word : {seen, words[0], words[1]}) print_word(word);
}

/// The same downloads follow the same waits, so they are read ahead. Other work sometimes comes in between.
void read_after_waits(const Arguments&) {
  unsigned* words[]{new_word(), new_word(), new_word()};
  const auto read = [](const unsigned* word) {
    unsigned value = 0;
    MUST(cudaMemcpy(&value, word, sizeof value, cudaMemcpyDeviceToHost));
    return value;
  };
  unsigned all = 0;
  for (unsigned step = 0; step < 3000; ++step) {
    MUST(cudaMemcpy(words[2], &step, sizeof step, cudaMemcpyHostToDevice));
    MUST(cudaDeviceSynchronize());
    if (step % 53 == 0) MUST(cudaStreamQuery(nullptr));
    for (unsigned* word : words) fold<<<1, 1>>>(word, step);
    if (step / 100 % 2 == 0) MUST(cudaDeviceSynchronize());
    all = all * 7 + read(words[0]);
    if (step % 11 == 0) MUST(cudaMemcpy(words[1], &all, sizeof all, cudaMemcpyHostToDevice));
    if (step % 13 == 0) MUST(cudaMemset(words[1], 3, 2));
    if (step % 17 == 0) fold<<<1, 1, 0, step % 2 == 0 ? cudaStreamPerThread : nullptr>>>(words[1], 1);
    if (step % 34 == 0) MUST(cudaStreamSynchronize(cudaStreamPerThread));
    all = all * 7 + read(words[1]);
    all = all * 7 + read(words[2]);
    if (step % 499 != 0) continue;
    MUST(cudaFree(words[1]));
    words[1] = new_word();
  }
  std::printf("%u\n", all);
}

void run_threads(const Arguments&) {
  std::vector<unsigned*> words(4);
  std::generate(words.begin(), words.end(), [] { return new_word(); });
  std::vector<std::thread> threads;
  for (unsigned*& word : words) {
    threads.emplace_back([&word, index = threads.size()] {
      cudaStream_t stream = index < 2 ? cudaStreamPerThread : nullptr;
      for (unsigned step = 0, value = 0; step < 400; ++step) {
        fold_many(word, 1 + step % 20, stream);
        MUST(cudaMemcpyAsync(&value, word, sizeof value, cudaMemcpyDefault, stream));
        fold<<<1, 1, 0, stream>>>(word, value);
        if (step % 16 == index) std::this_thread::sleep_for(std::chrono::microseconds{500});
      }
      fold_many(word, 5, stream);
    });
  }
  for (std::thread& thread : threads) thread.join();
  MUST(cudaDeviceSynchronize());
  for (const unsigned* word : words) print_word(word);
}

void fork_and_exit(const Arguments&) {
  static unsigned* const word = new_word();
  fold_many(word, 500);
  const pid_t child = fork();
  if (child == 0) _exit(cudaDeviceSynchronize() == cudaSuccess ? 1 : 0);
  int status = -1;
  MUST(waitpid(child, &status, 0) != child);
  std::printf("child %d\n", status);
  fold_many(word, 501);
  MUST(std::atexit([] {
    fold_many(word, 5);
    print_word(word);
  }));
  fold_many(word, 5);
}

void reset_device(const Arguments&) {
  for (int round = 0; round < 2; ++round) {
    MUST(cudaSetDevice(0));
    unsigned* word = new_word();
    fold_many(word, 300);
    MUST(cudaSetDevice(0));
    print_word(word);
    fold_many(word, 13);
    MUST(cudaDeviceReset());
  }
}

void unload_module(const Arguments&) {
  unsigned* word = new_word();
  for (int version = 1; version <= 4; ++version) {
    const std::string ptx =
        ".version 7.0\n.target sm_75\n.address_size 64\n"
        ".visible .entry add(.param .u64 p) { .reg .u64 a; ld.param.u64 a, [p]; red.add.u32 [a], " +
        std::to_string(version) + "; ret; }";
    cudaLibrary_t library = nullptr;
    cudaKernel_t kernel = nullptr;
    MUST(cudaLibraryLoadData(&library, ptx.c_str(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    MUST(cudaLibraryGetKernel(&kernel, library, "add"));
    void* arguments[]{&word};
    for (int step = 0; step < 20; ++step) {
      for (int i = 0; i < 4; ++i)
        MUST(cudaLaunchKernel(static_cast<const void*>(kernel), 1, 1, arguments, 0, nullptr));
      fold_many(word, 4);
      if (step < 19) MUST(cudaDeviceSynchronize());
    }
    MUST(cudaLibraryUnload(library));
    print_word(word);
  }
}

void use_plugin(const Arguments& arguments) {
  unsigned* word = new_word();
  fold_many(word, 301);
  void* plugin = dlopen(arguments.at(0).c_str(), RTLD_NOW);
  MUST(plugin == nullptr);
  const auto call = reinterpret_cast<void (*)(unsigned*)>(dlsym(plugin, "call_plugin"));
  for (int step = 0; step < 100; ++step) {
    fold_many(word, 5);
    call(word);
  }
  print_word(word);
}

void look_up_driver_function(const Arguments&) {
  unsigned* word = new_word();
  fold_many(word, 301);
  using Fill = int (*)(unsigned*, unsigned short, std::size_t);
  const auto fill = reinterpret_cast<Fill>(dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuMemsetD16_v2"));
  for (unsigned short step = 0; step < 100; ++step) {
    fold_many(word, 5);
    MUST(fill(word, step, 1));
  }
  print_word(word);
}

void fault(const Arguments&) {
  unsigned* word = new_word();
  fold_many(word, 300);
  print_word(word);
  fold_many(word, 3);
  fold_many(nullptr, 1);
  unsigned value = 5;
  std::printf("%d", cudaMemcpy(&value, word, sizeof value, cudaMemcpyDeviceToHost));
  std::printf(" %u %d", value, cudaGetLastError());
  for (int i = 0; i < 3; ++i) {
    fold_many(word, 1);
    std::printf(" %d", cudaGetLastError());
  }
  std::printf(" %d\n", cudaDeviceSynchronize());
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(const Arguments&)> cases{{"without-device", without_device},
                                                                {"random", random_programs},
                                                                {"poll", poll_pinned_memory},
                                                                {"printf", print_by_next_wait},
                                                                {"times", time_a_wait},
                                                                {"signal", signal_a_running_kernel},
                                                                {"threads", run_threads},
                                                                {"streams", overtake_a_stream},
                                                                {"reads", read_after_waits},
                                                                {"fork-exit", fork_and_exit},
                                                                {"reset", reset_device},
                                                                {"unload", unload_module},
                                                                {"plugin", use_plugin},
                                                                {"dlsym", look_up_driver_function},
                                                                {"fault", fault}};
  const Arguments all{argv + 1, argv + argc};
  int devices = 0;
  if (all.at(0) != "without-device" && cudaGetDeviceCount(&devices) != cudaSuccess) return 77;
  cases.at(all[0])({all.begin() + 1, all.end()});
}
