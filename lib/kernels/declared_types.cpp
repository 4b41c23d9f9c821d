#include "kernels/declared_types.hpp"

#include <algorithm>

#include "support/wording.hpp"

namespace cudag::detail {
namespace {

struct NumberName {
  std::string_view name;
  const std::type_info* type;
  std::size_t size;
  NumberType number;
};

template <class Value>
constexpr NumberName named(std::string_view name) noexcept {
  return {name, &typeid(Value), sizeof(Value), number_type<Value>()};
}

constexpr std::array number_names{named<float>("float"),
                                  named<int>("int"),
                                  named<unsigned>("unsigned int"),
                                  named<double>("double"),
                                  named<long>("long"),
                                  named<unsigned long>("unsigned long"),
                                  named<long long>("long long"),
                                  named<unsigned long long>("unsigned long long"),
                                  named<bool>("bool"),
                                  named<char>("char"),
                                  named<signed char>("signed char"),
                                  named<unsigned char>("unsigned char"),
                                  named<short>("short"),
                                  named<unsigned short>("unsigned short")};

}  // namespace

std::vector<std::string_view> declared_types(std::string_view signature) {
  std::vector<std::string_view> types;
  if (!signature.ends_with(')')) return types;
  const std::string_view name = plain_name(signature);
  const auto open = static_cast<std::size_t>(name.data() - signature.data()) + name.size();
  int depth = 0;
  for (std::size_t at = open + 1, start = at; at < signature.size(); ++at) {
    const char letter = signature[at];
    if (std::string_view{"(<[{"}.find(letter) != std::string_view::npos) ++depth;
    if (std::string_view{")>]}"}.find(letter) != std::string_view::npos) --depth;
    if (at + 1 < signature.size() && (letter != ',' || depth != 0)) continue;
    // An operator inside a type, such as `<`, leaves no telling where the next one begins.
    if (letter != ',' && depth != -1) return {};
    if (at > start) types.push_back(signature.substr(start, at - start));
    start = at + 2;
  }
  return types;
}

void note_number_types(std::string_view signature, std::span<Parameter> parameters) {
  constexpr std::string_view qualifier = " const";
  const std::vector<std::string_view> types = declared_types(signature);
  if (types.size() != parameters.size()) return;
  for (std::size_t i = 0; i < types.size(); ++i) {
    std::string_view type = types[i];
    if (type.ends_with(qualifier)) type.remove_suffix(qualifier.size());
    const auto* found = std::ranges::find(number_names, type, &NumberName::name);
    if (found != number_names.end() && found->size == parameters[i].size) parameters[i].type = found->type;
  }
}

NumberType noted_number_type(const Parameter& parameter) noexcept {
  if (parameter.type == nullptr) return NumberType::other;
  const auto* found = std::ranges::find(number_names, parameter.type, &NumberName::type);
  return found == number_names.end() ? NumberType::other : found->number;
}

}  // namespace cudag::detail
