#include <complex>
#include <map>
#include <tuple>
#include <variant>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

struct Opaque {
  int value = 0;
};

struct Tree : std::vector<Tree> {};

/// Whether two tasks that take these are known to be the same.
template <class Value>
bool compares_equal(const Value& first, const Value& second) {
  const auto describe = [](const Value& value) {
    const GraphDef g;
    g.stream_task([](cudaStream_t, const Value&) {}, value);
    return g;
  };
  return diff(describe(first), describe(second)).empty();
}

template <class Value>
bool compares_equal(const Value& value) {
  return compares_equal(value, value);
}

/// Its `==` ignores the amount.
struct Labelled {
  std::string label;
  int amount = 0;
  friend bool operator==(const Labelled& a, const Labelled& b) { return a.label == b.label; }
};

}  // namespace

TEST_CASE("an argument whose elements have no == counts as changed") {
  CHECK_FALSE(compares_equal(std::vector<Opaque>(1)));
  CHECK_FALSE(compares_equal(std::map<int, std::vector<Opaque>>{}));
  CHECK_FALSE(compares_equal(std::optional{std::vector<Opaque>(1)}));
  CHECK_FALSE(compares_equal(std::array<std::vector<Opaque>, 2>{}));
  CHECK_FALSE(compares_equal(std::pair<std::string, Opaque>{}));
  CHECK_FALSE(compares_equal(std::tuple<int, std::string, Opaque>{}));
  CHECK_FALSE(compares_equal(std::variant<std::string, Opaque>{}));
}

TEST_CASE("an argument whose elements have == is compared") {
  CHECK(compares_equal(std::vector<int>{1, 2}));
  CHECK(compares_equal(std::map<std::string, std::variant<int, std::string>>{{"a", 1}}));
  CHECK(compares_equal(std::vector<Buffer<Opaque>>(1)));
  CHECK(compares_equal(std::make_shared<Opaque>()));
  CHECK(compares_equal(Tree{}));
}

TEST_CASE("the zeros of either sign differ inside a task's argument") {
  const auto tells_apart = [](const auto& make) {
    return compares_equal(make(0.0)) && !compares_equal(make(0.0), make(-0.0));
  };
  CHECK(tells_apart([](double zero) { return std::vector{1.0, zero}; }));
  CHECK(
      tells_apart([](double zero) { return std::map<std::string, float>{{"a", static_cast<float>(zero)}}; }));
  CHECK(tells_apart([](double zero) { return std::optional{std::vector{zero}}; }));
  CHECK(tells_apart([](double zero) { return std::tuple{std::string{}, zero}; }));
  CHECK(tells_apart([](double zero) { return std::variant<std::string, double>{zero}; }));
  CHECK(tells_apart([](double zero) { return std::vector{std::complex{1.0, zero}}; }));
}

TEST_CASE("a host node gets the object that it was last given, whatever == says") {
  std::vector<int> seen;
  const auto note = [](const Labelled& given, std::vector<int>* to) { to->push_back(given.amount); };
  const Stream stream{place()};
  GraphExec exec{place()};
  Recorder recorder{stream};
  const GraphDef edited;
  const HostNode node = edited.host(note, Labelled{}, &seen);
  const int way = GENERATE(0, 1, 2);
  for (const int amount : {1, 2, 3, 4}) {
    const Labelled object{"same", amount};
    if (way == 0) {
      recorder.host(note, object, &seen);
      recorder.submit();
    } else if (way == 1) {
      node.set_arg(0, object);
      exec.launch(edited, stream);
    } else {
      const GraphDef again;
      again.host(note, object, &seen);
      exec.launch(again, stream);
    }
  }
  stream.sync();
  CHECK(seen == std::vector{1, 2, 3, 4});
}
