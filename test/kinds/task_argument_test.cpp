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

/// Whether two tasks that take copies of `value` are known to be the same.
template <class Value>
bool compares_equal(const Value& value) {
  const auto describe = [&] {
    const GraphDef g;
    g.stream_task([](cudaStream_t, const Value&) {}, value);
    return g;
  };
  return diff(describe(), describe()).empty();
}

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
