#include <numeric>
#include <random>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Two cells of each sort of memory.
struct Memories {
  static constexpr std::size_t count = 8;

  void reset() {
    for (unsigned i = 0; i < count; ++i) i < 6 ? buffers[i].assign({i}) : void(pageable[i - 6] = i);
  }
  [[nodiscard]] std::vector<unsigned> read() const {
    std::vector<unsigned> values;
    for (const auto& buffer : buffers) values.push_back(first_of(buffer));
    values.insert(values.end(), pageable.begin(), pageable.end());
    return values;
  }
  std::span<unsigned> operator[](std::size_t i) { return {i < 6 ? buffers[i].data() : &pageable[i - 6], 1}; }

  Stream stream{place()};
  std::array<Buffer<unsigned>, 6> buffers{
      {{place(), 1}, {place(), 1}, {stream, 1}, {stream, 1}, {Host{}, 1}, {Host{}, 1}}};
  std::array<unsigned, 2> pageable{};
};

}  // namespace

TEST_CASE("a copy or a fill can be moved between any sorts of memory") {
  const bool in_body = GENERATE(false, true);
  const bool disabled_first = GENERATE(false, true);
  Memories memory;
  memory.stream.sync();
  const std::size_t count = in_body ? 6 : Memories::count;
  std::vector<std::pair<std::size_t, std::size_t>> sides;
  for (std::size_t to = 0; to < count; to += 2) {
    sides.emplace_back(to, to);
    for (std::size_t from = 1; from < count; from += 2) sides.emplace_back(to, from);
  }
  std::string wrong;
  for (const auto& [old_to, old_from] : sides) {
    for (const auto& [to, from] : sides) {
      const GraphDef g;
      const GraphDef body = in_body ? g.if_then(g.condition(1)).then_body() : g;
      const auto copy = body.copy(memory[old_to], memory[old_from]);
      const auto fill = body.fill(memory[old_from], 77U);
      copy >> fill;
      copy.set_enabled(!disabled_first);
      fill.set_enabled(!disabled_first);
      GraphExec exec = g.instantiate(place());
      exec.launch(memory.stream);
      memory.stream.sync();

      memory.reset();
      std::vector<unsigned> expected = memory.read();
      expected[to] = expected[from];
      expected[from | 1U] = 99;
      copy.set_operands(memory[to], memory[from]);
      fill.set_dst(memory[from | 1U]);
      fill.set_value(99U);
      copy.set_enabled(true);
      fill.set_enabled(true);
      exec.update(g);
      exec.launch(memory.stream);
      memory.stream.sync();
      if (memory.read() != expected)
        wrong += std::to_string(old_to * 1000 + old_from * 100 + to * 10 + from) += " ";
    }
  }
  INFO("in a body: " << in_body << ", disabled at first: " << disabled_first);
  CHECK(wrong == "");
}

TEST_CASE("each field of a copy and a fill can be changed alone, and empty work can grow") {
  const Buffer<int> a{place(), {1, 2, 3}};
  const auto b = filled(3, 0);
  std::vector<int> c{7, 8, 9};
  const GraphDef g;
  const auto copy = g.copy(b.slice(0, 0), a.slice(0, 0));
  const auto fill = g.fill(b.slice(0, 0), 5);
  copy >> fill;
  GraphExec exec{place()};
  const auto updated = [&] {
    exec.update(g);
    run(exec);
    return b.to_vector();
  };
  CHECK(updated() == std::vector{0, 0, 0});
  copy.set_operands(b, a);
  CHECK(updated() == std::vector{1, 2, 3});
  fill.set_dst(b.slice(2, 1));
  CHECK(updated() == std::vector{1, 2, 5});
  fill.set_value(6);
  CHECK(updated() == std::vector{1, 2, 6});
  copy.set_src(c);
  CHECK(updated() == std::vector{7, 8, 6});
  c[0] = 4;
  CHECK(updated() == std::vector{4, 8, 6});
  fill.set_dst(std::span{c}.first(2));
  copy.set_dst(a);
  updated();
  CHECK(a.to_vector() == std::vector{4, 8, 9});
  CHECK(c == std::vector{6, 6, 9});
  fill.set_value(1);
  fill.set_enabled(false);
  CHECK(exec.update(g).route == Route::patched);
  run(exec);
  CHECK(c[0] == 6);
  fill.set_enabled(true);
  updated();
  CHECK(c[0] == 1);
  CHECK(copy.dst().bytes == 12);
  CHECK(fill.value<int>() == 1);
}

