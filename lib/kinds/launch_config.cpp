// A configuration that follows `Param`s.

#include "kinds/launch_config.hpp"

#include <cudag/grid_for.hpp>

#include "graph/numbers.hpp"
#include "graph/symbols.hpp"

namespace cudag::detail {
namespace {

/// Turns the `LaunchConfig` of a `Param` or a pack into `LaunchFields`.
class PackConfig final : public PackRoutine {
 public:
  PackConfig() noexcept { result_bytes = sizeof(LaunchFields); }

  void evaluate(const Work& arguments, std::byte* result) const override {
    auto config = load<LaunchConfig>(arguments.fields);
    if (config.grid.x == 0 || config.grid.y == 0 || config.grid.z == 0) config.grid = {0, 0, 0};
    store(result, packed(config));
  }
};

/// Binds a configuration from `grid_for` directly to its thread count, so that updates need not evaluate the
/// pack. Returns false for any other configuration.
bool bind_threads(Op& kernel, const Binding& config) {
  if (config.source->sort() != Resource::Sort::pack) return false;
  const Op& call = as<PackSource>(config.source).call;
  const auto& routine = as<PackRoutine>(call.subject);
  if (routine.purpose != PackRoutine::Purpose::grid) return false;
  const NumberType type = number_type(routine.parameters[0]);
  if (type == NumberType::other) return false;
  store(kernel.fields.data(),
        packed({.block = load<Dim>(&call.fields[routine.parameters[1].offset]),
                .shared_bytes = load<std::size_t>(&call.fields[routine.parameters[2].offset])}));
  kernel.bindings.push_back({.source = call.bindings[0].source,
                             .offset = reading(Reading::threads, type),
                             .form = Binding::Form::value});
  return true;
}

}  // namespace

Work with_present_config(const Op& kernel, Bytes& scratch) {
  scratch.resize(kernel.fields.size());
  std::ranges::copy(kernel.fields, scratch.begin());
  const std::uint32_t hidden = as<Routine>(kernel.subject).hidden;
  for (const Binding& binding : kernel.bindings) {
    if (is_config(binding) || (binding.symbolic() && binding.argument + 1U < hidden))
      resolve(binding, WithoutExec{}, &scratch[binding.position]);
  }
  return {&kernel, scratch.data()};
}

void bind_config(Op& kernel, Op&& config) {
  static const auto& routine = *new PackConfig;
  erase_bindings(kernel, is_config);
  if (bind_threads(kernel, config.bindings[0])) return;
  config.subject = immortal(routine);
  store(kernel.fields.data(), LaunchFields{});
  bind_value(kernel, {0, Binding::no_argument, Access::none}, make_pack_source(std::move(config)));
}

}  // namespace cudag::detail
