#include "record/step_kernels.hpp"

namespace cudag::test::steps {
namespace {

/// One word, and whether its memory has been released.
std::pair<Words, std::weak_ptr<void>> watched_word() {
  const auto owner = std::make_shared<Words>(filled(1, 5U));
  return {Words::borrow(owner->data(), 1, owner), owner};
}

}  // namespace

TEST_CASE("a recorder owns what a step uses until that has run, and its cached topologies own nothing") {
  const Stream stream{place()};
  const Words out = filled(1, 0U);
  Recorder recorder{stream, always};
  const bool by_host = GENERATE(false, true);
  for (int round = 0; round < 2; ++round) {
    std::weak_ptr<void> word;
    std::optional<Gate> gate;
    {
      const auto [buffer, watch] = watched_word();
      word = watch;
      recorder.for_each(1, Append{}, buffer, 6U);
      recorder.copy(out, buffer);
      if (by_host) recorder.host([buffer = buffer] {});
    }
    if (round == 1) gate.emplace(stream);
    recorder.submit();
    recorder.fill(filled(1, 0U), 1U);
    recorder.submit();
    if (gate) CHECK(!word.expired());
    gate.reset();
    CHECK(out.to_vector(stream)[0] == 56);
    CHECK(eventually([&] { return word.expired(); }));
    out.assign({0U});
  }
  CHECK(recorder.stats().rebuilt == 2);
}

TEST_CASE("a dropped step lets go of its buffers, and a copy of the last one keeps them") {
  const Stream stream{place()};
  const Words out = filled(1, 0U);
  std::optional<Recorder> recorder{std::in_place, stream, always};
  auto [dropped, dropped_word] = watched_word();
  recorder->copy(out, std::exchange(dropped, {}));
  recorder->discard();
  CHECK(eventually([&, word = dropped_word] { return word.expired(); }));

  auto [kept, kept_word] = watched_word();
  recorder->for_each(1, Append{}, kept, 1U);
  recorder->copy(out, std::exchange(kept, {}));
  recorder->submit();
  const GraphDef graph = recorder->graph();
  stream.sync();
  recorder.reset();
  run(graph);
  CHECK(!kept_word.expired());
  CHECK(first_of(out) == 511);
}

TEST_CASE("submit treats pageable memory as a stream does", "[gpu]") {
  const Stream stream{place()};
  const Words cells = filled(2, 0U);
  Recorder recorder{stream, {.direct_steps = GENERATE(0U, 9U), .graphs = Graphs::always}};
  std::vector<unsigned> in(1);
  std::vector<unsigned> out(1);
  for (unsigned t = 1; t <= 4; ++t) {
    in[0] = t;
    if (t == 3) recorder.host([&] { in[0] = 9; });
    if (t == 2) recorder.copy(cells.slice(1, 1), Param<Words>{Words::borrow(in)});
    if (t != 2) recorder.copy(cells.slice(1, 1), in);
    recorder.for_each(1, Stir{}, cells, cells.slice(1, 1), 0U);
    if (t == 4) recorder.copy(out, cells.slice(0, 1));
    recorder.submit();
    in[0] = 0;
  }
  CHECK(out[0] == ((1 * 3 + 2) * 3 + 9) * 3 + 4);
}

TEST_CASE("stream code copies from pageable memory only with a promise or a snapshot", "[gpu]") {
  const Stream stream{place()};
  const Words out = filled(1, 0U);
  const bool promised = GENERATE(false, true);
  const bool accepted = promised || intercepted;
  const int way = GENERATE(0, 1, 2);
  CAPTURE(accepted, way);
  const auto copy = [](cudaStream_t s, unsigned* to, const unsigned* from) {
    return cudaMemcpyAsync(to, from, sizeof *to, cudaMemcpyDefault, s);
  };
  Recorder recorder{stream, {.pageable_sources = promised, .graphs = Graphs::always}};
  std::vector<unsigned> in(1);
  std::vector<unsigned> back(1);
  for (unsigned t = 1; t <= 3; ++t) {
    const auto step = [&] {
      in[0] = t;
      const auto with_state = [&](cudaStream_t s) { return copy(s, out.data(), in.data()); };
      if (way == 0) recorder.capture(with_state);
      if (way == 1) recorder.stream_task(with_state);
      if (way == 2) recorder.stream_task(copy, out, in.data());
      recorder.submit();
      in[0] = 9;
    };
    accepted ? step() : check_refused(Errc::capture, {"pageable memory", "pageable_sources"}, step);
    // A destination needs no promise.
    recorder.capture([&](cudaStream_t s) { return copy(s, back.data(), out.data()); });
    recorder.submit();
    CHECK(back[0] == (accepted ? t : 0));
  }
}

TEST_CASE("a task's pageable source is refused also where only an object argument is new", "[gpu]") {
  const Stream stream{place()};
  const Words out = filled(1, 0U);
  Recorder recorder{stream, always};
  const auto upload = [](cudaStream_t s, unsigned* to, const std::vector<unsigned>& values) {
    if (values.empty()) return cudaMemsetAsync(to, 0, sizeof *to, s);
    return cudaMemcpyAsync(to, values.data(), sizeof *to, cudaMemcpyDefault, s);
  };
  recorder.stream_task(upload, out, std::vector<unsigned>{});
  recorder.submit();
  recorder.stream_task(upload, out, std::vector{5U});
  check_refused(Errc::capture, {"pageable_sources"}, [&] { recorder.submit(); });
  CHECK(out.to_vector(stream)[0] == 0);
}

// Launching the driver's old node for such memory faults the device.
TEST_CASE("a copy of memory that was freed and allocated again at its address is set again", "[gpu]") {
  const Stream stream{place()};
  const Words out = filled(1, 0U);
  Recorder recorder{stream, always};
  const int way = GENERATE(0, 1, 2, 3);
  CAPTURE(way);
  const auto copy = [](cudaStream_t s, unsigned* to, const unsigned* from) {
    return cudaMemcpyAsync(to, from, sizeof *to, cudaMemcpyDefault, s);
  };
  for (unsigned t = 1; t <= 3; ++t) {
    unsigned* pinned = nullptr;
    must(cudaMallocHost(&pinned, std::size_t{8} << 20U));
    *pinned = t;
    if (way == 0) recorder.copy(out, std::span{pinned, 1});
    if (way == 1) recorder.stream_task(copy, out, pinned);
    if (way == 2) recorder.fill(out, 0U);
    if (way >= 2) recorder.capture([&](cudaStream_t s) { return copy(s, out.data(), pinned); });
    recorder.submit();
    CHECK(out.to_vector(stream)[0] == t);
    must(cudaFreeHost(pinned));
  }
}

TEST_CASE("a checked recorder refuses a pointer to freed memory", "[gpu]") {
  const Stream stream{place()};
  Recorder recorder{stream, {.checked = true, .graphs = Graphs::always}};
  unsigned* word = nullptr;
  must(cudaMalloc(&word, std::size_t{8} << 20U));
  // Its start could be the end of another allocation. With a count of 0, a miss does not fault the device.
  unsigned* inside = word + (1U << 20U);
  must(cudaFree(word));
  recorder.launch({}, stir, inside, inside, 0U, 0U);
  check_refused(Errc::bad_argument, {"argument 0", "stir", "not allocated"}, [&] { recorder.submit(); });
}

}  // namespace cudag::test::steps
