// The arguments of captured and loaded kernels, as plain bytes.

#include <algorithm>

#include "graph/arguments.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "support/fail.hpp"

namespace cudag {
namespace detail {
namespace {

/// Resolves `Param`s to their current values, and allocations to the addresses that they had during capture.
class AsCaptured final : public Environment {
 public:
  using Environment::value_of;
  [[nodiscard]] std::uint64_t value_of(const Resource& symbol) const override {
    const bool allocation = symbol.sort() == Resource::Sort::allocation;
    if (const auto address = allocation ? static_cast<const Allocation&>(symbol).captured_address : 0)
      return address;
    fail(Errc::bad_argument, "it holds a graph buffer or a condition, whose value only an exec knows");
  }
};

std::vector<std::byte> bytes_as_captured(const Op& op, std::size_t argument, const Parameter& parameter) {
  const std::size_t start = launch_fields_bytes + parameter.offset;
  std::vector<std::byte> bytes{op.fields.data() + start, op.fields.data() + start + parameter.size};
  for (const Binding& binding : op.bindings) {
    if (binding.argument == argument && binding.form == Binding::Form::fed)
      fail(Errc::bad_argument, "it is a value_at, whose value only an exec knows");
    if (binding.argument == argument && binding.symbolic())
      resolve(binding, AsCaptured{}, &bytes[binding.position - start]);
  }
  return bytes;
}

/// The bytes that `arg_bytes` returns for `binding`, or none if `arg_bytes` would throw.
std::vector<std::byte> bytes_of(const Binding& binding, const Op& op) {
  const std::byte* place = op.fields.data() + binding.position;
  if (!binding.symbolic()) return {place, place + sizeof(std::uintptr_t)};
  std::size_t size = sizeof(std::uintptr_t);
  if (binding.source->sort() == Resource::Sort::pack) {
    size = as<PackRoutine>(as<PackSource>(binding.source).call.subject).result_bytes;
  } else if (binding.source->sort() == Resource::Sort::param && binding.form == Binding::Form::value) {
    size = as<ParamState>(binding.source).value()->bytes.size();
  }
  std::vector<std::byte> bytes(size);
  try {
    resolve(binding, AsCaptured{}, bytes.data());
  } catch (const Error&) {
    return {};
  }
  return bytes;
}

/// The bindings of argument `argument` that remain valid for its new `value`, with positions relative
/// to the argument.
std::vector<Binding> bindings_kept(const Op& op, std::size_t argument, std::uint32_t start,
                                   std::span<const std::byte> value) {
  std::vector<Binding> kept;
  for (Binding binding : op.bindings) {
    if (binding.argument != argument || binding.form == Binding::Form::fed) continue;
    const std::vector<std::byte> was = bytes_of(binding, op);
    binding.position -= start;
    const bool allocation = binding.source->sort() == Resource::Sort::allocation;
    // A Param that is the whole argument is replaced by its value, as `set_arg` would.
    if (was.empty() || (was.size() == value.size() && binding.symbolic() && !allocation)) continue;
    if (!allocation) {
      if (std::ranges::equal(was, value.subspan(binding.position, was.size()))) kept.push_back(binding);
      continue;
    }
    // The caller may have moved a pointer within its allocation, or copied it.
    const std::uintptr_t base = as<Allocation>(binding.source).captured_address;
    const std::size_t end = binding.offset + binding.bytes;
    for (std::uint32_t at = 0; at + sizeof base <= value.size(); at += sizeof base) {
      const std::uintptr_t offset = load<std::uintptr_t>(&value[at]) - base;
      const bool inside = offset < end || (offset == binding.offset && at == binding.position);
      if (inside && std::ranges::find(kept, at, &Binding::position) == kept.end())
        kept.push_back({binding.source, offset, end - offset, at, binding.argument, binding.form,
                        static_cast<Access>(binding.access)});
    }
  }
  return kept;
}

}  // namespace
}  // namespace detail

std::vector<std::byte> KernelNode::arg_bytes(std::size_t i) const {
  const detail::Parameter& parameter = detail::untyped_parameter(*this, i);
  const LiveNode node{*this};
  return blaming([&] { return text("argument ", i, " of ", node.label()); },
                 [&] { return detail::bytes_as_captured(node.op(), i, parameter); });
}

void KernelNode::set_arg_bytes(std::size_t i, std::span<const std::byte> bytes) const {
  detail::Parameter given = detail::untyped_parameter(*this, i);
  std::vector<detail::Binding> kept;
  if (bytes.size() == given.size)
    kept = detail::bindings_kept(LiveNode{*this}.op(), i, detail::launch_fields_bytes + given.offset, bytes);
  given.size = static_cast<std::uint32_t>(std::min<std::size_t>(bytes.size(), UINT32_MAX));
  detail::set_argument(*this, {i}, {&given, bytes.data(), kept});
}

}  // namespace cudag
