// What happens between a recorder's call and its submit comes after that call, as in a stream, or is refused.

#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

struct Digits {
  void append(unsigned digit) { recorder.for_each(1, Append{}, digits, digit); }
  unsigned submitted() {
    recorder.submit();
    return digits.to_vector(stream)[0];
  }

  Stream stream{place()};
  Words digits = filled(1, 0U);
  Recorder recorder{stream, always};
};

struct StoreThrough {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* const* table) const { **table = 7; }
};

struct StoreSecond {
  __host__ __device__ void operator()(std::size_t /*i*/, unsigned* first) const { first[1] = 7; }
};

__device__ unsigned captured_digit;
__global__ void set_captured_digit(unsigned digit) { captured_digit = digit; }

struct DigitSource {
  unsigned next = 0;
};

void append_next(cudaStream_t stream, unsigned* digits, DigitSource* source) {
  append<<<1, 1, 0, stream>>>(digits, ++source->next);
}

}  // namespace

TEST_CASE_METHOD(Digits, "a read, a write, a wait and a launch in the stream follow the recorded calls") {
  for (int step = 0; step < 3; ++step) {
    digits.assign({0U});
    append(1);
    CHECK(digits.to_vector(stream)[0] == 1);
    append(2);
    stream.sync();
    CHECK(first_of(digits) == 12);
    append(3);
    digits.assign({4U}, stream);
    append(5);
    const GraphDef graph;
    graph.for_each(1, Append{}, digits, 6U);
    graph.instantiate(place()).launch(stream);
    append(7);
    CHECK(submitted() == 4567);
  }
}

TEST_CASE_METHOD(Digits, "two recorders of one stream keep the order of their calls") {
  Recorder other{stream, always};
  append(1);
  other.for_each(1, Append{}, digits, 2U);
  append(3);
  other.submit();
  CHECK(submitted() == 123);
}

TEST_CASE_METHOD(Digits,
                 "a read or a write without a stream is refused while an unsubmitted step uses the buffer") {
  const Words unrelated = filled(1, 8U);
  append(1);
  check_refused(Errc::bad_argument, {"to_vector", "submit"}, [&] { static_cast<void>(digits.to_vector()); });
  check_refused(Errc::bad_argument, {"assign", "submit"}, [&] { digits.assign({5U}); });
  CHECK(first_of(unrelated) == 8);
  CHECK(submitted() == 1);
}

TEST_CASE_METHOD(Digits, "a step that has been launched in part cannot be discarded in silence") {
  append(1);
  stream.sync();
  append(2);
  check_refused(Errc::unsupported, {"have been launched"}, [&] { recorder.discard(); });
  append(3);
  CHECK(submitted() == 13);
}

TEST_CASE_METHOD(Digits, "each recorded call takes the value that a Param has at that call") {
  Param<unsigned> digit{0};
  for (const unsigned first : {1U, 1U, 4U}) {
    digits.assign({0U});
    digit.set(first);
    recorder.for_each(1, Append{}, digits, digit);
    digit.set(2);
    recorder.for_each(1, Append{}, digits, digit + 1U);
    const GraphDef graph;
    graph.for_each(1, Append{}, digits, digit);
    recorder.embed(graph);
    digit.set(9);
    CHECK(submitted() == 100 * first + 32);
  }
}

TEST_CASE_METHOD(Digits, "a recorder submits its last calls when it goes, unless an exception is unwinding") {
  Recorder{stream, always}.for_each(1, Append{}, digits, 1U);
  try {
    Recorder failing{stream, always};
    failing.for_each(1, Append{}, digits, 2U);
    throw std::runtime_error{"on purpose"};
  } catch (const std::runtime_error&) {
    append(3);
  }
  recorder = Recorder{stream, always};
  CHECK(digits.to_vector(stream)[0] == 13);
}

TEST_CASE_METHOD(Digits, "a recorded copy reads pageable memory at the call") {
  const Words out = filled(2, 0U);
  for (unsigned step = 0; step < 3; ++step) {
    std::vector<unsigned> staging{step};
    recorder.copy(out.slice(0, 1), staging);
    staging[0] = step + 10;
    recorder.copy(out.slice(1, 1), staging);
    staging = {};
    recorder.submit();
    CHECK(out.to_vector(stream) == std::vector{step, step + 10});
  }
}

