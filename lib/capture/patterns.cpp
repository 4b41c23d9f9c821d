#include "capture/patterns.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "support/fail.hpp"

namespace cudag::detail {
namespace {

constexpr std::size_t word_bytes = sizeof(std::uint32_t);
constexpr std::uint32_t sign_bit = 0x80000000;
// The words of patterns are the floats from 2^41 to 2^49, of either sign.
constexpr std::uint32_t first_word = 0x54000000;
constexpr std::uint32_t word_count = 0x04000000;

class Derived final : public PackRoutine {
 public:
  Derived(std::size_t bytes, Derivation derivation) : derivation_{std::move(derivation)} {
    result_bytes = bytes;
  }
  void evaluate(const Work& arguments, std::byte* result) const override {
    derivation_(arguments.fields, result);
  }

 private:
  Derivation derivation_;
};

std::uint32_t sign_of_word(std::span<const std::byte> value, std::size_t word) noexcept {
  return load<std::uint32_t>(&value[word * word_bytes]) & sign_bit;
}

/// Gives the numbers and pointers among the `Param`s of a pack other values, which its function can be
/// expected to take: an index stays in its table, and a divisor clear of zero.
class NearbyParams final : public Environment {
 public:
  enum class Move : unsigned char { by_one, half };

  NearbyParams(const Binding& pack, Move move) : move_{move} { add(as<PackSource>(pack.source).call); }

  [[nodiscard]] std::uint64_t value_of(const Resource& /*symbol*/) const override { return 0; }
  [[nodiscard]] const ParamValue& value_of(const ParamState& param) const override {
    const auto found = values_.find(&param);
    return found == values_.end() ? *param.value() : found->second;
  }

  /// Whether `word` is in a `Param` of which no other value is known to be valid, such as a struct.
  [[nodiscard]] bool is_opaque(std::uint32_t word) const { return word != 0 && opaque_.contains(word); }

 private:
  void add(const Op& call) {
    for (const Binding& binding : call.bindings) {
      if (binding.source->sort() == Resource::Sort::pack) add(as<PackSource>(binding.source).call);
      if (binding.source->sort() != Resource::Sort::param || binding.form != Binding::Form::value) continue;
      ParamValue& value = values_[binding.source.get()] = *as<ParamState>(binding.source).value();
      change(as<Routine>(call.subject).parameters[binding.argument],
             {value.bytes.data(), value.bytes.size()});
    }
  }

  template <class Integer>
  void change_integer(std::byte* bytes) const {
    constexpr Integer large = 16;
    const auto value = load<Integer>(bytes);
    if (move_ == Move::half && value >= large) return store(bytes, static_cast<Integer>(value / 2));
    store(bytes, static_cast<Integer>(value > 2 ? value - 1 : value == -1 ? -2 : value + 1));
  }

  void change(const Parameter& type, std::span<std::byte> value) {
    // With factors that are not round, every word of the result changes.
    if (*type.type == typeid(float)) return store(value.data(), load<float>(value.data()) * 0.93F + 0.013F);
    if (*type.type == typeid(double)) return store(value.data(), load<double>(value.data()) * 0.93 + 0.013);
    if (*type.type == typeid(bool)) return store(value.data(), !load<bool>(value.data()));
    if (type.category == Parameter::Category::pointer)
      return store(value.data(), load<std::uintptr_t>(value.data()) + alignof(std::max_align_t));
    if (!is_integer_type(type)) {
      for (std::size_t at = 0; at + word_bytes <= value.size(); at += word_bytes)
        opaque_.insert(load<std::uint32_t>(&value[at]));
    } else if (value.size() == sizeof(std::int64_t)) {
      change_integer<std::int64_t>(value.data());
    } else {
      value.size() == word_bytes ? change_integer<std::int32_t>(value.data())
                                 : change_integer<std::int8_t>(value.data());
    }
  }

