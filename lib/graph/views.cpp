#include "graph/views.hpp"

#include <algorithm>
#include <bit>
#include <cudag/detail/count.hpp>
#include <cudag/exactly.hpp>

#include "graph/pointer_alignment.hpp"
#include "graph/resolve.hpp"
#include "support/fail.hpp"

namespace cudag::detail {
namespace {

void check_one_element(const ViewFields& view) {
  if (view.bytes == view.element_bytes) return;
  fail(Errc::bad_argument, "value_at and set_condition take a buffer of one element, but it has ",
       view.bytes / view.element_bytes, ": slice it");
}

class ViewRoutine final : public PackRoutine {
 public:
  explicit ViewRoutine(ViewKind view_kind) noexcept : kind{view_kind} {
    using Size = std::size_t;
    parameters = Signature<std::byte*, Size, std::byte*, Size, Size, Size, std::uint64_t, Size>::parameters;
    result_bytes = (kind == ViewKind::pointer || kind == ViewKind::locator ? 1 : 2) * sizeof(Size);
    purpose = Purpose::view;
  }

  void evaluate(const Work& arguments, std::byte* result) const override {
    const auto view = load<ViewFields>(arguments.fields);
    const auto give = [result](const std::byte* data, std::size_t size) {
      store(result, data);
      store(result + sizeof data, size);
    };
    switch (kind) {
      case ViewKind::slice:
        check_slice(view.offset, view.count, view.bytes / view.element_bytes);
        // A graph buffer has no address yet, and a null pointer must not be moved.
        store(result, load<std::uintptr_t>(arguments.fields) + view.offset * view.element_bytes);
        return store(result + sizeof(std::uintptr_t), view.count * view.element_bytes);
      case ViewKind::alternate:
        return view.pass % 2 == 0 ? give(view.data, view.bytes) : give(view.other, view.other_bytes);
      case ViewKind::pointer:
        return store(result, view.data);
      case ViewKind::span:
        return std::bit_cast<const SpanType*>(view.count)
            ->make(view.data, view.bytes / view.element_bytes, result);
      case ViewKind::locator:
        check_one_element(view);
        return store(
            result, make_locator(load<std::uintptr_t>(arguments.fields), static_cast<NumberType>(view.type)));
    }
  }

