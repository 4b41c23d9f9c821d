#include <set>

#include "inspect/pictures.hpp"
#include "inspect/text.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

// Names as a tensor library has them: the instances differ only far from their start.
namespace tensor_library::native_kernels {

struct AddFunctor {};
struct MulFunctor {};

template <int Width, class... Part>
struct offset_calculator_with_strides {};

template <class Work, class... Part>
struct unrolled_elementwise {
  __host__ __device__ void operator()(std::size_t /*i*/) const {}
};

template <class Functor, int Last = 0>
using Elementwise = unrolled_elementwise<offset_calculator_with_strides<4, unsigned, char*>,
                                         offset_calculator_with_strides<4, float, Functor>,
                                         offset_calculator_with_strides<Last>>;

}  // namespace tensor_library::native_kernels

TEST_CASE("long template names are short and distinct in profiles, pictures and differences") {
  using namespace tensor_library::native_kernels;
  const GraphDef g;
  Flow chain;
  for (int i = 0; i < 3; ++i) chain = chain >> g.for_each(1, Elementwise<AddFunctor>{});
  const GraphDef before = g.clone();
  chain >> g.for_each(1, Elementwise<MulFunctor>{}) >> g.for_each(1, Elementwise<MulFunctor, 4>{});
  GraphExec exec = g.instantiate(place());
  const Profile times = profile(exec, Stream{place()}, TimeSource::events);

  std::set<std::string> names;
  std::multiset<std::size_t> runs;
  Microseconds by_kernel{};
  for (const KernelTime& kernel : times.kernels) {
    CAPTURE(kernel.name, kernel.signature);
    CHECK((kernel.name.starts_with("unrolled_elementwise<") && kernel.name.size() < 80));
    CHECK(kernel.signature.size() > 200);
    check_mentions(kernel.name, {kernel.runs == 3 ? "AddFunctor" : "MulFunctor"});
    check_mentions(to_dot(g), {kernel.name});
    check_mentions(printed(times.kernels), {kernel.name});
    names.insert(kernel.name);
    runs.insert(kernel.runs);
    by_kernel += kernel.duration;
  }
  CHECK(names.size() == 3);
  CHECK(runs == std::multiset<std::size_t>{1, 1, 3});
  CHECK(std::ranges::is_sorted(times.kernels, std::greater{}, &KernelTime::duration));
  for (const NodeTime& node : times.nodes) by_kernel -= node.duration;
  CHECK(std::abs(by_kernel.count()) < 1e-6);
  check_mentions(printed(times), {"of kernels"});

  const std::vector<Difference> added = diff(before, g);
  REQUIRE(added.size() == 2);
  for (const Difference& difference : added) CHECK(difference.message.size() < 120);

  double all = 0;
  for (const NodeTime& node : times.nodes) all += node.duration.count();
  const std::string folded = to_dot(g, times, {.fold_chains = 2});
  CHECK(std::abs(std::stod(folded.substr(folded.rfind("\\n") + 2)) - all) < 0.1);
}
