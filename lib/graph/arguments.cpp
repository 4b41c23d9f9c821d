#include "graph/arguments.hpp"

#include <algorithm>

#include "graph/numbers.hpp"
#include "graph/resolve.hpp"
#include "graph/symbols.hpp"
#include "graph/views.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

using Category = Parameter::Category;
using Declaration = Parameter::Declaration;
__extension__ using WideInteger = __int128;

bool is_integer(const Parameter& parameter) noexcept {
  return is_integer_type(parameter) && parameter.size <= sizeof(std::uint64_t);
}

bool has_room_for_address(const Parameter& parameter) noexcept {
  return parameter.size >= sizeof(std::uintptr_t) && !is_integer(parameter) &&
         (parameter.type == nullptr || *parameter.type != typeid(double));
}

/// Whether a number must be converted for a captured or loaded kernel. An integer of the same size is passed
/// unchanged, as in a function call.
bool is_other_number(const Parameter& wanted, const Parameter& given) noexcept {
  const NumberType to = wanted.declared_number;
  if (to == NumberType::other || given.category == Category::untyped) return false;
  const NumberType from = number_type(given);
  if (from == to || from == NumberType::other) return false;
  return wanted.size != given.size || !is_integer(given) || to == NumberType::boolean ||
         to >= NumberType::f32;
}

[[gnu::always_inline]] inline bool elements_agree(const Parameter& a, const Parameter& b) noexcept {
  return (a.elements == b.elements && a.element_number == b.element_number) ||
         a.elements == Elements::unknown || b.elements == Elements::unknown ||
         (a.elements >= Elements::small_objects && b.elements >= Elements::small_objects);
}

/// Whether the bytes of a `given` mean the same to a captured or loaded kernel, as far as its declaration
/// tells.
[[gnu::always_inline]] inline bool suits_declaration(const Parameter& wanted,
                                                     const Parameter& given) noexcept {
  if (given.category == Category::pointer)
    return wanted.declared_number != NumberType::f64 && elements_agree(wanted, given);
  if (given.category == Category::untyped) return true;
  if (number_type(given) == NumberType::other) return wanted.declared_number < NumberType::f32;
  // An unsigned integer of a pointer's size may be a `CUdeviceptr`.
  if (wanted.declared == Declaration::pointer) return given.category == Category::unsigned_integer;
  return wanted.declared_number != NumberType::other && !is_other_number(wanted, given);
}

/// Why `given` does not suit a parameter of a captured or loaded kernel.
std::string undeclared_problem(const Parameter& wanted, const Parameter& given) {
  if (is_other_number(wanted, given))
    return text("is of type ", spelled(wanted), ", which cannot hold the value");
  if (wanted.size != given.size) return text("is ", wanted.size, " bytes, but ", given.size, " were given");
  if (wanted.declared == Declaration::none || wanted.declared == Declaration::other) {
    return text("has a type that cudag cannot tell, so it cannot convert the ", spelled(given),
                " that was given: pass a value of the parameter's own type inside exactly()");
  }
  return text("is of type ", spelled(wanted), ", not ", spelled(given), ": to pass its bytes, use exactly()");
}

/// The type as which a parameter's value can be read into a `wanted`.
Parameter readable_as(Parameter type, const Parameter& wanted) noexcept {
  type.const_pointee = false;
  const NumberType number = type.declared_number;
  if (type.declared != Declaration::number || number_type(wanted) == NumberType::other) return type;
  type.category = number == NumberType::boolean || number >= NumberType::f32 ? Category::other
                  : number >= NumberType::i8                                 ? Category::signed_integer
                                                                             : Category::unsigned_integer;
  return type;
}

[[gnu::always_inline]] inline bool same_representation(const Parameter& wanted,
                                                       const Parameter& given) noexcept {
  if (wanted.category == Category::untyped)
    return wanted.size == given.size && suits_declaration(wanted, given);
  if (given.category == Category::untyped) return wanted.size == given.size;
  if (given.const_pointee && !wanted.const_pointee) return false;
  if (*wanted.type == *given.type) return true;
  if (wanted.category == Category::pointer) {
    return *given.type == typeid(std::nullptr_t) ||
           (given.category == Category::pointer && *wanted.type == typeid(void*));
  }
  return *given.type == typeid(ConditionHandle) && *wanted.type == typeid(cudaGraphConditionalHandle);
}

