// Built without nvcc and without the CUDA runtime. An error must cross the library's boundary intact.

#include <cudag/cudag.hpp>

static_assert(CUDAG_VERSION >= 200);

int main() {
  if (cudag::version() != cudag::Version{CUDAG_VERSION_MAJOR, CUDAG_VERSION_MINOR, CUDAG_VERSION_PATCH})
    return 1;

  int value = 1;
  const cudag::GraphDef g;
  const auto add = g.host([&value] { value += 2; });
  const auto multiply = g.host([&value] { value *= 5; });
  add >> multiply;

  const cudag::Stream stream{cudag::Host{}};
  g.instantiate(cudag::Host{}).launch(stream);
  stream.sync();

  try {
    multiply >> add;
  } catch (const cudag::Error& error) {
    return error.code() == cudag::Errc::cycle && value == 15 ? 0 : 1;
  }
  return 1;
}