TEMPLATE_TEST_CASE_SIG("a fill takes a value of any size", "", ((std::size_t Bytes), Bytes), 1, 2, 3, 4, 8,
                       12, 16, 100) {
  using Value = std::array<unsigned char, Bytes>;
  Value value{};
  std::iota(value.begin(), value.end(), 1);
  const auto out = filled(1001, Value{});
  const GraphDef g;
  const auto fill = g.fill(out.slice(1, 999), Value{});
  GraphExec exec = g.instantiate(place());
  fill.set_value(value);
  CHECK(exec.update(g).route == Route::patched);
  run(exec);
  std::vector<Value> expected(1001, value);
  expected.front() = expected.back() = {};
  CHECK((out.to_vector() == expected));
}

TEST_CASE("pitched copies and fills touch only their rows") {
  std::vector<int> numbers(24);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Buffer<int> cube{place(), numbers};
  const auto packed = filled(8, 0);
  const auto marks = filled(12, 0);

  const PitchedShape corner{.width = 2, .height = 2, .depth = 2, .row_pitch = 4, .slice_pitch = 12};
  const GraphDef g;
  const auto copy = g.copy(packed, pitched(cube, corner)).named("corner");
  const auto fill = g.fill(pitched(marks, {.width = 1, .height = 3, .row_pitch = 4}), 1).named("column");

  GraphExec exec = g.instantiate(place());
  run(exec);
  CHECK(packed.to_vector() == std::vector{0, 1, 4, 5, 12, 13, 16, 17});
  CHECK(copy.src().shape->row_pitch == 16);

  copy.set_src(pitched(cube.slice(1, 23), corner));
  CHECK(exec.update(g).route == Route::patched);
  fill.set_dst(pitched(marks, {.width = 2, .height = 2, .row_pitch = 4}));
  CHECK(exec.update(g).route == Route::patched);
  run(exec);
  CHECK(packed.to_vector() == std::vector{1, 2, 5, 6, 13, 14, 17, 18});
  CHECK(marks.to_vector() == std::vector{1, 1, 0, 0, 1, 1, 0, 0, 1, 0, 0, 0});
  fill.set_dst(
      pitched(marks.slice(3, 9), {.width = 1, .height = 1, .depth = 2, .row_pitch = 4, .slice_pitch = 8}));
  exec.update(g);
  run(exec);
  CHECK(marks.to_vector() == std::vector{1, 1, 0, 1, 1, 1, 0, 0, 1, 0, 0, 1});

  check_refused(Errc::bad_argument, {"spans"}, [&] { g.fill(pitched(packed, corner), 0); });
  check_refused(Errc::bad_argument, {"row pitch"},
                [&] { g.fill(pitched(packed, {.width = 3, .row_pitch = 2}), 0); });
}

TEST_CASE("a pitched copy within one buffer is right, or is refused because its rows overlap", "[random]") {
  constexpr std::size_t length = 256;
  std::vector<int> numbers(length);
  std::iota(numbers.begin(), numbers.end(), 0);
  const Buffer<int> cells{place(), numbers};
  const auto cells_of = [](std::size_t first, const PitchedShape& shape) {
    std::vector<std::size_t> found;
    for (std::size_t z = 0; z < shape.depth; ++z) {
      for (std::size_t y = 0; y < shape.height; ++y) {
        for (std::size_t x = 0; x < shape.width; ++x)
          found.push_back(first + z * shape.slice_pitch + y * shape.row_pitch + x);
      }
    }
    return found;
  };

  for (unsigned seed = 1; seed <= 400; ++seed) {
    INFO("seed " << seed);
    std::mt19937 random{seed};
    const auto below = [&](std::size_t limit) -> std::size_t { return random() % limit; };
    const auto spaced = [&](PitchedShape shape) {
      shape.row_pitch = shape.width + below(7);
      shape.slice_pitch = shape.row_pitch * (shape.height + below(4));
      return shape;
    };
    const PitchedShape to = spaced({.width = 1 + below(3), .height = 1 + below(3), .depth = 1 + below(3)});
    const PitchedShape from = below(2) == 0 ? to : spaced(to);
    const std::array first{below(24), below(24)};
    const auto written = cells_of(first[0], to);
    const auto read = cells_of(first[1], from);
    const GraphDef g;
    const auto copy = [&] {
      g.copy(pitched(cells.slice(first[0], length - first[0]), to),
             pitched(cells.slice(first[1], length - first[1]), from));
      run(g);
    };
    if (written != read && std::ranges::find_first_of(written, read) != written.end()) {
      check_refused(Errc::bad_argument, {"overlap"}, copy);
      continue;
    }
    cells.assign(numbers);
    copy();
    std::vector<int> expected = numbers;
    for (std::size_t i = 0; i < written.size(); ++i) expected[written[i]] = numbers[read[i]];
    CHECK(cells.to_vector() == expected);
  }
}
