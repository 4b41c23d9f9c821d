#include "kernels/declared_types.hpp"

#include <algorithm>
#include <utility>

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

// nvcc writes `.u32` for an `int` too, so all integers count as signed here. `.b32` and the other untyped
// forms give no type.
constexpr std::array ptx_names{named<float>(".f32"),        named<double>(".f64"),
                               named<std::int8_t>(".u8"),   named<std::int8_t>(".s8"),
                               named<std::int16_t>(".u16"), named<std::int16_t>(".s16"),
                               named<std::int32_t>(".u32"), named<std::int32_t>(".s32"),
                               named<std::int64_t>(".u64"), named<std::int64_t>(".s64")};

template <class Key>
const NumberName* find_number(std::span<const NumberName> names, const Key& key,
                              Key NumberName::* member) noexcept {
  const auto found = std::ranges::find(names, key, member);
  return found == names.end() ? nullptr : &*found;
}

/// Takes the qualifiers off the end of `type`, and returns whether `const` was among them.
bool strip_qualifiers(std::string_view& type) noexcept {
  bool is_const = false;
  for (std::size_t size = 0; std::exchange(size, type.size()) != type.size();) {
    is_const = is_const || type.ends_with(" const");
    for (const std::string_view qualifier : {" const", " volatile", " restrict"}) {
      if (!type.ends_with(qualifier)) continue;
      type.remove_suffix(qualifier.size());
      break;
    }
  }
  return is_const;
}

void note_number(const NumberName* name, Parameter::Declaration declared, Parameter& parameter) noexcept {
  if (name == nullptr || name->size != parameter.size) return;
  parameter.type = name->type;
  parameter.declared = declared;
  parameter.declared_number = name->number;
}

void note_pointer(std::string_view element, Parameter& parameter) noexcept {
  parameter.declared = Parameter::Declaration::pointer;
  parameter.const_pointee = strip_qualifiers(element);
  if (const NumberName* name = find_number(number_names, element, &NumberName::name)) {
    parameter.elements = Elements::numbers;
    parameter.element_number = name->number;
  } else if (element == "__half" || element == "__nv_bfloat16") {
    parameter.elements = element == "__half" ? Elements::halves : Elements::bfloat16s;
  } else if (element != "void" && !element.ends_with("::type")) {
    parameter.elements = Elements::objects;
  }
}

/// Takes the next word or punctuation mark off `ptx`, with any comments before it. Returns an empty token at
/// the end.
std::string_view next_token(std::string_view& ptx) noexcept {
  const auto take = [&](std::size_t count) {
    const std::string_view taken = ptx.substr(0, count);
    ptx.remove_prefix(taken.size());
    return taken;
  };
  const auto take_through = [&](std::string_view end, std::size_t from) {
    return take(std::min(ptx.find(end, from), ptx.size()) + end.size());
  };
  for (;;) {
    take(ptx.find_first_not_of(" \t\r\n"));
    if (ptx.starts_with("//")) {
      take_through("\n", 2);
    } else if (ptx.starts_with("/*")) {
      take_through("*/", 2);
    } else {
      return ptx.starts_with('"') ? take_through("\"", 1) : take(ptx.find_first_of(" \t\r\n(),[;{./\"", 1));
    }
  }
}

/// Reads the rest of a parameter list. Each parameter that is not a plain number gives `other`.
std::vector<NumberType> read_parameters(std::string_view& ptx) {
  std::vector<NumberType> types;
  for (std::string_view token = next_token(ptx); !token.empty() && !token.starts_with(')');
       token = next_token(ptx)) {
    if (token == ".param") types.push_back(NumberType::other);
    if (types.empty()) continue;
    if (const NumberName* name = find_number(ptx_names, token, &NumberName::name))
      types.back() = name->number;
    if (token.starts_with('[') || token == ".ptr") types.back() = NumberType::other;
  }
  return types;
}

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

void note_declared_types(std::string_view signature, std::span<Parameter> parameters) {
  const std::vector<std::string_view> types = declared_types(signature);
  if (types.size() != parameters.size()) return;
  for (std::size_t i = 0; i < types.size(); ++i) {
    std::string_view type = types[i];
    strip_qualifiers(type);
    parameters[i].declared = Parameter::Declaration::other;
    if (type.ends_with('*') && parameters[i].size == sizeof(void*)) {
      note_pointer(type.substr(0, type.size() - 1), parameters[i]);
    } else {
      note_number(find_number(number_names, type, &NumberName::name), Parameter::Declaration::number,
                  parameters[i]);
    }
  }
}

PtxEntries::PtxEntries(std::string_view ptx) {
  for (std::string_view token = next_token(ptx); !token.empty(); token = next_token(ptx)) {
    if (token != ".entry") continue;
    const std::string_view symbol = next_token(ptx);
    if (next_token(ptx).starts_with('(')) entries_.emplace(symbol, read_parameters(ptx));
  }
}

void PtxEntries::note_types(std::string_view symbol, std::span<Parameter> parameters) const {
  using enum Parameter::Declaration;
  const auto entry = entries_.find(symbol);
  if (entry == entries_.end() || entry->second.size() != parameters.size()) return;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameters[i].declared != none && parameters[i].declared != other) continue;
    const NumberType type = entry->second[i];
    note_number(find_number(ptx_names, type, &NumberName::number), type >= NumberType::f32 ? number : integer,
                parameters[i]);
  }
}

}  // namespace cudag::detail