// Every host that CUDA supports is little-endian.
WideInteger read_integer(const Parameter& type, const std::byte* bytes) noexcept {
  WideInteger value = 0;
  std::memcpy(&value, bytes, type.size);
  const WideInteger range = WideInteger{1} << (8 * type.size);
  return type.category == Category::signed_integer && value >= range / 2 ? value - range : value;
}

bool has_bindings(const Op& op, std::uint16_t argument) noexcept {
  return std::ranges::any_of(op.bindings,
                             [&](const Binding& binding) { return binding.argument == argument; });
}

std::string subject(const LiveNode& node, Site site, const char* what) {
  if (what != nullptr) return text(what, " of ", node.label());
  return text("argument ", site.argument - as<Routine>(node.op().subject).hidden, " of ", node.label());
}

std::optional<Op> as_span(const Parameter& wanted, const Argument& given) {
  if (given.type->category != Category::pointer || *given.type->type != *wanted.span->pointer ||
      (given.type->const_pointee && !wanted.const_pointee) || given.bindings.size() > 1) {
    return std::nullopt;
  }
  Op span{NodeKind::empty, wanted.size};
  if (given.bindings.empty()) return load<void*>(given.bytes) == nullptr ? std::optional{span} : std::nullopt;
  Binding buffer = given.bindings[0];
  const Access access = wanted.const_pointee && buffer.access != Access::concurrent ? Access::read
                        : buffer.access == Access::none                             ? Access::write
                                                        : static_cast<Access>(buffer.access);
  if (const Op* pointer = view_of(buffer)) buffer = pointer->bindings[0];
  if (buffer.form == Binding::Form::value || buffer.form == Binding::Form::fed) return std::nullopt;
  if (buffer.bytes == Binding::whole) buffer.form = Binding::Form::region;
  Op call{NodeKind::empty, sizeof(ViewFields)};
  store(call.fields.data(), ViewFields{.data = load<std::byte*>(given.bytes),
                                       .bytes = buffer.bytes,
                                       .element_bytes = wanted.span->element_bytes});
  call.bindings.push_back({buffer.source, buffer.offset, buffer.bytes, 0, 0, buffer.form, access});
  bind_value(span, {0, 0, access}, make_span_view(std::move(call), *wanted.span));
  return span;
}

bool is_fed(const Binding& binding) noexcept { return binding.form == Binding::Form::fed; }

/// Sets an argument of a node that has, or is about to get, arguments that are read from memory at its start.
void write_beside_feeds(const LiveNode& node, Site site, std::span<const Binding> bindings,
                        const Bytes& bytes, const char* what) {
  if (node.op().kind != NodeKind::kernel)
    fail(Errc::bad_argument, subject(node, site, what),
         " cannot be a value_at or an index: only a kernel reads those");
  Op op = node.op();
  rebind(op, site, bindings);
  std::ranges::copy(bytes, op.fields.data() + site.position);
  blaming([&] { return node.label(); }, [&] { place_feeds(op); });
  node.replace(std::move(op));
}

struct Slot {
  Site site;
  const Parameter* type;
  const char* what;
};

[[gnu::always_inline]] inline Slot find_argument(const LiveNode& node, ArgumentIndex which) {
  node.expect(which.kind);
  const auto& routine = as<Routine>(node.op().subject);
  std::size_t index = which.index + routine.hidden;
  const char* what = nullptr;
  if (which.hidden != 0) {
    what = which.hidden == count_argument ? "the count" : "the functor";
    if (routine.hidden == 0)
      fail(Errc::bad_argument, node.label(), " is not a for_each node, so it lacks ", what);
    index = which.hidden == count_argument ? 0 : routine.hidden - 1;
  } else if (which.index >= routine.parameters.size() - routine.hidden) {
    fail(Errc::bad_argument, node.label(), " has ", routine.parameters.size() - routine.hidden,
         " arguments, so there is no argument ", which.index);
  }
  const Parameter& type = routine.parameters[index];
  return {{routine.start + type.offset, static_cast<std::uint16_t>(index), type.access()}, &type, what};
}

