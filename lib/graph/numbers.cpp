#include "graph/numbers.hpp"

#include <cudag/arithmetic.hpp>
#include <cudag/grid_for.hpp>
#include <limits>

#include "kernels/builtin_arguments.hpp"
#include "kernels/declared_types.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

class Conversion final : public PackRoutine {
 public:
  Conversion(const Parameter& type, const Parameter& to)
      : from_{number_type(type)}, to_{number_type(to)}, name_{type_name(*to.type)} {
    result_bytes = to.size;
  }

  void evaluate(const Work& arguments, std::byte* result) const override {
    if (!convert_number(from_, arguments.fields, to_, result))
      fail(Errc::bad_argument, "a parameter of type ", name_, " cannot hold the value of its Param or pack");
  }

 private:
  NumberType from_;
  NumberType to_;
  std::string name_;
};

}  // namespace

NumberType number_type(const Parameter& parameter) noexcept {
  using enum Parameter::Category;
  if (parameter.category == signed_integer || parameter.category == unsigned_integer)
    return integer_type(parameter.size, parameter.category == signed_integer);
  if (parameter.category == untyped) return noted_number_type(parameter);
  if (parameter.category != other) return NumberType::other;
  if (*parameter.type == typeid(float)) return NumberType::f32;
  if (*parameter.type == typeid(double)) return NumberType::f64;
  return *parameter.type == typeid(bool) ? NumberType::boolean : NumberType::other;
}

bool convert_number(NumberType type, const std::byte* from, NumberType to, std::byte* out) noexcept {
  static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold every number exactly");
  long double value = 0;
  with_number_type(type, [&]<class From>(From) { value = static_cast<long double>(load<From>(from)); });
  bool fits = true;
  with_number_type(to, [&]<class To>(To) {
    using Limits = std::numeric_limits<To>;
    if constexpr (std::is_integral_v<To> && !std::is_same_v<To, bool>) {
      fits = value > static_cast<long double>(Limits::min()) - 1 &&
             value < static_cast<long double>(Limits::max()) + 1;
    }
    if (fits) store(out, static_cast<To>(value));
  });
  return fits;
}

ResourcePtr converted_number(ResourcePtr number, const Parameter& type, const Parameter& to) {
  Op call{NodeKind::empty, type.size};
  call.subject = std::make_shared<Conversion>(type, to);
  bind_value(call, {0, 0}, std::move(number));
  return make_pack_source(std::move(call));
}

void refuse_division_by_zero() { fail(Errc::bad_argument, "arithmetic with a Param divides by zero"); }

void refuse_overflow(char operation) {
  fail(Errc::bad_argument, "arithmetic with a Param overflows its signed type at a ",
       std::string_view{&operation, 1}, ": give the Param a wider one");
}

void refuse_huge_count(std::size_t count) {
  fail(Errc::bad_argument, "a count or offset of ", count,
       " is past the limit of 2^62, as a negative number is in an unsigned type");
}

void refuse_empty_block() { fail(Errc::bad_argument, "grid_for needs a block of at least one thread"); }

}  // namespace cudag::detail
