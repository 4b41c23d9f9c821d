#pragma once

#include <algorithm>
#include <set>
#include <stdexcept>

#include "wrapped_backend.hpp"

namespace cudag::test {

/// Gives the host back end the contract of device patching, so that planning for it is tested without a GPU.
/// New arguments wait for the next launch, and are then read from the program. A broadcast writes nothing but
/// the `Param`'s bytes, to a list of places that is kept for as long as the plan says that it holds.
class BroadcastingBackend final : public WrappedBackend {
 public:
  using WrappedBackend::WrappedBackend;

  struct Counts {
    std::size_t sets = 0;        ///< Calls for one step.
    std::size_t broadcasts = 0;  ///< Those that were sent as such.
    std::size_t lists = 0;       ///< Lists of places that were made.
  };
  Counts counts;

  std::unique_ptr<detail::Instance> instantiate(detail::Program& program) override {
    return std::make_unique<Broadcasting>(program, counts, real().instantiate(program));
  }

 private:
  using StepIndex = detail::StepIndex;

  class Broadcasting final : public WrappedInstance {
   public:
    Broadcasting(detail::Program& program, Counts& counts, std::unique_ptr<Instance> real)
        : WrappedInstance{std::move(real)}, program_{program}, counts_{counts}, held_(program.steps.size()) {
      for (StepIndex index = 0; index < program.steps.size(); ++index) {
        const detail::Step& step = program.steps[index];
        if (step.op.kind == NodeKind::kernel && step.lowered() && !program.bodies[step.body].conditional)
          read(index);
      }
    }

    [[nodiscard]] bool broadcasts_to(StepIndex step) const noexcept override { return !held_[step].empty(); }
    void broadcast(const detail::Resource& param) override { params_.insert(&param); }

    void set(StepIndex step, const detail::Work& work, detail::Extent extent) override {
      ++counts_.sets;
      broadcasts_to(step) ? mark(step) : real().set(step, work, extent);
    }
    void enable(StepIndex step, const detail::Work& work) override {
      real().enable(step, work);
      mark(step);
    }
    void refresh(StepIndex step, const detail::Work& work) override {
      if (!broadcasts_to(step)) return real().refresh(step, work);
      if (!params_.empty()) mark(step);  // A pending broadcast may no longer reach it.
    }
    void suspend() override {
      spell_out_params();
      real().suspend();
    }

    void flush() override {
      std::erase_if(params_, [&](const detail::Resource* param) {
        detail::ParamUse* use = program_.params.find(*param);
        const bool at_once = use != nullptr && use->tidy && use->direct > 0;
        if (at_once) send(*use);
        return at_once;
      });
      spell_out_params();
      for (const StepIndex step : std::exchange(dirty_, {})) {
        read(step);
        pass_on(step);
      }
    }

   private:
    struct Place {
      StepIndex step;
      std::uint32_t position;
    };
    using Places = std::vector<Place>;

    void mark(StepIndex step) {
      if (broadcasts_to(step)) dirty_.insert(step);
    }

    void spell_out_params() {
      for (const detail::Resource* param : std::exchange(params_, {})) {
        if (const detail::ParamUse* use = program_.params.find(*param)) {
          for (const StepIndex step : use->users) mark(step);
        }
      }
    }

    void read(StepIndex step) {
      detail::Bytes scratch;
      const detail::Work work = program_.work(step, scratch);
      held_[step].assign(work.fields, work.fields + work.op->fields.size());
    }

    void pass_on(StepIndex step) {
      real().set(step, {&program_.steps[step].op, held_[step].data()}, detail::Extent::arguments);
    }

    const Places& places_of(detail::ParamUse& use) {
      if (!use.targets) {
        auto places = std::make_shared<Places>();
        for (const StepIndex step : std::span{use.users}.first(use.direct)) {
          if (!broadcasts_to(step))
            throw std::logic_error{"a broadcast was planned for a step that none reaches"};
          for (const detail::Binding& binding : program_.steps[step].op.bindings) {
            if (binding.source.get() == &use.param()) places->push_back({step, binding.position});
          }
        }
        use.targets = std::move(places);
        ++counts_.lists;
      }
      return *static_cast<const Places*>(use.targets.get());
    }

    void send(detail::ParamUse& use) {
      ++counts_.broadcasts;
      for (const auto& [step, position] : places_of(use)) {
        std::byte* place = &held_[step].at(position);
        if (use.seen->bytes.empty()) detail::store(place, use.seen->slice.data);
        std::ranges::copy(use.seen->bytes, place);
        pass_on(step);
      }
    }

    detail::Program& program_;
    Counts& counts_;
    // The fields that each step runs with. Empty for a step that no broadcast reaches.
    std::vector<std::vector<std::byte>> held_;
    std::set<StepIndex> dirty_;
    std::set<const detail::Resource*> params_;
  };
};

}  // namespace cudag::test
