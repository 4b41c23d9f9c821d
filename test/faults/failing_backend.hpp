#pragma once

#include <cudag/error.hpp>

#include "wrapped_backend.hpp"

namespace cudag::test {

/// Fails one call to the back end on request.
class FailingBackend final : public WrappedBackend {
 public:
  using WrappedBackend::WrappedBackend;

  static constexpr std::string_view message = "failed on request";

  /// Exec nodes succeed this many more times, and then `failures` of them fail.
  long steps_left = -1;
  int failures = 0;
  bool refuse = false;  ///< A call that may be refused is, in place of an error.

  std::unique_ptr<detail::Instance> instantiate(detail::Program& program) override {
    exec_node(Refusable::no);
    return std::make_unique<Failing>(*this, real().instantiate(program));
  }

 private:
  enum class Refusable : unsigned char { no, yes };

  void exec_node(Refusable refusable) {
    if (steps_left < 0 || (steps_left > 0 && steps_left-- > 0) || failures-- <= 0) return;
    if (refuse && refusable == Refusable::yes) throw detail::Refusal{"refused on request"};
    throw Error{Errc::driver, std::string{message}};
  }

  class Failing final : public WrappedInstance {
   public:
    Failing(FailingBackend& backend, std::unique_ptr<Instance> real)
        : WrappedInstance{std::move(real)}, backend_{backend} {}

    void set(detail::ExecNodeIndex exec_node, const detail::Work& work, detail::Extent extent) override {
      next().set(exec_node, work, extent);
    }
    void enable(detail::ExecNodeIndex exec_node, const detail::Work& work) override {
      next().enable(exec_node, work);
    }
    void disable(detail::ExecNodeIndex exec_node) override { next().disable(exec_node); }
    void refresh(detail::ExecNodeIndex exec_node, const detail::Work& work) override {
      next().refresh(exec_node, work);
    }
    void broadcast(const detail::Resource& param) override { next().broadcast(param); }
    void suspend() override { next().suspend(); }

   private:
    Instance& next() {
      backend_.exec_node(Refusable::yes);
      return real();
    }

    FailingBackend& backend_;
  };
};

}  // namespace cudag::test
