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
  note_declared_types("f(float, float*, int)", parameters);
  CHECK(parameters[0].declared_number == NumberType::other);
  note_declared_types("f(float const, float const volatile*, int, unsigned short)", parameters);
  CHECK(parameters[0].declared_number == NumberType::f32);
  CHECK(parameters[1].declared_number == NumberType::other);
  CHECK(parameters[1].element_number == NumberType::f32);
  CHECK(parameters[1].const_pointee);
  CHECK(parameters[2].declared_number == NumberType::other);
  CHECK(parameters[3].declared_number == NumberType::u16);
}

TEST_CASE("PTX gives the types of plain numbers, and none of bits, arrays, pointers or comments") {
  const PtxEntries entries{R"(
    // .entry f(.param .f32 a)
    .file 1 "/* .entry f("
    .entry ff(.param .f64 a) {}
    .visible .entry f (.param.f32 a, /* .f64 */ .param .u32 b, .param .b32 c,
                       .param .align 4 .f32 d[1], .param .u64 .ptr .global .align 1 e) {}
    .entry cut(.param .u8)"};
  std::array<Parameter, 5> parameters{{{.size = 4}, {.size = 4}, {.size = 4}, {.size = 4}, {.size = 8}}};
  entries.note_types("f", parameters);
  using enum Parameter::Declaration;
  const std::array wanted{number, integer, none, none, none};
  CHECK(std::ranges::equal(parameters, wanted, {}, &Parameter::declared));
  CHECK(parameters[0].declared_number == NumberType::f32);
}