  Move move_;
  std::map<const Resource*, ParamValue> values_;
  std::set<std::uint32_t> opaque_;
};

}  // namespace

ResourcePtr derive(ResourcePtr source, std::size_t bytes, std::size_t out_bytes, Derivation derivation) {
  Op call{NodeKind::empty, bytes};
  call.subject = std::make_shared<Derived>(out_bytes, std::move(derivation));
  bind_value(call, {0, 0}, std::move(source));
  return make_pack_source(std::move(call));
}

std::vector<bool> live_words(const Binding& pack, std::span<const std::byte> real) {
  std::vector<bool> live(real.size() / word_bytes);
  for (const auto move : {NearbyParams::Move::by_one, NearbyParams::Move::half}) {
    const NearbyParams params{pack, move};
    std::vector<std::byte> other(real.size());
    try {
      resolve(pack, params, other.data());
    } catch (const std::exception&) {
      continue;  // The pack's function takes no such value.
    }
    for (std::size_t word = 0; word < live.size(); ++word) {
      const auto bits = load<std::uint32_t>(&real[word * word_bytes]);
      live[word] =
          live[word] || bits != load<std::uint32_t>(&other[word * word_bytes]) || params.is_opaque(bits);
    }
  }
  if (std::ranges::count(live, true) == 0) live.flip();
  return live;
}

Patterns::Pattern& Patterns::open(const ResourcePtr& source, std::span<const std::byte> value,
                                  std::vector<bool> live) {
  if (value.size() < word_bytes) {
    fail(Errc::capture, "a Param or pack of ", value.size(),
         " bytes is too small to be recognised in captured work: widen it, or use stream_task");
  }
  return patterns_.emplace_back(
      Pattern{source, {value.begin(), value.end()}, live, std::move(live), false, nullptr});
}

/// Draws a new value for word `word` of the latest pattern.
void Patterns::draw(std::size_t word, std::uint32_t sign) {
  constexpr std::uint32_t stride = 1000003;  // Odd, so that no word comes twice.
  // Arithmetic that rounds to a small power of two must change the word.
  constexpr std::uint32_t low_bits = 3;
  next_ = (next_ + (low_bits + 1) * stride) % word_count;
  const std::uint32_t bits = sign | first_word | next_ | low_bits;
  store(&patterns_.back().bytes[word * word_bytes], bits);
  words_.try_emplace(bits, &patterns_.back(), word);
}

void Patterns::add(const ResourcePtr& source, const Parameter& type, std::span<std::byte> value) {
  Pattern& pattern = open(source, value, std::vector<bool>(value.size() / word_bytes, true));
  const bool is_float = *type.type == typeid(float) || *type.type == typeid(double);
  pattern.may_be_signed =
      !is_float && (!is_integer_type(type) ||
                    (type.category == Parameter::Category::signed_integer && value.size() == word_bytes));
  // An integer keeps its real sign, so that sign extension shows. A float gets the opposite sign, so that a
  // call of `fabs` shows.
  for (std::size_t word = 0; word < pattern.live.size(); ++word)
    draw(word, sign_of_word(value, word) ^ (is_float ? sign_bit : 0));
  std::ranges::copy(pattern.bytes, value.begin());
}

void Patterns::add_members(const ResourcePtr& pack, std::span<std::byte> value,
                           std::span<const std::byte> real, std::vector<bool> live) {
  Pattern& pattern = open(pack, value, std::move(live));
  pattern.may_be_signed = true;
  pattern.constants = std::make_shared<Constants>();
  for (std::size_t at = 0; at < value.size(); at += word_bytes) {
    const std::span<const std::byte> word = real.subspan(at, std::min(word_bytes, value.size() - at));
    const std::size_t pair = at - at % sizeof(std::uintptr_t);
    if (word.size() == word_bytes && pattern.live[at / word_bytes]) {
      draw(at / word_bytes, sign_of_word(real, at / word_bytes));
    } else if (std::memcmp(&real[pair], &value[pair],
                           std::min(sizeof(std::uintptr_t), value.size() - pair)) == 0) {
      // The word is not part of an address that has a placeholder of its own.
      pattern.constants->emplace_back(at, std::vector<std::byte>{word.begin(), word.end()});
    }
  }
  std::ranges::copy(pattern.bytes, value.begin());
}

/// Binds what begins with word `word` of `pattern` at `at`, and returns the offset after it.
std::size_t Patterns::bind(Op& op, Site site, std::span<std::byte> argument, std::size_t at, Pattern& pattern,
                           std::size_t word) {
  std::size_t offset = word * word_bytes;
  std::size_t size = pattern.bytes.size();
  const auto holds = [&](std::size_t place, std::size_t from, std::size_t bytes) {
    return place + bytes <= argument.size() &&
           std::memcmp(&argument[place], &pattern.bytes[from], bytes) == 0;
  };
  if (at >= offset && holds(at - offset, 0, size)) {
    at -= std::exchange(offset, 0);
  } else if (pattern.constants) {
    for (size = word_bytes;
         ++word < pattern.live.size() && pattern.live[word] && holds(at + size, offset + size, word_bytes);)
      size += word_bytes;
  } else {
    fail(Errc::capture, "it holds only a part of a Param, a pack or a condition, or was computed from one: ",
         "pass it on whole, or use stream_task");
  }
  for (std::size_t i = offset / word_bytes; i < (offset + size) / word_bytes; ++i) pattern.wanted[i] = false;

  // A widened integer looks the same as an integer followed by a word of 0 or -1. The binding is correct in
  // both cases as long as the value keeps its sign.
  const std::size_t last = at + size - word_bytes;
  const bool negative = load<std::int32_t>(&argument[last]) < 0;
  const bool may_be_widened = pattern.may_be_signed && last % sizeof(std::int64_t) == 0 &&
                              last + sizeof(std::int64_t) <= argument.size() &&
                              load<std::int64_t>(&argument[last]) == load<std::int32_t>(&argument[last]);
  ResourcePtr source = pattern.source;
  if (may_be_widened || pattern.constants) {
    source = derive(
        source, pattern.bytes.size(), size,
        [=, constants = pattern.constants](const std::byte* value, std::byte* out) {
          if (may_be_widened && (load<std::int32_t>(value + offset + size - word_bytes) < 0) != negative) {
            fail(Errc::bad_argument,
                 "captured code may have widened a Param that has since changed its sign: ",
                 "give the Param the wider type, or use stream_task");
          }
          for (std::size_t i = 0; constants && i < constants->size(); ++i) {
            const auto& [place, bytes] = (*constants)[i];
            if (std::memcmp(value + place, bytes.data(), bytes.size()) == 0) continue;
            fail(Errc::bad_argument, "captured code got the struct of a pack with the member at byte ", place,
                 " as a constant, which has since changed: give that member a pack of its own, "
                 "or use stream_task");
          }
          std::memcpy(out, value + offset, size);
        });
  }
  bind_value(op, {site.position + static_cast<std::uint32_t>(at), site.argument}, std::move(source));
  std::ranges::fill(argument.subspan(at, size), std::byte{0});
  return at + size;
}

void Patterns::scan(Op& op, Site site, std::size_t bytes) {
  if (patterns_.empty()) return;
  const std::span<std::byte> argument{op.fields.data() + site.position, bytes};
  for (std::size_t at = 0; at + word_bytes <= bytes;) {
    const auto found = find(load<std::uint32_t>(&argument[at]));
    at = found == nullptr ? at + 1 : bind(op, site, argument, at, *found->first, found->second);
  }
}

const std::pair<Patterns::Pattern*, std::size_t>* Patterns::find(std::uint32_t word) const {
  if ((word & ~sign_bit) - first_word >= word_count) return nullptr;
  const auto found = words_.find(word);
  return found == words_.end() ? nullptr : &found->second;
}

bool Patterns::any_in(std::span<const std::byte> memory) const {
  for (std::size_t at = 0; !words_.empty() && at + word_bytes <= memory.size(); at += word_bytes) {
    if (find(load<std::uint32_t>(&memory[at])) != nullptr) return true;
  }
  return false;
}

const Resource* Patterns::missing() const {
  for (const Pattern& pattern : patterns_) {
    if (pattern.source->sort() != Resource::Sort::condition && std::ranges::count(pattern.wanted, true) > 0)
      return pattern.source.get();
  }
  return nullptr;
}

}  // namespace cudag::detail
