// Wrong calls. The error for each must hold the words of its comment. nvcc stops before it looks into a
// function, so those that only the function finds are compiled apart.

#include <cudag/cudag.hpp>
#include <vector>

__global__ void scale(float* x, float a, int n);
__global__ void takes_vector(int n, std::vector<float> values);
template <class Value>
__global__ void scale_any(Value* x, Value a);
void element(std::size_t i, float* y);
void library_call(cudaStream_t stream, float* x, float a);

struct Axpy {
  __host__ __device__ void operator()(std::size_t i, float a, const float* x, float* y) const;
};
struct NoIndex {
  __host__ __device__ void operator()(float* y) const;
};
struct OnlyOnHost {
  void operator()(std::size_t i) const;
};

extern const cudag::GraphDef g;
extern const cudag::Buffer<float> x;
extern const cudag::Buffer<double> wide;
extern std::vector<float> vector;
extern const std::vector<float> constant;

void describe() {
  // clang-format off
#ifdef AT_THE_CALL
  g.launch({}, scale, x, 2);  // argument<2>::is_missing<int>
  g.launch({}, scale, x, 2, 8, 1);  // argument<3>::is_one_too_many
  g.launch(cudag::grid_for(cudag::Param{1}, 1), scale, wide, 2, 8);  // argument<0>::does_not_convert
  g.launch({}, scale, constant.data(), 2, 8);  // argument<0>::is_const_and_its_parameter_is_not
  g.launch({}, scale_any, x, 2.0F);  // the_kernel::is_a_template_or_overloaded
  g.for_each(8, Axpy{}, 2, vector, x);  // argument<1>::is_a_container
  g.for_each(8, element, x);  // the_functor::is_a_plain_function
  g.for_each(0.5, Axpy{}, 2, x, x);  // the_count::must_be_an_integer
  g.for_each({2, 2}, Axpy{}, wide, x);  // argument<0>::does_not_convert_to_its_parameter<const float
  g.for_each({2.0, 2}, Axpy{}, x, x);  // the_extents::must_be_integers
  g.for_each(8, NoIndex{}, x);  // the_functor::must_take_its_indices
  g.capture(element, x);  // the_function::must_take_a_stream
  g.copy(x, std::vector<float>(8));  // operand<1>::is_a_temporary
  g.copy(constant, x);  // operand<0>::is_const_and_is_the_destination
  g.copy(x, wide);  // operand<1>::must_have_the_element_type_of_the_destination
  g.copy(x.data(), x.data());  // operand<0>::is_a_raw_pointer
  g.fill(x, "text");  // operand<1>::does_not_convert_to_the_element_type
  g.capture(library_call, x);  // argument<1>::is_missing<float>
  g.capture(library_call, x, cudag::Param{1.0F});  // argument<1>::is_a_Param_or_Pack_so_use_stream_task
  g.capture({}, library_call, x, cudag::Param{1} * 2);  // argument<1>::is_a_Param_or_Pack_so_use_stream_task
  g.stream_task({}, library_call, x, x);  // argument<1>::does_not_convert_to_its_parameter<float>
  g.host(element, 1);  // argument<1>::is_missing<float
#elif defined(INSIDE)
  g.launch({}, takes_vector, 1, vector);  // argument<1>::must_be_trivially_copyable
  g.fill(x, cudag::value_at(x));  // argument<1>::cannot_be_value_at
#ifdef __NVCC__
  g.for_each(8, [](std::size_t) {});  // nvcc: is_a_lambda_that_needs_host_device_annotations
  g.for_each(8, [] __device__(std::size_t) {});  // nvcc: is_a_device_lambda_so_use_device_for_each
  g.device_for_each(8, Axpy{}, 2, x);  // nvcc: argument<2>::is_missing<float
#endif
#elif defined(ON_THE_DEVICE)
  g.for_each(8, OnlyOnHost{});
#endif
  // clang-format on
}
