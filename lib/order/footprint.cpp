#include "order/footprint.hpp"

#include "driver/driver.hpp"
#include "graph/symbols.hpp"
#include "kinds/fields.hpp"
#include "kinds/raw_words.hpp"
#include "order/uses.hpp"

namespace cudag::detail {

bool may_follow_stored_pointers(const Op& op) {
  const bool is_call = op.kind == NodeKind::kernel || op.kind == NodeKind::task || op.kind == NodeKind::host;
  return is_call && op.subject && takes_stored_pointers(op);
}

void Footprint::add(const Binding& binding, const Environment& params) {
  const bool written = binding.access != Access::read;
  if (binding.source->sort() == Resource::Sort::memory) {
    const std::uintptr_t begin = address(as<Memory>(binding.source).data) + binding.offset;
    runs_.push_back({{begin, begin + binding.bytes}, written});
  } else if (binding.source->sort() == Resource::Sort::param && binding.form != Binding::Form::value) {
    const Slice& slice = params.value_of(as<ParamState>(binding.source)).slice;
    runs_.push_back({{address(slice.data), address(slice.data) + slice.bytes}, written});
  }
}

void Footprint::add(const Work& work, const Environment& params) {
  const Op& op = *work.op;
  const KindInfo& kind = info(op.kind);
  if (kind.operands == 0) {
    for_each_binding(op, [&](const Binding& binding) { add(binding, params); });
    for_each_raw_address(work, [this](std::uintptr_t at) { add_raw_pointer(at); });
    has_kernels_ = has_kernels_ || op.kind == NodeKind::kernel || op.kind == NodeKind::task;
    unknown_ = unknown_ || may_follow_stored_pointers(op);
    unknown_on_host_ = unknown_on_host_ || (op.kind == NodeKind::host && has_unknown_accesses(op));
    return;
  }
  const auto bytes_at = [&](Site site) {
    const auto region = load<Region>(work.fields + site.position);
    return ByteRange{address(region.data), address(region.data) + extent(rows_of(region))};
  };
  if (kind.target == Touch::awaited) awaited_.push_back(bytes_at(target_site));
  if (kind.target == Touch::written) runs_.push_back({bytes_at(target_site), true});
  if (kind.operands > 1) runs_.push_back({bytes_at(source_site), false});
}

void Footprint::add(const Graph& graph) {
  Bytes scratch;
  graph.for_each_node([&](std::uint32_t, const NodeRecord& record) {
    if (!record.op.enabled) return;
    add(resolve(record.op, WithoutExec{}, scratch), WithoutExec{});
    for (const GraphPtr& body : record.bodies()) add(*body);
  });
}

HostConflict Footprint::conflict_with(const HostAccess& access) const {
  const auto overlaps = [&](ByteRange bytes) { return bytes.overlaps(access.bytes); };
  const auto conflicts = [&](const Run& run) {
    return (run.written || access.writes) && overlaps(run.bytes);
  };
  const bool is_awaited = std::ranges::any_of(awaited_, overlaps);
  if (is_awaited && access.writes) {
    const auto is_more_than_a_word = [&](const Run& run) {
      const ByteRange shared{std::max(run.bytes.begin, access.bytes.begin),
                             std::min(run.bytes.end, access.bytes.end)};
      return conflicts(run) && std::ranges::none_of(awaited_, [&](ByteRange word) {
               return word.begin <= shared.begin && shared.end <= word.end;
             });
    };
    return std::ranges::any_of(runs_, is_more_than_a_word) ? HostConflict::beside_awaited_word
                                                           : HostConflict::none;
  }
  if (std::ranges::any_of(runs_, conflicts) ||
      std::ranges::any_of(raw_pointers_, [&](std::uintptr_t at) { return access.allocation.holds(at); }) ||
      (!is_awaited && access.device_variable && has_kernels_))
    return HostConflict::certain;
  const bool may_reach =
      unknown_ || (unknown_on_host_ && access.host_reaches) || (access.borrowed && has_raw_pointers());
  return may_reach && !is_awaited ? HostConflict::possible : HostConflict::none;
}

}  // namespace cudag::detail
