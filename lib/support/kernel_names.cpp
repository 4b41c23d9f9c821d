#include <algorithm>
#include <cudag/detail/signature.hpp>
#include <utility>

#include "support/fail.hpp"
#include "support/internals.hpp"
#include "support/wording.hpp"

// Shortens kernel names to fit a line, while keeping the instances of a template distinct.

namespace cudag::detail {
namespace {

constexpr std::size_t longest_name = 72;

bool in_word(char c) noexcept {
  return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

/// Ranks a word among the template arguments by how little it says. Names of functors and functions get 0 and
/// are kept first, then come element types, numbers, and common words such as "int".
int drop_priority(std::string_view word) noexcept {
  constexpr std::array<std::string_view, 8> elements{"float",  "double",        "Half", "BFloat16",
                                                     "__half", "__nv_bfloat16", "long", "bool"};
  constexpr std::array<std::string_view, 12> fillers{"int",  "unsigned", "char",  "short", "signed", "void",
                                                     "true", "false",    "array", "Array", "tuple",  "pair"};
  if (std::ranges::count(elements, word) > 0) return 1;
  if (std::ranges::count(fillers, word) > 0 || word.starts_with("__nv_")) return 3;
  return word[0] >= '0' && word[0] <= '9' ? 2 : 0;
}

struct Words {
  std::string_view function;
  std::vector<std::string_view> arguments;  ///< The distinct words in the template arguments, at any depth.
};

/// Splits a kernel's name into words. Leaves out scopes, parameter lists, casts and the names that the
/// compiler gives to lambdas. The type of element that a lambda takes is kept, and so is the scope of a
/// function with a name such as "kernel".
Words words_of(std::string_view name) {
  constexpr std::size_t vague_length = 8;
  Words words;
  int angles = 0;
  int parentheses = 0;
  int braces = 0;
  std::string_view last;
  for (std::size_t at = 0; at < name.size();) {
    if (const char c = name[at]; !in_word(c)) {
      const auto depth_change = [c](char open, char close) {
        return (c == open ? 1 : 0) - (c == close ? 1 : 0);
      };
      parentheses += depth_change('(', ')');
      braces += depth_change('{', '}');
      if (parentheses == 0 && braces == 0) angles += depth_change('<', '>');
      ++at;
      continue;
    }
    const std::string_view rest = name.substr(at);
    const std::string_view word{rest.begin(), std::ranges::find_if_not(rest, in_word)};
    const std::string_view before = std::exchange(last, word);
    at += word.size();
    if (name.substr(at).starts_with("::") || word == "operator" || word == "const") continue;
    if (braces > 0 ? angles == 0 || drop_priority(word) != 1 : parentheses > 0) continue;
    if (angles == 0) {
      const bool scoped = !before.empty() && std::string_view{before.end(), word.begin()} == "::";
      words.function =
          scoped && word.size() <= vague_length ? std::string_view{before.begin(), word.end()} : word;
    } else if (std::ranges::count(words.arguments, word) == 0) {
      words.arguments.push_back(word);
    }
  }
  return words;
}

/// Shortens `word` to `room` bytes by cutting out its middle, since generated names differ at their ends.
std::string clipped(std::string_view word, std::size_t room) {
  if (word.size() <= room) return std::string{word};
  const auto boundary = [&](std::size_t at) {
    // Move back to the start of a UTF-8 character, by 3 bytes at most since the name may be invalid.
    for (int i = 0; i < 3 && at > 0 && (static_cast<unsigned char>(word[at]) & 0xC0U) == 0x80U; ++i) --at;
    return at;
  };
  const std::string_view tail = word.substr(boundary(word.size() - room / 3));
  return text(word.substr(0, boundary(room - tail.size() - 3)), "...", tail);
}

std::string abridged(std::string_view name, std::size_t room) {
  const Words words = words_of(name);
  if (words.function.empty()) return clipped(name, room);
  if (words.arguments.empty()) return clipped(words.function, room);
  constexpr std::string_view ending = "...>";
  std::string result = clipped(words.function, room * 2 / 3) + '<';
  std::size_t used = result.size() + ending.size();
  constexpr std::size_t worth_clipping = 32;
  std::vector<std::string> kept(words.arguments.size());
  for (int level = 0; level <= 3; ++level) {
    // Start from the last argument, since a wrapper comes before the functor that does the work.
    for (std::size_t i = kept.size(); i-- > 0;) {
      const std::string_view word = words.arguments[i];
      const std::size_t left = room - used;
      if (drop_priority(word) != level || (word.size() + 2 > left && left < worth_clipping)) continue;
      kept[i] = clipped(word, left - 2) + ", ";
      used += kept[i].size();
    }
  }
  for (const std::string& word : kept) result += word;
  return text(result, ending);
}

}  // namespace

std::string name_tag(std::string_view signature) {
  std::uint32_t hash = 2166136261U;  // FNV-1a, which is the same in every process.
  for (const char c : signature) hash = (hash ^ static_cast<unsigned char>(c)) * 16777619U;
  hash ^= hash >> 24U;
  std::string tag = "~";
  for (int i = 0; i < 6; ++i, hash >>= 4U) tag += "0123456789abcdef"[hash & 15U];
  return tag;
}

std::string short_name(std::string_view signature) {
  constexpr std::string_view anonymous = "(anonymous namespace)::";
  std::string name{signature};
  for (auto at = name.find(anonymous); at != std::string::npos; at = name.find(anonymous, at)) {
    name.erase(at, anonymous.size());
  }
  const std::string_view plain = plain_name(name);
  if (plain.size() <= longest_name) return std::string{plain};
  return abridged(plain, longest_name) + name_tag(signature);
}

std::string brief_signature(std::string_view signature) {
  return signature.size() <= 2 * longest_name ? std::string{signature} : short_name(signature);
}

std::string short_kernel_name(const Op& kernel) {
  const auto& routine = as<Routine>(kernel.subject);
  const std::string name = routine.name();
  if (routine.hidden > 0 && (name.starts_with("__nv_") || name.ends_with('}'))) return "lambda";
  return short_name(name);
}

}  // namespace cudag::detail
