#include <algorithm>

#include "graph/arguments.hpp"
#include "graph/kind.hpp"
#include "graph/resolve.hpp"
#include "graph/views.hpp"
#include "kinds/fields.hpp"
#include "support/fail.hpp"
#include "support/wording.hpp"

namespace cudag::detail {
namespace {

/// The element type of the node's operands. A captured node has none, and then only a fill's element
/// size is known.
Parameter element_of(const Op& op) {
  if (op.subject) return as<Routine>(op.subject).parameters[0];
  return {.size = static_cast<std::uint32_t>(value_of({&op, op.fields.data()}).size())};
}

void check_element(const LiveNode& node, const Parameter& given) {
  if (node.op().kind == NodeKind::prefetch || (node.op().kind == NodeKind::copy && !node.op().subject))
    return;
  const Parameter element = element_of(node.op());
  if (element.type != nullptr ? *element.type == *given.type : element.size == given.size) return;
  fail(Errc::bad_argument, "the elements of ", node.label(), " are ",
       element.type != nullptr ? type_name(*element.type) : text(element.size, " bytes each"), ", not ",
       type_name(*given.type));
}

}  // namespace

Pitch make_pitch(const PitchedShape& shape, std::size_t element_bytes) {
  const std::size_t row = shape.row_pitch == 0 ? std::max<std::size_t>(shape.width, 1) : shape.row_pitch;
  if (row < shape.width) {
    fail(Errc::bad_argument, "a row pitch of ", row, " is less than the width of ", shape.width);
  }
  const std::size_t rows = byte_count(row, shape.height);
  const std::size_t slice = shape.slice_pitch == 0 ? rows : shape.slice_pitch;
  if (slice < rows || slice % row != 0) {
    fail(Errc::bad_argument, "a slice pitch of ", slice, " must be a whole number of rows of ", row,
         ", and at least ", shape.height, " of them");
  }
  byte_count(byte_count(slice, shape.depth), element_bytes);
  return {shape.width * element_bytes, shape.height, shape.depth, byte_count(row, element_bytes),
          slice * element_bytes};
}

Pitch rows_of(const Region& region, const Region& like) noexcept {
  if (is_pitched(region)) return region.pitch;
  if (!is_pitched(like)) return {region.bytes, 1, 1, region.bytes, region.bytes};
  const Pitch& rows = like.pitch;
  return {rows.width, rows.height, rows.depth, rows.width, rows.width * rows.height};
}

std::size_t extent(const Pitch& rows) noexcept {
  return volume(rows) == 0 ? 0 : (rows.depth - 1) * rows.slice + (rows.height - 1) * rows.row + rows.width;
}

void check_region(const Region& region, const char* what) {
  if (extent(rows_of(region)) > region.bytes) {
    fail(Errc::bad_argument, "the pitched ", what, " spans ", extent(rows_of(region)), " bytes, but only ",
         region.bytes, " were given");
  }
}

std::string operand_caption(const Work& work) {
  return text(info(work.op->kind).name, " ", bytes_text(volume(rows_of(target_of(work)))));
}

OperandInfo get_operand(const Node& node, Site site) {
  const Op& op = LiveNode{node}.op();
  Bytes scratch;
  auto region = load<Region>(resolve(op, WithoutExec{}, scratch).fields + site.position);
  for (const Binding& binding : op.bindings) {
    if (binding.argument == site.argument && base_of(binding).source->sort() == Resource::Sort::allocation)
      region.data = nullptr;
  }
  const Pitch rows = rows_of(region);
  OperandInfo operand{region.data, volume(rows), std::nullopt};
  if (is_pitched(region)) operand.shape = {rows.width, rows.height, rows.depth, rows.row, rows.slice};
  return operand;
}

void set_operand(const Node& node, Site site, const Op& operand, const Parameter& element) {
  const LiveNode live{node};
  check_element(live, element);
  Op op = live.op();
  rebind(op, site, {operand.bindings.data(), operand.bindings.size()});
  std::ranges::copy(operand.fields, op.fields.data() + site.position);
  live.replace(std::move(op));
}

void set_operands(const Node& node, Op&& op) { LiveNode{node}.replace_call(std::move(op)); }

void set_value(const Node& node, const Argument& value) {
  const LiveNode live{node};
  write_field(live, source_site, element_of(live.op()), value, "the value");
}

void get_value(const Node& node, const Parameter& type, std::byte* out) {
  const LiveNode live{node};
  read_field(live, source_site, element_of(live.op()), type, out, "the value");
}

}  // namespace cudag::detail
