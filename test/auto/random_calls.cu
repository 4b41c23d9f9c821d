// Random sequences of runtime calls, in which every two calls are ordered, so that the result is one.

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>
#include <random>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "calls.hpp"

namespace {

// Few enough that most calls touch what the last ones did. Large transfers use the bytes beyond.
constexpr int busy_words = 2048;
constexpr std::size_t all_bytes = std::size_t{3} << 20U;

__constant__ unsigned constant_word;
__device__ unsigned device_word;

__device__ int thread_number() { return static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x); }

template <unsigned Factor>
__global__ void mix(unsigned* words, int count, unsigned salt) {
  for (int i = thread_number(); i < count; i += static_cast<int>(gridDim.x * blockDim.x))
    words[i] = words[i] * Factor + salt + gridDim.x + blockDim.x;
}

__global__ void mix_symbols(unsigned* words, int, unsigned) {
  if (thread_number() == 0) device_word = words[0] = words[0] * 3 + constant_word + device_word;
}

__global__ void mix_on_stack(unsigned* words, int count, unsigned salt) {
  volatile unsigned local[600];
  for (unsigned i = 0; i < 600; ++i) local[i] = i * salt;
  if (thread_number() < count) words[thread_number()] += local[words[thread_number()] % 600];
}

__global__ void mix_late(unsigned* words, int, unsigned salt) {
  if (thread_number() != 0) return;
  for (const long long start = clock64(); clock64() - start < 40'000;) {
  }
  words[0] = words[0] * 9 + salt;
}

struct Wide {
  char first;
  alignas(16) unsigned rest[200];
};
__global__ void mix_wide(char salt, Wide wide, unsigned* words) {
  words[threadIdx.x] = words[threadIdx.x] * 7 + wide.rest[threadIdx.x] + wide.first + salt;
}

__global__ void mix_shared(unsigned* words, unsigned last) {
  extern __shared__ unsigned tile[];
  tile[last] = words[0];
  words[0] = tile[last] * 13 + last;
}

__global__ void mix_texture(unsigned* words, cudaTextureObject_t texture) {
  words[threadIdx.x] += tex1Dfetch<unsigned>(texture, static_cast<int>(threadIdx.x));
}

__global__ void copy_word(unsigned* to, const unsigned* from) { *to = *from; }

class Program {
 public:
  explicit Program(unsigned seed) : random_{seed}, calm_{2 + seed % 4 * 6} {
    MUST(cudaMalloc(&words_, all_bytes));
    MUST(cudaMallocHost(&pinned_, all_bytes));
    MUST(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
    MUST(cudaMemset(words_, 1, all_bytes));
    std::memset(pinned_, 2, all_bytes);
    // The first seeds have no stream that the legacy default stream does not order.
    streams_ = {nullptr, cudaStreamLegacy, cudaStreamPerThread, nullptr};
    MUST(cudaStreamCreate(&streams_.back()));
    if (seed >= 6) MUST(cudaStreamCreateWithFlags(&streams_.emplace_back(), cudaStreamNonBlocking));
    MUST(cudaDeviceSynchronize());
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    for (std::size_t i = 3; i < streams_.size(); ++i) MUST(cudaStreamDestroy(streams_[i]));
    MUST(cudaEventDestroy(event_));
    MUST(cudaFreeHost(pinned_));
    MUST(cudaFree(words_));
  }

  unsigned long long run(int calls) {
    for (int i = 0; i < calls; ++i) {
      const unsigned long long before = hash_;
      if (below(calm_) == 0) {
        rare_call();
      } else {
        below(2) == 0 ? phrase() : transfer();
      }
      if (hash_ != before) std::printf("call %d: %llx\n", i, hash_);
    }
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(pageable_.data(), words_, all_bytes, cudaMemcpyDeviceToHost));
    see(pageable_.data(), all_bytes);
    see(pinned_, all_bytes);
    return hash_;
  }

