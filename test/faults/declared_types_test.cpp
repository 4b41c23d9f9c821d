#include "kernels/declared_types.hpp"

#include "support/catch.hpp"

using namespace cudag::detail;

TEST_CASE("a signature is cut into its parameter types, or into none") {
  using Types = std::vector<std::string_view>;
  CHECK(declared_types("void (anonymous namespace)::f<1, 2>(A<int, (B)1>, void (*)(int, int), float)") ==
        Types{"A<int, (B)1>", "void (*)(int, int)", "float"});
  CHECK(declared_types("f()").empty());
  CHECK(declared_types("plain_c").empty());
  CHECK(declared_types("f(A<(1)<(2)>, float)").empty());
}

TEST_CASE("only a number of the declared size gets a type") {
  std::array<Parameter, 4> parameters{{{.size = 4}, {.size = 8}, {.size = 8}, {.size = 2}}};
  note_number_types("f(float, float*, int)", parameters);
  CHECK(noted_number_type(parameters[0]) == NumberType::other);
  note_number_types("f(float const, float*, int, unsigned short)", parameters);
  CHECK(noted_number_type(parameters[0]) == NumberType::f32);
  CHECK(noted_number_type(parameters[1]) == NumberType::other);
  CHECK(noted_number_type(parameters[2]) == NumberType::other);
  CHECK(noted_number_type(parameters[3]) == NumberType::u16);
}