bool owns_buffer(const Binding& binding) noexcept {
  return binding.form == Binding::Form::owner && binding.source->sort() == Resource::Sort::memory;
}

/// Begins the fast replacement of one buffer argument of a kernel by another. If the argument is a buffer and
/// a pointer of type `given` fits, this writes the pointer and logs an edit of arguments only. Returns the
/// binding, which the caller must point at the new buffer, or null if the fast path does not apply.
[[gnu::always_inline]] inline Binding* start_swap(const LiveNode& node, const Slot& slot,
                                                  const Parameter& given, const void* pointer) noexcept {
  const Parameter& type = *slot.type;
  if (node.op().kind != NodeKind::kernel || slot.what != nullptr || type.size != sizeof(void*) ||
      !same_representation(type, given))
    return nullptr;
  const Binding* old = nullptr;
  for (const Binding& binding : node.op().bindings) {
    if (binding.argument == slot.site.argument && std::exchange(old, &binding) != nullptr) return nullptr;
  }
  if (old == nullptr || !owns_buffer(*old)) return nullptr;
  NodeRecord& record = node.graph->edit_buffers(node.slot);
  ++record.address_sets;
  std::memcpy(record.op.fields.data() + slot.site.position, pointer, sizeof(void*));
  return record.op.bindings.data() + (old - node.op().bindings.data());
}

/// Sets an argument in all cases that the fast path for a kernel's plain values does not handle.
[[gnu::noinline]] void set_bound_argument(const LiveNode& node, const Slot& slot, const Argument& value) {
  const bool is_buffer = value.bindings.size() == 1 && owns_buffer(value.bindings[0]);
  Binding* binding = is_buffer ? start_swap(node, slot, *value.type, value.bytes) : nullptr;
  if (binding == nullptr) return write_field(node, slot.site, *slot.type, value, slot.what);
  const Binding& given = value.bindings[0];
  binding->offset = given.offset;
  binding->bytes = given.bytes;
  binding->access = given.access == Access::none ? AlignedAccess{slot.site.access} : given.access;
  // Release the old buffer last, since a user's destructor may reenter this graph.
  ResourcePtr{given.source}.swap(binding->source);
}

[[gnu::noinline]] void bind_buffer_argument(const Node& node, ArgumentIndex which, const Parameter& type,
                                            const Slice& buffer) {
  Op op{NodeKind::empty, type.size};
  bind_slice(op, {0, 0, Access::none}, buffer);
  set_argument(node, which, {&type, op.fields.data(), {op.bindings.data(), op.bindings.size()}});
}

}  // namespace

std::optional<Op> adapted(const Parameter& wanted, const Argument& given) {
  if (wanted.span != nullptr) return as_span(wanted, given);
  if (wanted.category == Category::untyped && !is_other_number(wanted, *given.type)) return std::nullopt;
  const NumberType to = number_type(wanted);
  if (to == NumberType::other || wanted.type == given.type->type || given.type->category == Category::untyped)
    return std::nullopt;
  const NumberType from = number_type(*given.type);
  if (from == NumberType::other) return std::nullopt;
  Op number{NodeKind::empty, wanted.size};
  if (given.bindings.empty() && !convert_number(from, given.bytes, wanted, number.fields.data()))
    return std::nullopt;
  for (Binding binding : given.bindings) {
    // The device converts to one type, and a signed one would cut off what an unsigned parameter can hold.
    if (is_fed(binding) && from >= NumberType::f32 && wanted.declared == Declaration::integer)
      return std::nullopt;
    if (!is_fed(binding) && from != to)
      binding.source = converted_number(binding.source, *given.type, wanted);
    number.bindings.push_back(std::move(binding));
  }
  return number;
}

bool only_an_exec_knows(const Op& op) {
  bool found = std::ranges::any_of(
      op.bindings, [](const Binding& binding) { return is_view(binding, ViewKind::locator); });
  for_each_binding(op, [&](const Binding& binding) {
    const Resource::Sort sort = binding.source->sort();
    found = found ||
            (binding.symbolic() && (sort == Resource::Sort::allocation || sort == Resource::Sort::condition));
  });
  return found;
}