TEST_CASE_METHOD(Digits, "a copy from pageable memory reads what the step has copied there") {
  const Words out = filled(1, 0U);
  std::vector<unsigned> staging{0};
  append(7);
  recorder.copy(staging, digits);
  recorder.copy(out, staging);
  recorder.submit();
  CHECK(out.to_vector(stream)[0] == 7);
}

TEST_CASE_METHOD(Digits, "a buffer that goes before submit outlasts the calls that took its address") {
  const Words out = filled(1, 0U);
  {
    const Words temporary = filled(1, 5U);
    recorder.for_each(1, Stir{}, out, temporary.data(), 0U);
  }
  const Words successor = filled(1, 9U);
  recorder.submit();
  CHECK(out.to_vector(stream)[0] == 5);
}

TEST_CASE_METHOD(Digits, "a CUDA call between a recorded call and submit follows it, or is refused",
                 "[gpu]") {
  cudaStream_t raw = stream.native_handle();
  unsigned seen = 1;
  const Words other = filled(1, 0U);
  const std::array<std::function<void()>, 7> calls{
      [&] { cudaMemcpy(&seen, digits.data(), sizeof seen, cudaMemcpyDefault); },
      [&] { cudaMemcpyAsync(&seen, digits.data(), sizeof seen, cudaMemcpyDefault, raw); },
      [&] { cudaStreamSynchronize(raw); },
      [&] { cudaMemset(other.data(), 0, 1); },
      [&] { cudaMemsetAsync(other.data(), 0, 1, raw); },
      [] { cudaDeviceSynchronize(); },
      [&] { stir<<<1, 1, 0, raw>>>(nullptr, nullptr, 0, 0); }};
  const std::size_t which = GENERATE(range(0, 7));
  CAPTURE(which);
  append(1);
  calls[which]();
  if (intercepted) {
    CHECK(seen == 1);
    append(2);
    CHECK(submitted() == 12);
    return;
  }
  check_refused(Errc::capture, {"between a Recorder's call and its submit", "watch_stream"},
                [&] { recorder.submit(); });
  static_cast<void>(cudaGetLastError());
  append(2);
  CHECK(submitted() == 2);
}

TEST_CASE_METHOD(Digits, "memory that is freed before submit is used first, or the step is refused",
                 "[gpu]") {
  unsigned* memory = nullptr;
  must(cudaMalloc(&memory, sizeof *memory));
  must(cudaMemset(memory, 0, sizeof *memory));
  recorder.for_each(1, Stir{}, digits, memory, 4U);
  must(cudaFree(memory));
  if (intercepted) {
    CHECK(submitted() == 4);
  } else {
    check_refused(Errc::bad_argument, {"freed before submit"}, [&] { recorder.submit(); });
  }
}

TEST_CASE_METHOD(Digits, "without the watch, a step counts as queued at its submit", "[gpu]") {
  recorder = Recorder{stream, {.watch_stream = false, .graphs = Graphs::always}};
  append(2);
  steps::append<<<1, 1, 0, stream.native_handle()>>>(digits.data(), 1);
  CHECK(submitted() == 12);
}

TEST_CASE_METHOD(Digits, "a captured copy from pageable memory reads it at the call, or is refused",
                 "[gpu]") {
  const Words out = filled(2, 0U);
  std::vector<unsigned> staging{0};
  const auto step = [&](cudaStream_t s) {
    for (unsigned i = 0; i < 2; ++i) {
      ++staging[0];
      must(cudaMemcpyAsync(out.data() + i, staging.data(), sizeof(unsigned), cudaMemcpyDefault, s));
    }
  };
  if (!intercepted)
    return check_refused(Errc::capture, {"pageable", "pageable_sources"}, [&] { recorder.capture(step); });
  for (const unsigned first : {1U, 3U, 5U}) {
    recorder.capture(step);
    recorder.submit();
    CHECK(out.to_vector(stream) == std::vector{first, first + 1});
  }
}

TEST_CASE_METHOD(Digits, "a task that takes a host pointer is captured at each step, unless it is remembered",
                 "[gpu]") {
  const bool remember = GENERATE(false, true);
  DigitSource source;
  for (int step = 0; step < 3; ++step) {
    recorder.stream_task({.remember = remember}, append_next, digits, &source);
    recorder.submit();
  }
  CHECK(digits.to_vector(stream)[0] == (remember ? 111 : 123));
}

