#include "record/step_writer.hpp"

#include "capture/capture_guards.hpp"
#include "capture/native_addresses.hpp"
#include "graph/param_state.hpp"
#include "graph/views.hpp"
#include "kinds/fields.hpp"
#include "program/flatten.hpp"
#include "support/thresholds.hpp"

namespace cudag::detail {
namespace {

bool may_write_pageable(const StepPart& part, ByteRange bytes) {
  if (std::ranges::any_of(part.read_backs,
                          [&](const ReadBack& copy) { return copy.written().overlaps(bytes); }))
    return true;
  if (part.form == StepPart::Form::calls) return part.calls.has_host_work();
  if (const Captured* captured = part.native()) return captured->summary.may_write(bytes, SIZE_MAX);
  if (info(part.direct.kind).operands == 0) return part.direct.kind == NodeKind::host;
  Bytes scratch;
  const Region target = target_of(resolve(part.direct, WithoutExec{}, scratch));
  return bytes.overlaps({address(target.data), address(target.data) + extent(rows_of(target))}) &&
         is_pageable(target.data);
}

}  // namespace

int priority_of(const Stream& stream) {
  int priority = 0;
  if (stream.location().is_host()) return priority;
  const DeviceScope scope{stream.location().device().ordinal()};
  cu::StreamGetPriority.quietly(Internals::raw(stream), &priority);
  return priority;
}

StepPart& StepParts::add(StepPart::Form form) {
  if (count_ == parts_.size()) parts_.emplace_back();
  parts_[count_].form = form;
  return parts_[count_++];
}

void StepParts::clear() noexcept {
  for (StepPart& part : std::span{parts_.data(), std::exchange(count_, 0)}) {
    part.batched = false;
    part.settle();
    // On the release thread, this would slow the next capture by more than it saves.
    part.captured.owner.reset();
    make_blank(part.direct);
    part.read_backs.clear();
    part.replay.reset();
    part.work.reset();
    part.exec = nullptr;
  }
}

StepWriter::StepWriter(const Stream& stream, const RecorderOptions& options, const StepExecCache& execs,
                       BufferKeepAlive& keep_alive, RawAllocations& raw, Adaptive* adaptive)
    : options_{options},
      execs_{execs},
      keep_alive_{keep_alive},
      raw_{raw},
      adaptive_{adaptive},
      device_{stream.location().is_host() ? -1 : stream.location().device().ordinal()},
      priority_{priority_of(stream)} {}

CallLog& StepWriter::open_calls() {
  place_first_capture();
  if (calls_ != nullptr) return *calls_;
  const std::size_t ordinal = parts_.all().size();
  CallLog& log = parts_.add(StepPart::Form::calls).calls;
  log.restart(execs_.expected(ordinal));
  calls_ = &log;
  return log;
}

void StepWriter::add_pageable(Op& op) {
  keep_alive_.keep(op);
  Op kept = op;
  BufferKeepAlive::settle(kept);
  kept.borrows = false;
  place_first_capture();
  calls_ = nullptr;
  parts_.add(StepPart::Form::pageable).direct = std::move(kept);
}

void StepWriter::add_replay(std::shared_ptr<Replay> replay) {
  place_first_capture();
  calls_ = nullptr;
  parts_.add(StepPart::Form::replayed).replay = std::move(replay);
}

std::optional<ReadBack> StepWriter::stage_read_back(std::byte* target, std::size_t bytes) {
  constexpr std::size_t alignment = 16;
  if (bytes > threshold::staged_bytes - staged_) return std::nullopt;
  if (!staging_) staging_ = take_staging_block(threshold::staged_bytes);
  if (!staging_) return std::nullopt;
  keep_alive_.hold(staging_);
  const std::size_t at = std::exchange(staged_, (staged_ + bytes + alignment - 1) / alignment * alignment);
  return ReadBack{target, staging_.get() + at, bytes};
}

void StepWriter::add_read_back(Op& copy, const ReadBack& read_back) {
  // Read-backs that follow each other share one wait.
  if (calls_ == nullptr && !pending_parts().empty() && parts_.all().back().form == StepPart::Form::calls)
    calls_ = &parts_.all().back().calls;
  static_cast<void>(calls());
  std::vector<ReadBack>& read_backs = parts_.all().back().read_backs;
  try {
    read_backs.reserve(read_backs.size() + 1);
    add(copy);
  } catch (...) {
    calls_ = nullptr;
    throw;
  }
  read_backs.push_back(read_back);
  calls_ = nullptr;
}

std::shared_ptr<Embedded> StepWriter::copy_to_embed(const GraphDef& graph) {
  // `embed` makes the copy, since it knows the limits.
  GraphPtr copy = Internals::graph(GraphDef{}.embed(graph).body());
  std::vector<Embedded::Replaced> params;
  std::unordered_map<const Resource*, ResourcePtr> replacements;
  const auto replace = [&](Op&, Binding& binding) {
    if (binding.source->sort() != Resource::Sort::param) return false;
    ResourcePtr& in_copy = replacements[binding.source.get()];
    if (!in_copy) params.push_back({binding.source, in_copy = private_params_.of(binding.source)});
    binding.source = in_copy;
    return true;
  };
  edit_param_users(*copy, [&](Op& op) { edit_leaves(op, replace); });
  return std::make_shared<Embedded>(*Internals::graph(graph), std::move(copy), std::move(params));
}

StepWriter::AddedChild StepWriter::add_child(const GraphDef& graph) {
  const Graph& original = *Internals::graph(graph);
  check_ready(original);
  CallLog& log = calls();
  const Op* expected = log.expected();
  make_blank(scratch_op_);
  scratch_op_.start(NodeKind::child, 0);

  bool changed = false;
  const auto serves = [&](const Embedded::Replaced& param) {
    const ResourcePtr users = param.original.lock();
    changed = changed || *as<ParamState>(users).value() != *as<ParamState>(param.in_copy).value();
    return private_params_.of(users) == param.in_copy;
  };
  if (expected != nullptr && expected->kind == NodeKind::child &&
      as<Embedded>(expected->subject).is_of(original) &&
      std::ranges::all_of(as<Embedded>(expected->subject).params, serves)) {
    scratch_op_.subject = immortal(*expected->subject);
  } else {
    scratch_op_.subject = copy_to_embed(graph);
    changed = true;
  }
  if (options_.refuse_hazards) as<Embedded>(scratch_op_.subject).refuse_hazards_of(original);
  const bool uses_events = as<Embedded>(scratch_op_.subject).uses_events;
  log.add(scratch_op_);
  return {changed, uses_events};
}

/// Captured kernels have their stream's priority. Beside those, a kernel without one would be the least
/// urgent.
void StepWriter::inherit_priority(Op& op) const noexcept {
  if (op.kind == NodeKind::kernel && !op.symbolic()) inherit_priority(op.fields.data());
}

void StepWriter::inherit_priority(std::byte* kernel_fields) const noexcept {
  std::byte* own = kernel_fields + offsetof(LaunchFields, priority);
  if (load<std::int32_t>(own) == 0) store(own, priority_);
}

Footprint StepWriter::pending_footprint() {
  Footprint footprint;
  Bytes scratch;
  const auto add_call = [&](const Op& op) {
    if (op.kind == NodeKind::child) return footprint.add(*as<Embedded>(op.subject).copy);
    footprint.add(resolve(op, WithoutExec{}, scratch), WithoutExec{});
  };
  const auto add_native = [&](CUgraph graph) {
    footprint.add_kernels();
    footprint.add_unknown();
    const DeviceScope scope{device_};
    for_each_native_address(nodes_of(graph), device_, functions_,
                            [&](std::uintptr_t at) { footprint.add_raw_pointer(at); });
  };

  for (const StepPart& part : pending_parts()) {
    for (const ReadBack& read_back : part.read_backs) footprint.add_written(read_back.written());
    if (part.form == StepPart::Form::calls) {
      part.calls.for_each([&](std::uint32_t, const Work& call) { add_call(op_of(call)); });
    } else {
      part.native() != nullptr ? add_native(part.native()->owner->graph.get()) : add_call(part.direct);
    }
  }
  if (first_capture_.owner) add_native(first_capture_.owner->graph.get());
  if (!capturing_) return footprint;

  for (std::uint32_t i = 0; i < diverted_.size(); ++i) {
    Op launch;
    diverted_.write(i, launch);
    add_call(launch);
  }
  const DeviceScope scope{device_};
  CUstreamCaptureStatus status{};
  CUgraph open = nullptr;
  cu::StreamGetCaptureInfo(*capturing_, &status, nullptr, &open, nullptr, nullptr, nullptr);
  if (status == CU_STREAM_CAPTURE_STATUS_ACTIVE) add_native(open);
  return footprint;
}

bool StepWriter::may_write(ByteRange bytes) {
  const std::span<const StepPart> parts = parts_.all();
  // The last part may still gain calls.
  for (; sorted_ + 1 < parts.size(); ++sorted_) {
    if (may_write_pageable(parts[sorted_], {0, UINTPTR_MAX})) host_writers_.push_back(sorted_);
  }
  const auto part_may = [&](std::size_t position) { return may_write_pageable(parts[position], bytes); };
  if (std::ranges::any_of(host_writers_, part_may) || (sorted_ < parts.size() && part_may(sorted_)) ||
      (first_capture_.owner && first_capture_.summary.may_write(bytes, SIZE_MAX)))
    return true;
  if (device_ >= 0) return false;
  // On the host, a kernel can reach any memory too.
  const Footprint footprint = pending_footprint();
  return footprint.has_raw_pointers() || footprint.conflict_with({bytes, bytes}) != HostConflict::none;
}

StepParts& StepWriter::finish() {
  if (first_capture_.owner) add_whole(std::exchange(first_capture_, {}));
  calls_ = nullptr;
  sorted_ = finished_ = parts_.all().size();
  host_writers_.clear();
  return parts_;
}

void StepWriter::drop_finished() noexcept {
  parts_.clear();
  sorted_ = finished_ = 0;
}

void StepWriter::clear() noexcept {
  private_params_.next_step();
  if (!std::exchange(has_empty_graph_, false)) empty_graphs_.reset();
  parts_.clear();
  sorted_ = finished_ = staged_ = 0;
  host_writers_.clear();
  calls_ = nullptr;
  first_capture_.owner.reset();
  make_blank(scratch_op_);
}

}  // namespace cudag::detail
