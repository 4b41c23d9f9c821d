#pragma once

#include <driver_types.h>

#include <cudag/detail/extents.hpp>
#include <cudag/detail/node_fields.hpp>
#include <cudag/exactly.hpp>
#include <cudag/grid_for.hpp>
#include <cudag/kernel.hpp>
#include <cudag/launch_config.hpp>
#include <vector>

namespace cudag {

namespace detail {
/// Checks loose arguments against `kernel`, and lays them out as it wants. `who` may be no node.
CUDAG_API void write_kernel(Op& op, const Node& who, const Kernel& kernel, const Op& arguments,
                            std::span<const Parameter> types);

inline Op kernel_op(const Node& who, const Kernel& kernel, const Op& arguments,
                    std::span<const Parameter> types) {
  Op op;
  write_kernel(op, who, kernel, arguments, types);
  return op;
}

template <class... Arg>
Op checked_kernel_op(const Node& who, const Kernel& kernel, Arg&&... args) {
  check_kernel_parameters<Resolved<Arg>...>();
  return kernel_op(who, kernel, loose_arguments(std::forward<Arg>(args)...),
                   Signature<Resolved<Arg>...>::parameters);
}
}  // namespace detail

/// A kernel launch. `arg`, `set_arg` and `arg_count` count a `for_each` node's `args...` from 0.
class CUDAG_API KernelNode : public detail::CallNode<KernelNode, NodeKind::kernel> {
 public:
  using CallNode::CallNode;

  /// A `for_each` node's grid follows its count until `set_config` gives it another grid or block.
  /// It visits every index with any one-dimensional grid.
  [[nodiscard]] LaunchConfig config() const;
  void set_config(const LaunchConfig& config) const;

  /// Makes the configuration follow a `Pack<LaunchConfig>`, until the next `set_config`.
  template <detail::VariableConfig Config>
  void set_config(const Config& config) const {
    follow_config(detail::loose_arguments(config));
  }

  /// The launch attributes that differ from the default, also those that `config()` holds.
  [[nodiscard]] std::vector<cudaLaunchAttribute> attributes() const;

  /// Sets one, or clears it if its value is the default. An exec follows by rebuilding. The memory of an
  /// access policy window stays the caller's to keep. Throws `Errc::bad_argument` for a bad value, or an
  /// attribute that a node cannot hold; the node is then unchanged.
  void set_attribute(const cudaLaunchAttribute& attribute) const;

  [[nodiscard]] Kernel kernel() const;

  /// An argument of a captured or loaded kernel, whose size only the driver knows, as its bytes.
  /// Memory that captured code allocated appears at its captured address. It, and any buffer or `Param`
  /// inside the argument, stays bound where its bytes are set again as they were.
  /// Both throw `Errc::bad_argument` where the parameter's type is known: use `arg` and `set_arg`.
  [[nodiscard]] std::vector<std::byte> arg_bytes(std::size_t i) const;
  void set_arg_bytes(std::size_t i, std::span<const std::byte> bytes) const;

  /// Replaces the kernel and its arguments, and keeps the configuration.
  template <class... Formal, class... Arg>
    requires detail::accepts<detail::Signature<Formal...>, Arg...>
  void set_kernel(void (*function)(Formal...), Arg&&... args) const {
    replace_call(detail::kernel_op(function, std::forward<Arg>(args)...));
  }
  template <class... Arg>
  void set_kernel(const Kernel& function, Arg&&... args) const {
    replace_call(detail::checked_kernel_op(*this, function, std::forward<Arg>(args)...));
  }

  /// The count and the functor of a `for_each` node. Other nodes throw `Errc::bad_argument`, as
  /// do a functor of another type, extents of another rank, and reading a count that `value_at` gives.
  /// The count of `{nx, ny}` is their product.
  [[nodiscard]] std::size_t count() const {
    return detail::get_any_argument<std::size_t>(*this, {0, detail::count_argument});
  }
  template <detail::CountLike Number>
  void set_count(const Number& n) const {
    const detail::Op op = detail::count_op(n);
    detail::set_argument(*this, {0, detail::count_argument},
                         {detail::Signature<std::size_t>::parameters.data(),
                          op.fields.data(),
                          {op.bindings.data(), op.bindings.size()}});
  }
  void set_count(const detail::Extents<2>& extents) const { set_extents(extents.op); }
  void set_count(const detail::Extents<3>& extents) const { set_extents(extents.op); }
  template <class Fn>
  [[nodiscard]] Fn functor() const {
    return detail::get_any_argument<Fn>(*this, {0, detail::functor_argument});
  }
  template <class Fn>
  void set_functor(const Fn& f) const {
    detail::set_any_argument(*this, {0, detail::functor_argument}, f);
  }

 private:
  void replace_call(detail::Op&& call) const;
  void follow_config(detail::Op&& config) const;
  void set_extents(const detail::Op& extents) const;
};

}  // namespace cudag
