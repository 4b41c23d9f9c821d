// The README's program. Its exit status says whether the result is right.

// [snippet: readme]
#include <cudag/cudag.hpp>
#include <iostream>

struct Add {
  __host__ __device__ void operator()(std::size_t i, float* x, float amount) const { x[i] += amount; }
};

int main() {
  const cudag::Location where = cudag::default_location();  // The GPU, or the CPU if there is none.
  const cudag::Stream stream{where};
  const cudag::Buffer<float> x{where, std::vector(1024, 0.0F)};

  cudag::Recorder recorder{stream};
  for (int t = 1; t <= 1000; ++t) {
    recorder.for_each(x.size(), Add{}, x, static_cast<float>(t));  // An argument changes at each step.
    if (t % 10 == 0) recorder.for_each(1, Add{}, x, 1.0F);         // Some steps have more work.
    recorder.submit();
  }

  const float first = x.to_vector(stream)[0];
  std::cout << "x[0] is " << first << " on " << where << '\n';
  return first == 500600 ? 0 : 1;
}
// [end]
