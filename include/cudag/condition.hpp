#pragma once

#include <cuda_runtime_api.h>

#include <cudag/detail/bind.hpp>

namespace cudag {

namespace detail {
struct Internals;
}

/// What a kernel gets for a `Condition` argument.
class ConditionHandle {
 public:
  /// Decides the node that the condition controls: zero is false, and a switch takes arm `value`.
  __host__ __device__ void set(unsigned value) const {
#ifdef __CUDA_ARCH__
    cudaGraphSetConditional(handle_, value);
#else
    *reinterpret_cast<unsigned*>(handle_) = value;  // NOLINT(performance-no-int-to-ptr)
#endif
  }

  __host__ __device__ operator cudaGraphConditionalHandle() const { return handle_; }

 private:
  cudaGraphConditionalHandle handle_ = 0;  // On the host, the address of the value.
};

/// The value that steers one if, while or switch node. `GraphDef::condition` makes one.
class CUDAG_API Condition {
 public:
  Condition(const Condition&) = default;
  Condition& operator=(const Condition&) = default;

  /// The value that it takes each time the graph or body that made it starts.
  [[nodiscard]] unsigned default_value() const noexcept;

  friend bool operator==(const Condition&, const Condition&) = default;

 private:
  friend struct detail::Internals;
  friend struct detail::Binder<Condition>;
  explicit Condition(detail::ResourcePtr symbol) noexcept : symbol_{std::move(symbol)} {}

  detail::ResourcePtr symbol_;
};

namespace detail {

template <>
inline constexpr bool same_bytes<ConditionHandle, cudaGraphConditionalHandle> = true;

template <>
struct Binder<Condition> {
  using Resolved = ConditionHandle;
  static void bind(Op& op, Site site, const Condition& condition) { bind_value(op, site, condition.symbol_); }
};

}  // namespace detail
}  // namespace cudag
