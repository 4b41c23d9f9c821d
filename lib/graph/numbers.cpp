#include "graph/numbers.hpp"

#include <cudag/arithmetic.hpp>
#include <cudag/grid_for.hpp>
#include <limits>

#include "kernels/builtin_arguments.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

class Conversion final : public PackRoutine {
 public:
  Conversion(const Parameter& type, const Parameter& to) : from_{number_type(type)}, to_{to} {
    result_bytes = to.size;
  }

  void evaluate(const Work& arguments, std::byte* result) const override {
    if (!convert_number(from_, arguments.fields, to_, result))
      fail(Errc::bad_argument, "a parameter of type ", spelled(to_),
           " cannot hold the value of its Param or pack");
  }

 private:
  NumberType from_;
  Parameter to_;
};

bool store_number(long double value, NumberType to, std::byte* out) noexcept {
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

std::string spelled_elements(const Parameter& pointer) {
  std::string name = pointer.elements == Elements::halves      ? "__half"
                     : pointer.elements == Elements::bfloat16s ? "__nv_bfloat16"
                                                               : "void";
  if (pointer.elements == Elements::numbers)
    with_number_type(pointer.element_number, [&]<class Number>(Number) { name = type_name(typeid(Number)); });
  return name;
}

}  // namespace

NumberType number_type(const Parameter& parameter) noexcept {
  using enum Parameter::Category;
  if (parameter.category == signed_integer || parameter.category == unsigned_integer)
    return integer_type(parameter.size, parameter.category == signed_integer);
  if (parameter.category == untyped) return parameter.declared_number;
  if (parameter.category != other) return NumberType::other;
  if (*parameter.type == typeid(float)) return NumberType::f32;
  if (*parameter.type == typeid(double)) return NumberType::f64;
  return *parameter.type == typeid(bool) ? NumberType::boolean : NumberType::other;
}

bool convert_number(NumberType type, const std::byte* from, const Parameter& to, std::byte* out) noexcept {
  static_assert(std::numeric_limits<long double>::digits >= 64, "it must hold every number exactly");
  long double value = 0;
  with_number_type(type, [&]<class From>(From) { value = static_cast<long double>(load<From>(from)); });
  const bool takes_unsigned = to.declared == Parameter::Declaration::integer && value > 0;
  return store_number(value, takes_unsigned ? integer_type(to.size, false) : number_type(to), out);
}

std::string spelled(const Parameter& parameter) {
  using enum Parameter::Declaration;
  const char* qualifier = parameter.const_pointee && parameter.span == nullptr ? "const " : "";
  if (parameter.declared == pointer && parameter.elements >= Elements::small_objects)
    return "pointer to a struct or another type that is no plain number";
  if (parameter.declared == pointer) return text(qualifier, spelled_elements(parameter), "*");
  if (parameter.declared == integer) return text(8 * parameter.size, "-bit integer");
  return parameter.type == nullptr ? text(parameter.size, " bytes")
                                   : text(qualifier, type_name(*parameter.type));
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
