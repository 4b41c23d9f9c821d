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
    std::size_t sets = 0;        ///< Calls for one exec node.
    std::size_t broadcasts = 0;  ///< Those that were sent as such.
    std::size_t lists = 0;       ///< Lists of places that were made.
  };
  Counts counts;

  std::unique_ptr<detail::Instance> instantiate(detail::Program& program) override {
    return std::make_unique<Broadcasting>(program, counts, real().instantiate(program));
  }

 private:
  using ExecNodeIndex = detail::ExecNodeIndex;

  class Broadcasting final : public WrappedInstance {
   public:
    Broadcasting(detail::Program& program, Counts& counts, std::unique_ptr<Instance> real)
        : WrappedInstance{std::move(real)}, program_{program}, counts_{counts}, held_(program.nodes.size()) {
      for (ExecNodeIndex index = 0; index < program.nodes.size(); ++index) {
        const detail::ExecNode& exec_node = program.nodes[index];
        if (exec_node.op.kind == NodeKind::kernel && exec_node.lowered() &&
            !program.bodies[exec_node.body].conditional)
          read(index);
      }
    }

    [[nodiscard]] bool broadcasts_to(ExecNodeIndex exec_node) const noexcept override {
      return !held_[exec_node].empty();
    }
    void broadcast(const detail::Resource& param) override { params_.insert(&param); }

    void set(ExecNodeIndex exec_node, const detail::Work& work, detail::Extent extent) override {
      ++counts_.sets;
      broadcasts_to(exec_node) ? mark(exec_node) : real().set(exec_node, work, extent);
    }
    void enable(ExecNodeIndex exec_node, const detail::Work& work) override {
      real().enable(exec_node, work);
      mark(exec_node);
    }
    void refresh(ExecNodeIndex exec_node, const detail::Work& work) override {
      if (!broadcasts_to(exec_node)) return real().refresh(exec_node, work);
      if (!params_.empty()) mark(exec_node);  // A pending broadcast may no longer reach it.
    }
    void suspend() override {
      spell_out_params();
      real().suspend();
    }

    void flush() override {
      std::erase_if(params_, [&](const detail::Resource* param) {
        detail::ParamUse* use = program_.params.find(*param);
        const bool at_once = use != nullptr && use->tidy && use->broadcast_users > 0;
        if (at_once) send(*use);
        return at_once;
      });
      spell_out_params();
      for (const ExecNodeIndex exec_node : std::exchange(dirty_, {})) {
        read(exec_node);
        pass_on(exec_node);
      }
    }

   private:
    struct Place {
      ExecNodeIndex exec_node;
      std::uint32_t position;
    };
    using Places = std::vector<Place>;

    void mark(ExecNodeIndex exec_node) {
      if (broadcasts_to(exec_node)) dirty_.insert(exec_node);
    }

    void spell_out_params() {
      for (const detail::Resource* param : std::exchange(params_, {})) {
        if (const detail::ParamUse* use = program_.params.find(*param)) {
          for (const ExecNodeIndex exec_node : use->users) mark(exec_node);
        }
      }
    }

    void read(ExecNodeIndex exec_node) {
      detail::Bytes scratch;
      const detail::Work work = program_.work(exec_node, scratch);
      held_[exec_node].assign(work.fields, work.fields + work.op->fields.size());
    }

    void pass_on(ExecNodeIndex exec_node) {
      real().set(exec_node, {&program_.nodes[exec_node].op, held_[exec_node].data()},
                 detail::Extent::arguments);
    }

    const Places& places_of(detail::ParamUse& use) {
      if (!use.targets) {
        auto places = std::make_shared<Places>();
        for (const ExecNodeIndex exec_node : std::span{use.users}.first(use.broadcast_users)) {
          if (!broadcasts_to(exec_node))
            throw std::logic_error{"a broadcast was planned for a step that none reaches"};
          for (const detail::Binding& binding : program_.nodes[exec_node].op.bindings) {
            if (binding.source.get() == &use.param()) places->push_back({exec_node, binding.position});
          }
        }
        use.targets = std::move(places);
        ++counts_.lists;
      }
      return *static_cast<const Places*>(use.targets.get());
    }

    void send(detail::ParamUse& use) {
      ++counts_.broadcasts;
      for (const auto& [exec_node, position] : places_of(use)) {
        std::byte* place = &held_[exec_node].at(position);
        if (use.seen->bytes.empty()) detail::store(place, use.seen->slice.data);
        std::ranges::copy(use.seen->bytes, place);
        pass_on(exec_node);
      }
    }

    detail::Program& program_;
    Counts& counts_;
    // The fields that each exec node runs with. Empty for an exec node that no broadcast reaches.
    std::vector<std::vector<std::byte>> held_;
    std::set<ExecNodeIndex> dirty_;
    std::set<const detail::Resource*> params_;
  };
};

}  // namespace cudag::test
