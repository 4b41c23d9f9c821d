#include "graph/param_state.hpp"

#include <algorithm>
#include <cudag/param.hpp>

#include "support/internals.hpp"

namespace cudag::detail {
namespace {

ParamValue plain_value(std::span<const std::byte> bytes) {
  ParamValue value;
  value.bytes.resize(bytes.size());
  std::ranges::copy(bytes, value.bytes.begin());
  return value;
}

}  // namespace

ParamState::ParamState(ParamValue value)
    : Resource{Sort::param}, value_{std::make_shared<ParamValue>(std::move(value))} {}

void ParamState::set(ParamValue value) const {
  ++sets_;
  if (value == *value_) return;
  // The old value is destroyed last, since a user's destructor may update an exec.
  const auto displaced = std::exchange(value_, std::make_shared<ParamValue>(std::move(value)));
  const std::scoped_lock lock{mutex_};
  for (ParamWatch* watch : watches_) watch->inbox_->post(*watch);
}

void ParamInbox::post(ParamWatch& watch) noexcept {
  if (std::exchange(watch.posted_, true)) return;
  // Two threads may set two different Params of one exec.
  watch.next_ = first_.load(std::memory_order_relaxed);
  while (!first_.compare_exchange_weak(watch.next_, &watch, std::memory_order_acq_rel)) {
  }
}

void ParamInbox::clear() noexcept {
  for_each([](ParamWatch& watch) { watch.posted_ = false; });
  first_.store(nullptr, std::memory_order_release);
}

ParamWatch::ParamWatch(ResourcePtr param, ParamInbox& inbox) : param_{std::move(param)}, inbox_{&inbox} {
  const std::scoped_lock lock{this->param().mutex_};
  place_ = this->param().watches_.size();
  this->param().watches_.push_back(this);
}

ParamWatch::~ParamWatch() {
  const std::scoped_lock lock{param().mutex_};
  std::vector<ParamWatch*>& watches = param().watches_;
  watches[place_] = watches.back();
  watches[place_]->place_ = place_;
  watches.pop_back();
}

ParamHandle::ParamHandle(std::span<const std::byte> bytes)
    : state_{std::make_shared<ParamState>(plain_value(bytes))} {}
ParamHandle::ParamHandle(const Slice& slice) : state_{std::make_shared<ParamState>(ParamValue{{}, slice})} {}

void ParamHandle::set(std::span<const std::byte> bytes) const {
  as<ParamState>(state_).set(plain_value(bytes));
}
void ParamHandle::set(const Slice& slice) const { as<ParamState>(state_).set({{}, slice}); }

const std::byte* ParamHandle::bytes() const noexcept { return as<ParamState>(state_).value()->bytes.data(); }
const Slice& ParamHandle::slice() const noexcept { return as<ParamState>(state_).value()->slice; }

}  // namespace cudag::detail