std::string convert(const Parameter& wanted, const Argument& given, std::byte* out) {
  const Parameter& type = *given.type;
  if (same_representation(wanted, type)) {
    std::memcpy(out, given.bytes, wanted.size);
    return {};
  }
  if (wanted.category == Category::untyped) return undeclared_problem(wanted, type);
  if (type.category == Category::untyped)
    return text("is ", wanted.size, " bytes, but ", type.size, " were given");
  if (is_integer(wanted) && !is_integer(type) && number_type(type) != NumberType::other)
    return text("is of type ", spelled(wanted), ", which cannot hold the value");
  if (!is_integer(wanted) || !is_integer(type) || !given.bindings.empty()) {
    return text("is of type ", spelled(wanted), " (", wanted.size, " bytes), not ", spelled(type), " (",
                type.size, " bytes)");
  }
  const WideInteger value = read_integer(type, given.bytes);
  if (read_integer(wanted, reinterpret_cast<const std::byte*>(&value)) != value) {
    return text("is of type ", spelled(wanted), ", which cannot hold the value");
  }
  std::memcpy(out, &value, wanted.size);
  return {};
}

decltype(Op::bindings) rebind(Op& op, Site site, std::span<const Binding> bindings) {
  // Bindings stay in argument order, so that equal nodes have equal lists whatever their history.
  decltype(op.bindings) merged;
  for (const Binding& binding : op.bindings) {
    if (binding.argument < site.argument) merged.push_back(Binding{binding});
  }
  for (Binding binding : bindings) {
    binding.position += site.position;
    binding.argument = site.argument;
    if (binding.access == Access::none && binding.form != Binding::Form::object) binding.access = site.access;
    merged.push_back(std::move(binding));
  }
  for (const Binding& binding : op.bindings) {
    if (binding.argument > site.argument) merged.push_back(Binding{binding});
  }
  std::swap(op.bindings, merged);
  return merged;
}

[[gnu::noinline]] void write_field(const LiveNode& node, Site site, const Parameter& type,
                                   const Argument& given, const char* what) {
  if (given.type->category == Category::untyped && object_at(node.op(), site.argument) != nullptr)
    fail(Errc::bad_argument, subject(node, site, what),
         " is more than its bytes, so exactly() cannot give it");
  const std::optional<Op> other = adapted(type, given);
  const Argument value =
      other ? Argument{&type, other->fields.data(), {other->bindings.data(), other->bindings.size()}} : given;
  const bool plain = value.bindings.empty() && !has_bindings(node.op(), site.argument);
  Bytes bytes;
  bytes.resize(type.size);
  const std::string problem = convert(type, value, bytes.data());
  if (!problem.empty()) fail(Errc::bad_argument, subject(node, site, what), " ", problem);
  if (!plain &&
      (std::ranges::any_of(value.bindings, is_fed) || std::ranges::any_of(node.op().bindings, is_fed)))
    return write_beside_feeds(node, site, value.bindings, bytes, what);
  // The count of a `for_each` changes its grid too, so setting it is more than an edit of arguments.
  const bool only_bytes = plain && node.op().kind == NodeKind::kernel && what == nullptr;
  NodeRecord& record = only_bytes ? node.graph->edit_arguments(node.slot)
                       : plain    ? node.graph->edit_keeping_accesses(node.slot)
                                  : node.graph->edit(node.slot);
  if (has_room_for_address(type)) ++record.address_sets;
  Op& op = record.op;
  // The old bindings are destroyed last, since a user's destructor may reenter this graph.
  const auto displaced = plain ? decltype(op.bindings){} : rebind(op, site, value.bindings);
  std::ranges::copy(bytes, op.fields.data() + site.position);
}

void read_field(const LiveNode& node, Site site, const Parameter& type, const Parameter& wanted,
                std::byte* out, const char* what) {
  const Op& op = node.op();
  Op argument = op;
  argument.bindings = {};
  for (const Binding& binding : op.bindings) {
    if (binding.argument == site.argument) argument.bindings.push_back(Binding{binding});
  }
  if (only_an_exec_knows(argument)) {
    fail(Errc::bad_argument, subject(node, site, what),
         " holds a graph buffer, a condition or a value_at, whose value only an exec knows");
  }
  const Parameter readable = readable_as(type, wanted);
  Bytes scratch;
  const Argument value{&readable, resolve(argument, WithoutExec{}, scratch).fields + site.position, {}};
  const bool is_known = type.category != Category::untyped ||
                        (type.declared != Declaration::none && type.declared != Declaration::other);
  const bool misreads =
      is_known && readable.category == Category::untyped && !same_representation(type, wanted);
  if (!misreads && convert(wanted, value, out).empty()) return;
  if (!is_known) {
    fail(Errc::bad_argument, subject(node, site, what), " is ", type.size, " bytes, but ", wanted.size,
         " were asked for");
  }
  fail(Errc::bad_argument, subject(node, site, what), " is of type ", spelled(type),
       ", and cannot be read as ", spelled(wanted));
}

