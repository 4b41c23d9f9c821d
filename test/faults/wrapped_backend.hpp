#pragma once

#include "exec/exec.hpp"
#include "graph/live_node.hpp"

// The means to stand between an updater and a real back end.

namespace cudag::test {

/// Passes every call on to another instance.
class WrappedInstance : public detail::Instance {
 public:
  explicit WrappedInstance(std::unique_ptr<Instance> real) : real_{std::move(real)} {}

  [[nodiscard]] Instance& real() const { return *real_; }

  /// Comes before each launch and upload.
  virtual void flush() {}

  void set(detail::ExecNodeIndex exec_node, const detail::Work& work, detail::Extent extent) override {
    real_->set(exec_node, work, extent);
  }
  void enable(detail::ExecNodeIndex exec_node, const detail::Work& work) override {
    real_->enable(exec_node, work);
  }
  void disable(detail::ExecNodeIndex exec_node) override { real_->disable(exec_node); }
  void refresh(detail::ExecNodeIndex exec_node, const detail::Work& work) override {
    real_->refresh(exec_node, work);
  }
  [[nodiscard]] bool broadcasts_to(detail::ExecNodeIndex exec_node) const noexcept override {
    return real_->broadcasts_to(exec_node);
  }
  void broadcast(const detail::Resource& param) override { real_->broadcast(param); }
  void suspend() override { real_->suspend(); }

 private:
  std::unique_ptr<Instance> real_;
};

/// Passes every call on to another back end. Its `instantiate` must give a `WrappedInstance`.
class WrappedBackend : public detail::Backend {
 public:
  explicit WrappedBackend(Backend& real) : real_{real} {}

  void enter(detail::Calls which) override { real_.enter(which); }
  void leave() noexcept override { real_.leave(); }
  void check(const detail::Op& op, int device) const override { real_.check(op, device); }
  detail::GraphPtr capture(const detail::Op& task, int device) override {
    return real_.capture(task, device);
  }
  void launch(detail::Instance* instance, const Stream& stream) override {
    real_.launch(flushed(instance), stream);
  }
  void upload(detail::Instance* instance, const Stream& stream) override {
    real_.upload(flushed(instance), stream);
  }
  void retire(std::unique_ptr<detail::Retired> garbage) noexcept override {
    real_.retire(std::move(garbage));
  }
  [[nodiscard]] detail::LastLaunch last_launch(const Stream& stream) const noexcept override {
    return real_.last_launch(stream);
  }
  [[nodiscard]] bool idle() const noexcept override { return real_.idle(); }
  [[nodiscard]] detail::Slice borrow(const detail::Instance& instance, std::uint32_t slot) const override {
    return real_.borrow(static_cast<const WrappedInstance&>(instance).real(), slot);
  }
  void wait() const override { real_.wait(); }
  void rethrow_host_error() override { real_.rethrow_host_error(); }
  void release(std::uint32_t slot) override { real_.release(slot); }

 protected:
  [[nodiscard]] Backend& real() const { return real_; }

 private:
  static detail::Instance* flushed(detail::Instance* instance) {
    auto& wrapped = static_cast<WrappedInstance&>(*instance);
    wrapped.flush();
    return &wrapped.real();
  }

  Backend& real_;
};

inline detail::Backend& backend_of(const GraphExec& exec) { return *detail::Internals::exec(exec).backend; }

/// What a `GraphExec` does, over any back end. It must be updated before it is launched.
class WrappedExec {
 public:
  explicit WrappedExec(detail::Backend& backend, detail::Cutting cutting = {})
      : backend_{backend}, updater_{backend, 2, nullptr, cutting} {}

  UpdateReport update(const GraphDef& graph) {
    return updater_.update(*detail::Internals::graph(graph), detail::MayInstantiate::yes);
  }
  void launch(const Stream& stream) {
    const detail::Entered entered{backend_};
    updater_.launch(stream);
  }
  UpdateReport launch(const GraphDef& graph, const Stream& stream) {
    UpdateReport report = update(graph);
    launch(stream);
    return report;
  }
  [[nodiscard]] cudaGraphExec_t native_handle() const { return updater_.instance()->native_exec(); }
  void upload(const Stream& stream) {
    const detail::Entered entered{backend_};
    updater_.upload(stream);
  }

 private:
  detail::Backend& backend_;
  detail::Updater updater_;
};

}  // namespace cudag::test
