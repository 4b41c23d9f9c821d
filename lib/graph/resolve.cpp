#include "graph/resolve.hpp"

#include <algorithm>
#include <cudag/pack.hpp>

#include "graph/formula.hpp"
#include "graph/pointer_alignment.hpp"
#include "graph/symbols.hpp"
#include "kernels/builtin_arguments.hpp"
#include "kernels/routine.hpp"
#include "support/fail.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

void resolve_param(const Binding& binding, const ParamValue& value, std::byte* out) {
  if (binding.form == Binding::Form::value) {
    std::ranges::copy(value.bytes, out);
    return;
  }
  if (binding.bytes != Binding::whole && binding.offset + binding.bytes > value.slice.bytes) {
    fail(Errc::bad_argument, "it needs ", binding.offset + binding.bytes,
         " bytes of a Param's buffer, which now has ", value.slice.bytes);
  }
  store(out, value.slice.data + binding.offset);
  if (binding.form == Binding::Form::region) store(out + sizeof(std::byte*), value.slice.bytes);
}

void resolve_pack(const Binding& binding, const Environment& environment, std::byte* out) {
  const Op& call = as<PackSource>(binding.source).call;
  Bytes scratch;
  as<PackRoutine>(call.subject).evaluate(resolve(call, environment, scratch), out);
}

void resolve_reading(const Binding& binding, const Environment& environment, std::byte* out) {
  std::array<std::byte, sizeof(std::uint64_t)> computed{};
  const std::byte* number = computed.data();
  if (binding.source->sort() == Resource::Sort::param) {
    number = environment.value_of(as<ParamState>(binding.source)).bytes.data();
  } else {
    resolve_pack(binding, environment, computed.data());
  }
  const auto type = static_cast<NumberType>(binding.offset & UINT8_MAX);
  std::size_t count = 0;
  with_number_type(type, [&]<class Number>(Number) {
    if constexpr (std::is_integral_v<Number>) count = CheckedCount{}(load<Number>(number));
  });
  if (binding.offset == reading(Reading::count, type)) return store(out, count);
  const std::size_t block = load<Dim>(out + offsetof(LaunchFields, block)).volume();
  store(out + offsetof(LaunchFields, grid), count == 0 ? Dim{} : Dim{(count - 1) / block + 1});
  store(out + offsetof(LaunchFields, flags), count == 0 ? LaunchFields::no_threads : std::uint8_t{0});
}

}  // namespace

ResourcePtr make_pack_source(Op&& call) {
  std::shared_ptr<const PackSource> pack = std::make_shared<PackSource>(std::move(call));
  if (pack->arithmetic_terms > threshold::most_arithmetic_terms ||
      (pack->arithmetic_terms > 1 && pack->terms > max_pack_terms))
    pack = as_formula(pack);
  if (pack->terms > max_pack_terms) {
    fail(Errc::unsupported, "one argument can be made of ", max_pack_terms,
         " packs and slices at most, counting each use, apart from those that only take and give numbers: ",
         "compute more in one pack");
  }
  return pack;
}

const Resource& object_of(const Op& op, std::size_t argument) { return *object_at(op, argument); }

void resolve(const Binding& binding, const Environment& environment, std::byte* out) {
  if (is_reading(binding)) {
    resolve_reading(binding, environment, out);
  } else if (binding.source->sort() == Resource::Sort::param) {
    resolve_param(binding, environment.value_of(as<ParamState>(binding.source)), out);
  } else if (binding.source->sort() == Resource::Sort::pack) {
    resolve_pack(binding, environment, out);
  } else {
    store(out, environment.value_of(*binding.source) + binding.offset);
  }
  if (binding.alignment() != 0) check_alignment(load<std::uintptr_t>(out), binding.alignment());
}

std::uint64_t DistinctBuffers::value_of(const Resource& symbol) const {
  constexpr unsigned apart = 44;
  std::uint64_t place = 0;
  bool found = false;
  for_each_source(op_, Resource::Sort::allocation, [&](const ResourcePtr& buffer) {
    place += found ? 0 : 1;
    found = found || buffer.get() == &symbol;
  });
  return found ? place << apart : 0;
}

}  // namespace cudag::detail