 private:
  unsigned below(std::size_t bound) { return static_cast<unsigned>(random_() % bound); }
  char* some_bytes() {
    return reinterpret_cast<char*>(words_) + (below(3) == 0 ? below(4096) : 16 * below(64));
  }
  std::size_t some_size() {
    constexpr std::size_t sizes[]{1,  2,  4,   4,    8,     16,    24,
                                  64, 68, 256, 4096, 16384, 65536, std::size_t{1} << 20U};
    return sizes[below(std::size(sizes) - (below(8) == 0 ? 0 : 3))] + (below(4) == 0 ? below(3) : 0);
  }

  void see(const void* data, std::size_t bytes) {
    hash_ = hash_ * 31 + std::hash<std::string_view>{}({static_cast<const char*>(data), bytes});
  }
  void see(cudaError_t status) { see(&status, sizeof status); }
  void refill(std::size_t bytes) {
    for (std::size_t i = 0, value = random_(); i < bytes; ++i)
      pageable_[i] = static_cast<char>(value + i * 7 + i / 251);
  }

  /// A run of launches. The same kernels come again and again, with the same arguments or with new ones.
  void phrase() {
    using Kernel = void (*)(unsigned*, int, unsigned);
    static const Kernel kernels[]{mix<3>, mix<5>,      mix<7>,       mix<3>,
                                  mix<5>, mix_symbols, mix_on_stack, mix_late};
    std::minstd_rand of_kernels{1 + (below(4) == 0 ? below(100'000) : below(5))};
    std::minstd_rand of_arguments{1 + (below(2) == 0 ? below(100'000) : below(2))};
    of_kernels.discard(2);
    for (auto left = 1 + of_kernels() % (of_kernels() % 4 == 0 ? 80 : 8); left > 0; --left) {
      const unsigned blocks = 1 + of_arguments() % 4;
      const unsigned threads = 32U << of_arguments() % 3;
      unsigned* first = words_ + of_arguments() % 64;
      const auto salt = static_cast<unsigned>(of_arguments());
      kernels[of_kernels() % std::size(kernels)]<<<blocks, threads, 0, stream_>>>(first, busy_words, salt);
    }
  }

  void transfer() {
    char* at = some_bytes();
    const std::size_t bytes = some_size();
    // A call without a stream is in stream 0.
    const bool blocks = stream_ == nullptr && below(2) == 0;
    const auto copy = [&](void* to, const void* from, cudaMemcpyKind kind) {
      if (below(3) == 0) kind = cudaMemcpyDefault;
      see(blocks ? cudaMemcpy(to, from, bytes, kind) : cudaMemcpyAsync(to, from, bytes, kind, stream_));
    };
    const int value = static_cast<int>(below(1000));
    switch (below(8)) {
      case 0:
        return see(blocks ? cudaMemset(at, value, bytes) : cudaMemsetAsync(at, value, bytes, stream_));
      case 1:
        return copy(at, reinterpret_cast<char*>(words_) + all_bytes / 2 + below(64),
                    cudaMemcpyDeviceToDevice);
      case 2:
        refill(bytes);
        copy(at, pageable_.data(), cudaMemcpyHostToDevice);
        return refill(bytes);
      case 3:
        return copy(at, pinned_ + below(64), cudaMemcpyHostToDevice);
      case 4:
        copy(pinned_, at, cudaMemcpyDeviceToHost);
        if (!blocks && below(2) == 0) return;
        if (!blocks) wait();
        see(pinned_, bytes);
        pinned_[below(bytes)] ^= 1;
        return;
      case 5:
        return wait();
      case 6:
        return read_usual_words();
      default:
        copy(pageable_.data(), at, cudaMemcpyDeviceToHost);
        return see(pageable_.data(), bytes);
    }
  }

  /// The same downloads after the same kernel, as most programs have.
  void read_usual_words() {
    mix<3><<<1, 32, 0, stream_>>>(words_, 64, 1);
    if (below(2) == 0) MUST(cudaDeviceSynchronize());
    for (const int first : {0, 16}) {
      if (below(8) == 0) transfer();
      see(cudaMemcpyAsync(pageable_.data(), words_ + first, 8, cudaMemcpyDeviceToHost, stream_));
      see(pageable_.data(), 8);
    }
  }

  /// After any kind of wait, the host sees what the last kernel wrote.
  void wait() {
    copy_word<<<1, 1, 0, stream_>>>(reinterpret_cast<unsigned*>(pinned_), words_);
    const unsigned way = below(8);
    if (way == 0) {
      MUST(cudaEventRecord(event_, stream_));
      MUST(cudaEventSynchronize(event_));
    } else if (way == 1) {
      while (cudaStreamQuery(stream_) == cudaErrorNotReady) {
      }
    } else {
      MUST(way % 2 == 0 ? cudaDeviceSynchronize() : cudaStreamSynchronize(stream_));
    }
    see(pinned_, sizeof(unsigned));
    // Only a wait for the stream itself promises that a query then succeeds.
    if (below(16) == 0 && way > 0) see(cudaStreamQuery(stream_));
  }

  void change_stream() {
    cudaStream_t next = streams_[below(streams_.size())];
    const auto is_blocking = [this](cudaStream_t stream) {
      return streams_.size() == 4 || stream != streams_.back();
    };
    const bool is_ordered = (next == cudaStreamLegacy && is_blocking(stream_)) ||
                            (stream_ == cudaStreamLegacy && is_blocking(next));
    if (!is_ordered && below(2) == 0) {
      MUST(cudaStreamSynchronize(stream_));
    } else if (!is_ordered) {
      MUST(cudaEventRecord(event_, stream_));
      MUST(cudaStreamWaitEvent(next, event_));
    }
    stream_ = next;
    // The legacy default stream orders two others only through work of its own.
    copy_word<<<1, 1, 0, stream_>>>(words_ + 1, words_);
  }

  /// The stream under a name that means the same in every file.
  [[nodiscard]] cudaStream_t named_stream() const {
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
    return stream_ == nullptr ? cudaStreamPerThread : stream_;
#else
    return stream_ == nullptr ? cudaStreamLegacy : stream_;
#endif
  }

  void go_on_in_another_thread() {
    const bool is_own = named_stream() == cudaStreamPerThread;
    if (is_own) MUST(cudaStreamSynchronize(stream_));
    std::thread{[&] {
      phrase();
      phrase();
      if (is_own) MUST(cudaStreamSynchronize(stream_));
    }}.join();
  }

  void run_own_graph() {
    cudaStream_t outer = std::exchange(stream_, streams_[3]);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t exec = nullptr;
    MUST(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    phrase();
    MUST(cudaStreamEndCapture(stream_, &graph));
    stream_ = outer;
    MUST(cudaGraphInstantiate(&exec, graph));
    phrase();
    MUST(cudaGraphLaunch(exec, stream_));
    MUST(cudaGraphExecDestroy(exec));
    MUST(cudaGraphDestroy(graph));
  }

  void use_and_free() {
    unsigned* scratch = nullptr;
    const bool in_order = below(2) == 0;
    MUST(in_order ? cudaMallocAsync(&scratch, 1024, stream_) : cudaMalloc(&scratch, 1024));
    for (int i = 0; i < 3; ++i) copy_word<<<1, 1, 0, stream_>>>(scratch, words_ + i);
    see(cudaMemsetAsync(scratch + 1, 3, 8, stream_));
    see(cudaMemcpyAsync(words_ + 9, scratch, 12, cudaMemcpyDefault, stream_));
    MUST(in_order ? cudaFreeAsync(scratch, stream_) : cudaFree(scratch));
  }

  void use_texture() {
    cudaResourceDesc resource{};
    resource.resType = cudaResourceTypeLinear;
    resource.res.linear = {words_ + 1024, cudaCreateChannelDesc<unsigned>(), 1024};
    const cudaTextureDesc description{};
    cudaTextureObject_t texture = 0;
    MUST(cudaCreateTextureObject(&texture, &resource, &description, nullptr));
    for (int i = 0; i < 3; ++i) mix_texture<<<1, 32, 0, stream_>>>(words_, texture);
    wait();
    MUST(cudaDestroyTextureObject(texture));
  }

  void use_shared_memory() {
    const auto some_limit = [this] { return (below(2) == 0 ? 40U : 60U) << 10U; };
    if (below(2) == 0)
      MUST(cudaFuncSetAttribute(mix_shared, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                static_cast<int>(some_limit())));
    for (int i = 0; i < 5; ++i) {
      const unsigned bytes = some_limit();
      mix_shared<<<1, 1, bytes, stream_>>>(words_, bytes / 4 - 1);
      see(cudaGetLastError());
    }
  }

  void make_mistake() {
    phrase();
    switch (below(6)) {
      case 0:
        mix<3><<<0, 32, 0, stream_>>>(words_, 1, 1);
        break;
      case 1:
        mix<3><<<dim3{1, 70'000}, 32, 0, stream_>>>(words_, 1, 1);
        break;
      case 2:
        mix<3><<<1, 2048, 0, stream_>>>(words_, 1, 1);
        break;
      case 3:
        mix<3><<<1, 32, 1U << 20U, stream_>>>(words_, 1, 1);
        break;
      case 4:
        see(cudaMemsetAsync(nullptr, 0, 4, stream_));
        break;
      default:
        see(cudaMemcpyAsync(words_, words_ + 64, 4, static_cast<cudaMemcpyKind>(7), stream_));
    }
    see(cudaPeekAtLastError());
    if (below(2) == 0) phrase();
    see(cudaGetLastError());
  }

  void rare_call() {
    const unsigned word = below(1000);
    switch (below(16)) {
      case 0:
      case 1:
        return change_stream();
      case 2:
      case 3:
        return call_library(below(7), words_, 64, named_stream());
      case 4:
        return call_own_library(words_, 100, named_stream());
      case 5:
        return go_on_in_another_thread();
      case 6:
        return run_own_graph();
      case 7:
        return use_and_free();
      case 8:
        return use_texture();
      case 9:
        return use_shared_memory();
      case 10:
        return make_mistake();
      case 11:
        return see(cudaMemcpyToSymbolAsync(constant_word, &word, sizeof word, 0, cudaMemcpyDefault, stream_));
      case 12:
        return see(cudaMemcpy2DAsync(words_, 64, words_ + 1024, 128, 24, 9, cudaMemcpyDefault, stream_));
      case 13:
        return see(cudaLaunchHostFunc(stream_, [](void* first) { ++*static_cast<char*>(first); }, pinned_));
      case 14: {
        Wide wide{static_cast<char>(word % 100), {}};
        std::fill_n(wide.rest, 200, word);
        for (int i = 0; i < 3; ++i) mix_wide<<<1, 200, 0, stream_>>>(static_cast<char>(i), wide, words_);
        return;
      }
      default:
        // A pause, in which another thread sends what is held.
        for (const auto end = std::chrono::steady_clock::now() + std::chrono::microseconds{word / 8};
             std::chrono::steady_clock::now() < end;) {
        }
    }
  }

  std::mt19937 random_;
  unsigned calm_;  // One call in so many is a rare one.
  unsigned* words_ = nullptr;
  char* pinned_ = nullptr;
  std::vector<char> pageable_ = std::vector<char>(all_bytes);
  cudaEvent_t event_ = nullptr;
  std::vector<cudaStream_t> streams_;
  cudaStream_t stream_ = nullptr;
  unsigned long long hash_ = 0;
};

}  // namespace

void run_random_program(unsigned seed, int calls) {
  std::printf("seed %u: %llx\n", seed, Program{seed}.run(calls));
}
