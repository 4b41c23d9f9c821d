// With -DCAPTURED=TYPE, a lambda captures that type. With -DAS_ARGUMENT, it goes to a kernel of the caller's.
// With -DRECORDED, a device lambda goes to one through a recorder.

#include <cudag/cudag.hpp>

#ifndef CAPTURED
#define CAPTURED std::span<float>
#endif

template <class Fn>
__global__ void call(Fn f) {
  f(0);
}

void describe(const cudag::GraphDef& graph, const CAPTURED& values) {
  const auto clear = [=] __host__ __device__(std::size_t i) { values.data()[i] = 0; };
#ifdef AS_ARGUMENT
  graph.launch({}, call<std::remove_const_t<decltype(clear)>>, clear);
#elif defined(RECORDED)
  const auto on_device = [=] __device__(std::size_t i) { values.data()[i] = 0; };
  cudag::Recorder{cudag::Stream{cudag::Device{0}}}.launch({}, call<std::remove_const_t<decltype(on_device)>>,
                                                          on_device);
#else
  graph.for_each(1, clear);
#endif
}
