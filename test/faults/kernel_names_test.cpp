#include <map>
#include <random>

#include "support/catch.hpp"
#include "support/wording.hpp"

using namespace cudag::detail;

TEST_CASE("a library's long kernel name keeps the words that tell what it does") {
  const auto [signature, shown] = GENERATE(table<std::string, std::string>({
      {"void (anonymous namespace)::scale<float>(float*, float)", "scale<float>"},
      {"void at::native::vectorized_elementwise_kernel<4, at::native::AUnaryFunctor<float, float, float, "
       "at::native::binary_internal::MulFunctor<float> >, std::array<char*, 2ul> >(int, int)",
       "vectorized_elementwise_kernel<4, AUnaryFunctor, float, MulFunctor, ...>~084cfa"},
      {"void at::native::vectorized_elementwise_kernel<8, at::native::GeluCUDAKernelImpl("
       "at::TensorIteratorBase&, at::native::GeluType)::{lambda()#2}::operator()() const::{lambda()#4}::"
       "operator()() const::{lambda(c10::BFloat16)#1}, std::array<char*, 2ul> >(int, int)",
       "vectorized_elementwise_kernel<8, GeluCUDAKernelImpl, BFloat16, 2ul, ...>~0b8534"},
      {"void cutlass::Kernel2<cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_256x128_64x3_tn_align8>("
       "cutlass_80_tensorop_bf16_s16816gemm_relu_bf16_256x128_64x3_tn_align8::Params)",
       "cutlass::Kernel2<cutlass_80_tensorop_bf16_s1681...8_64x3_tn_align8, ...>~6d71cb"},
  }));
  CHECK(short_name(signature) == shown);
}

TEST_CASE("a long name that is not UTF-8 is clipped too") {
  CHECK(short_name("k" + std::string(200, '\xB0')).size() < 80);
}

TEST_CASE("any long name becomes short, whole characters, and unlike the others", "[random]") {
  constexpr std::array pieces{"<",
                              ">",
                              "(",
                              ")",
                              "{",
                              "}",
                              "::",
                              ", ",
                              "float",
                              "7",
                              "größe矩阵",
                              "operator",
                              "a_rather_long_name_of_a_functor_or_of_a_namespace"};
  std::mt19937 random{1};
  std::map<std::string, std::string> signatures;
  for (int i = 0; i < 500; ++i) {
    std::string signature;
    for (const auto length = 80 + random() % 400; signature.size() < length;)
      signature += pieces.at(random() % pieces.size());
    signature += 'x';
    const std::string name = short_name(signature);
    CAPTURE(signature, name);
    REQUIRE((name.size() < 80 && printable(name) == name));
    REQUIRE(signatures.try_emplace(name, signature).first->second == signature);
  }
}
