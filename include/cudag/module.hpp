#pragma once

#include <cudag/buffer.hpp>
#include <cudag/compile.hpp>
#include <cudag/kernel.hpp>

struct CUmod_st;

namespace cudag {

namespace detail {
class ModuleState;
}

/// A shared handle to code that is loaded at run time: on the current device at once, and on others when
/// first used there. It is unloaded when no handle, kernel, attributes object, node or launch needs it.
/// A captured node of one of its kernels counts too.
///
/// Making one throws `Errc::bad_argument` for code that is cut short, is no GPU code or does not
/// assemble, with the assembler's log, and `Errc::unsupported` for code for other architectures only.
class CUDAG_API Module {
 public:
  /// From a cubin, a fatbin or PTX, which is copied.
  explicit Module(std::span<const std::byte> image);
  explicit Module(const CompiledCode& code);

  [[nodiscard]] static Module from_ptx(std::string_view ptx);
  [[nodiscard]] static Module from_file(const std::string& path);
  [[nodiscard]] static Module from_source(std::string_view source, const CompileOptions& options = {});

  // Moving copies, so that no handle is ever left empty.
  Module(const Module&) = default;
  Module& operator=(const Module&) = default;

  /// The kernel with this symbol, signature or plain name, such as "blur::rows" or "scale<float>".
  /// Throws `Errc::bad_argument`, listing the candidates, if there is none or more than one.
  [[nodiscard]] Kernel kernel(std::string_view name) const;

  /// The demangled names of all kernels, sorted.
  [[nodiscard]] std::vector<std::string> kernel_names() const;

  /// The `__device__` or `__constant__` variable with this symbol, as a buffer that keeps the module
  /// loaded. Throws `Errc::bad_argument` if there is none, or if it is no whole number of elements.
  template <class Value>
  [[nodiscard]] Buffer<Value> variable(const std::string& symbol, Device device = Device::current()) const {
    return Buffer<Value>{find_variable(symbol, sizeof(Value), device)};
  }

  /// The driver's `CUmodule` on the current device.
  [[nodiscard]] CUmod_st* native_handle() const;

  friend bool operator==(const Module&, const Module&) = default;

 private:
  [[nodiscard]] detail::Slice find_variable(const std::string& symbol, std::size_t element_bytes,
                                            Device device) const;

  std::shared_ptr<detail::ModuleState> state_;
};

}  // namespace cudag