  ViewKind kind;
};

ViewKind kind_of_view(const Op& call) noexcept { return as<ViewRoutine>(call.subject).kind; }

const Binding* binding_at(const Op& call, std::size_t position) noexcept {
  const auto* found = std::ranges::find(call.bindings, position, &Binding::position);
  return found == call.bindings.end() ? nullptr : found;
}

std::size_t present_value(const Op& call, std::size_t position) {
  std::array<std::byte, sizeof(std::size_t)> value{};
  const Binding* binding = binding_at(call, position);
  if (binding == nullptr) return load<std::size_t>(&call.fields[position]);
  resolve(*binding, WithoutExec{}, value.data());
  return load<std::size_t>(value.data());
}

/// Whether a bound of this slice, or of one that it is part of, follows a `Param`.
bool has_moving_bounds(const Op& call) noexcept {
  return std::ranges::any_of(call.bindings, [](const Binding& binding) {
    if (const Op* inner = view_of(binding)) return has_moving_bounds(*inner);
    return binding.position == offsetof(ViewFields, offset) ||
           binding.position == offsetof(ViewFields, count);
  });
}

void append_parts(const Binding* binding, Bounds bounds, std::span<const Parity> passes,
                  std::vector<Binding>& parts) {
  if (binding == nullptr) return;
  const Op* call = view_of(*binding);
  if (call == nullptr) return parts.push_back(*binding);
  const ViewFields view = fields_of_view(*call);
  const ViewKind kind = kind_of_view(*call);
  if (kind == ViewKind::alternate) {
    const Binding* loop = binding_at(*call, offsetof(ViewFields, pass));
    for (const bool odd : {false, true}) {
      const auto other = [&](Parity pass) { return pass.loop == loop->source.get() && pass.odd != odd; };
      if (loop == nullptr ? odd != (view.pass % 2 != 0) : std::ranges::any_of(passes, other)) continue;
      append_parts(binding_at(*call, odd ? offsetof(ViewFields, other) : 0), bounds, passes, parts);
    }
    return;
  }
  const std::size_t first = parts.size();
  append_parts(binding_at(*call, 0), bounds, passes, parts);
  if (kind != ViewKind::slice || (bounds == Bounds::any && has_moving_bounds(*call))) return;
  const std::size_t offset =
      byte_count(present_value(*call, offsetof(ViewFields, offset)), view.element_bytes);
  const std::size_t bytes = byte_count(present_value(*call, offsetof(ViewFields, count)), view.element_bytes);
  for (Binding& part : std::span{parts}.subspan(first)) {
    part.bytes = std::min(bytes, part.bytes - std::min(offset, part.bytes));
    part.offset += offset;
  }
}

}  // namespace

ResourcePtr make_view(ViewKind kind, Op&& call, NumberType type) {
  using enum ViewKind;
  static const auto& routines =
      *new std::array{ViewRoutine{slice}, ViewRoutine{alternate}, ViewRoutine{pointer}, ViewRoutine{span},
                      ViewRoutine{locator}};
  call.subject = immortal(routines.at(static_cast<std::size_t>(kind)));
  store(&call.fields[offsetof(ViewFields, type)], std::uint32_t{static_cast<unsigned char>(type)});
  if (kind == locator && std::ranges::count(call.bindings, Binding::Form::region, &Binding::form) == 0)
    check_one_element(fields_of_view(call));
  return make_pack_source(std::move(call));
}

ResourcePtr make_span_view(Op&& call, const SpanType& type) {
  store(&call.fields[offsetof(ViewFields, count)], std::bit_cast<std::size_t>(&type));
  return make_view(ViewKind::span, std::move(call));
}

ResourcePtr untyped_locator(const ResourcePtr& locator) {
  return make_view(ViewKind::locator, Op{as<PackSource>(locator).call});
}

const Op* view_of(const Binding& binding) noexcept {
  if (binding.source->sort() != Resource::Sort::pack) return nullptr;
  const Op& call = as<PackSource>(binding.source).call;
  return as<PackRoutine>(call.subject).purpose == PackRoutine::Purpose::view ? &call : nullptr;
}

bool is_view(const Binding& binding, ViewKind kind) noexcept {
  const Op* call = view_of(binding);
  return call != nullptr && kind_of_view(*call) == kind;
}

const Binding& base_of(const Binding& binding) noexcept {
  const Op* call = view_of(binding);
  if (call == nullptr) return binding;  // NOLINT(bugprone-return-const-ref-from-parameter): an op holds it.
  const Binding* inner =
      binding_at(*call, fields_of_view(*call).pass % 2 == 0 ? 0 : offsetof(ViewFields, other));
  return inner == nullptr ? binding : base_of(*inner);
}

std::vector<Binding> parts_of(const Binding& binding, Bounds bounds, std::span<const Parity> passes) {
  std::vector<Binding> parts;
  append_parts(&binding, bounds, passes, parts);
  for (Binding& part : parts) part.access = binding.access;
  return parts;
}

std::vector<Slice> present_slices(const Binding& binding) {
  std::vector<Slice> slices;
  for (const Binding& part : parts_of(binding, Bounds::present)) {
    if (part.source->sort() == Resource::Sort::memory) {
      const auto memory = std::static_pointer_cast<const Memory>(part.source);
      slices.push_back({memory, memory->data + part.offset, part.bytes});
    } else if (part.source->sort() == Resource::Sort::param && part.form != Binding::Form::value) {
      const Slice& whole = as<ParamState>(part.source).value()->slice;
      const std::size_t offset = std::min(part.offset, whole.bytes);
      slices.push_back({whole.memory, whole.data + offset, std::min(part.bytes, whole.bytes - offset)});
    }
  }
  return slices;
}

bool size_can_change(const Binding& binding) noexcept {
  const Op* call = view_of(binding);
  if (call == nullptr) return binding.form == Binding::Form::region;
  if (kind_of_view(*call) == ViewKind::slice)
    return binding_at(*call, offsetof(ViewFields, count)) != nullptr;
  const ViewFields view = fields_of_view(*call);
  return std::ranges::any_of(call->bindings, size_can_change) ||
         (kind_of_view(*call) == ViewKind::alternate && view.bytes != view.other_bytes);
}

std::uint8_t alignment_of_view(const Binding& view) {
  const Op& call = as<PackSource>(view.source).call;
  std::uintptr_t bits = has_moving_bounds(call) ? fields_of_view(call).element_bytes : 0;
  for (const Slice& slice : present_slices(view)) bits |= reinterpret_cast<std::uintptr_t>(slice.data);
  for (const Binding& part : parts_of(view, Bounds::present)) {
    if (part.source->sort() == Resource::Sort::allocation) bits |= part.offset;
  }
  return alignment_of(bits);
}

bool alternates(const Op& op, const Resource* loop) {
  bool found = false;
  for_each_binding(op, [&](const Binding& binding) {
    found =
        found || (binding.source->sort() == Resource::Sort::pass && binding.form == Binding::Form::value &&
                  (loop == nullptr || binding.source.get() == loop));
  });
  return found;
}

}  // namespace cudag::detail