TEST_CASE_METHOD(Digits, "a captured copy whose operand changes its kind of memory is not updated whole",
                 "[gpu]") {
  std::vector<unsigned> pageable{0};
  const Words pinned{Host{}, {0U}};
  for (unsigned* target : {pinned.data(), pageable.data(), pinned.data()}) {
    recorder.capture([&](cudaStream_t s) {
      steps::append<<<1, 1, 0, s>>>(digits.data(), 1);
      must(cudaMemcpyAsync(target, digits.data(), sizeof *target, cudaMemcpyDefault, s));
    });
    const unsigned expected = submitted();
    CHECK(*target == expected);
  }
}

TEST_CASE_METHOD(Digits,
                 "a read without a stream follows the calls that may reach the buffer by another way") {
  const bool submits = GENERATE(false, true);
  const auto read = [&](const Words& word) {
    if (submits) recorder.submit();
    return first_of(word);
  };
  SECTION("a host function's captures") {
    const Words word{Host{}, {0U}};
    recorder.host([word] {
      std::this_thread::sleep_for(std::chrono::milliseconds{20});
      *word.data() = 7;
    });
    CHECK(read(word) == 7);
  }
  SECTION("a stored pointer") {
    recorder.for_each(1, StoreThrough{}, Buffer<unsigned*>{place(), {digits.data()}});
    CHECK(read(digits) == 7);
  }
  SECTION("a pointer to the allocation around a borrowed buffer") {
    const Words both = filled(2, 0U);
    recorder.for_each(1, StoreSecond{}, both.data());
    CHECK(read(Words::borrow(both.data() + 1, 1)) == 7);
  }
}

TEST_CASE_METHOD(Digits, "an embedded graph's event is recorded before later code waits for it") {
  const Event done;
  const GraphDef graph;
  graph.for_each(1, Append{}, digits, 7U) >> graph.record(done);
  recorder.embed(graph);
  const Stream other{place()};
  other.wait(done);
  CHECK(digits.to_vector(other)[0] == 7);
}

TEST_CASE_METHOD(Digits, "a snapshot follows another recorder's copy to its source") {
  const Words out = filled(1, 0U);
  std::vector<unsigned> staging{0};
  const Stream other_stream = GENERATE(true, false) ? stream : Stream{place()};
  Recorder other{other_stream, always};
  append(7);
  recorder.copy(staging, digits);
  other.copy(out, staging);
  other.submit();
  CHECK(out.to_vector(other_stream)[0] == 7);
}

TEST_CASE_METHOD(Digits, "a buffer that is set from a recorded copy's destination gets what was copied") {
  std::vector<unsigned> staging{0};
  append(7);
  recorder.copy(staging, digits);
  const Words assigned = filled(1, 0U);
  assigned.assign(staging);
  append(8);
  recorder.copy(staging, digits);
  const Words made{place(), staging};
  recorder.submit();
  CHECK(assigned.to_vector(stream)[0] == 7);
  CHECK(made.to_vector(stream)[0] == 78);
}

TEST_CASE_METHOD(Digits, "a snapshot and an assignment follow a launched exec's copy to their source") {
  const Words out = filled(1, 0U);
  std::vector<unsigned> staging{0};
  const GraphDef graph;
  const auto pause = [] { std::this_thread::sleep_for(std::chrono::milliseconds{20}); };
  graph.host(pause).uses(reads(Buffer<int>{Host{}, 1})) >> graph.for_each(1, Append{}, digits, 7U) >>
      graph.copy(staging, digits);
  GraphExec exec = graph.instantiate(place());
  exec.launch(stream);
  GENERATE(true, false) ? recorder.copy(out, staging) : out.assign(staging);
  recorder.submit();
  CHECK(out.to_vector(stream)[0] == 7);
}

TEST_CASE_METHOD(Digits, "a pending capture counts as using the device variables", "[gpu]") {
  const Words variable = device_variable(captured_digit);
  recorder.capture([](cudaStream_t s) { set_captured_digit<<<1, 1, 0, s>>>(7); });
  check_refused(Errc::bad_argument, {"submit"}, [&] { static_cast<void>(variable.to_vector()); });
  recorder.submit();
  CHECK(first_of(variable) == 7);
}

TEST_CASE_METHOD(Digits, "the recorder's stream is watched while another stream is captured", "[gpu]") {
  append(1);
  check_refused(Errc::capture, {"between a Recorder's call and its submit"}, [&] {
    recorder.capture({.stream = Stream{place()}}, [&](cudaStream_t) {
      steps::append<<<1, 1, 0, stream.native_handle()>>>(digits.data(), 2);
    });
    recorder.submit();
  });
  CHECK(submitted() == 0);
}

}  // namespace cudag::test::steps