std::size_t argument_count(const Node& node) {
  const auto& routine = as<Routine>(LiveNode{node}.op().subject);
  return routine.parameters.size() - routine.hidden;
}

[[gnu::hot]] void set_argument(const Node& node, ArgumentIndex which, const Argument& value) {
  const LiveNode live{node};
  const Slot slot = find_argument(live, which);
  const Parameter& type = *slot.type;
  if (type.type == value.type->type && type.size == value.type->size && type.category != Category::pointer &&
      live.op().kind == NodeKind::kernel && which.hidden == 0 && value.bindings.empty() &&
      !has_bindings(live.op(), slot.site.argument)) {
    NodeRecord& record = live.graph->edit_arguments(live.slot);
    if (has_room_for_address(type)) ++record.address_sets;
    std::memcpy(record.op.fields.data() + slot.site.position, value.bytes, type.size);
  } else if (which.hidden == count_argument && as<Routine>(live.op().subject).hidden > 2) {
    fail(Errc::bad_argument, live.label(), " has more than one extent: give them all, in braces");
  } else {
    set_bound_argument(live, slot, value);
  }
}

[[gnu::hot]] void set_buffer_argument(const Node& node, ArgumentIndex which, const Parameter& type,
                                      const Slice& buffer) {
  const LiveNode live{node};
  const Slot slot = find_argument(live, which);
  Binding* binding = buffer.memory ? start_swap(live, slot, type, &buffer.data) : nullptr;
  if (binding == nullptr) return bind_buffer_argument(node, which, type, buffer);
  binding->offset = buffer.offset();
  binding->bytes = buffer.bytes;
  binding->access = slot.site.access;
  ResourcePtr{buffer.memory}.swap(binding->source);
}

const Resource* get_argument(const Node& node, ArgumentIndex which, const Parameter& type, std::byte* out) {
  const LiveNode live{node};
  const Slot slot = find_argument(live, which);
  read_field(live, slot.site, *slot.type, type, out, slot.what);
  return object_at(live.op(), slot.site.argument);
}

void refuse_object_argument(const Node& node) {
  fail(Errc::bad_argument, "the arguments of ", LiveNode{node}.label(),
       " can be read only as trivially copyable types");
}

Slice get_buffer_argument(const Node& node, std::size_t i, const Parameter& type) {
  std::byte* data = nullptr;
  const LiveNode live{node};
  const ArgumentIndex which{.index = i, .kind = live.op().kind};
  get_argument(node, which, type, reinterpret_cast<std::byte*>(&data));
  const Site site = find_argument(live, which).site;
  for (const Binding& binding : live.op().bindings) {
    if (binding.argument != site.argument) continue;
    const Resource::Sort sort = binding.source->sort();
    if (sort == Resource::Sort::memory || view_of(binding) != nullptr ||
        (sort == Resource::Sort::param && binding.form != Binding::Form::value)) {
      const std::vector<Slice> slices = present_slices(binding);
      return slices.empty() ? Slice{} : slices[0];
    }
  }
  if (data != nullptr)
    fail(Errc::bad_argument, subject(live, site, nullptr), " is a raw pointer, not a Buffer");
  return {};
}

const Parameter& untyped_parameter(const Node& node, std::size_t i) {
  const LiveNode live{node};
  const Slot slot = find_argument(live, {i});
  if (slot.type->category != Category::untyped) {
    fail(Errc::bad_argument, subject(live, slot.site, nullptr), " is of type ", spelled(*slot.type),
         ": use arg and set_arg");
  }
  return *slot.type;
}

}  // namespace cudag::detail
