#include "kernels/module.hpp"

#include <algorithm>
#include <cudag/module.hpp>
#include <map>
#include <mutex>

#include "driver/context.hpp"
#include "kernels/code_image.hpp"
#include "kernels/declared_types.hpp"
#include "kernels/function.hpp"
#include "memory/memory.hpp"
#include "support/fail.hpp"
#include "support/internals.hpp"
#include "support/wording.hpp"

namespace cudag {
namespace detail {
namespace {

[[noreturn]] void refuse_load(Device device, CUresult result, std::string_view log) {
  const bool other_target =
      result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  const bool malformed = result == CUDA_ERROR_INVALID_PTX || result == CUDA_ERROR_INVALID_IMAGE ||
                         result == CUDA_ERROR_INVALID_SOURCE;
  const Errc otherwise = malformed ? Errc::bad_argument : Errc::driver;
  throw Error{
      other_target ? Errc::unsupported : otherwise,
      text("the code cannot be loaded on device ", device.ordinal(), ", of compute capability ",
           to_string(device.compute_capability()), ": ", describe(result), log.empty() ? "" : "\n", log),
      result};
}

/// The `Module` behind each of the driver's modules that cudag has loaded.
struct LiveModules {
  static LiveModules& instance() {
    static auto& modules = *new LiveModules;
    return modules;
  }

  std::mutex mutex;
  std::map<CUmodule, ModuleState*> owners;
};

}  // namespace

/// The driver's module on one device.
class LoadedModule : boost::noncopyable {
 public:
  // The constructor delegates, so that the destructor unloads the module if entering it in the table throws.
  LoadedModule(std::span<const std::byte> image, int device, ModuleState& owner) : LoadedModule{device} {
    const DeviceScope scope{device};
    std::string log(std::size_t{16} << 10, '\0');
    std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    std::array<void*, 2> values{log.data(), pointer(log.size() - 1)};
    const CUresult result =
        cu::ModuleLoadDataEx.attempt(&handle_, image.data(), options.size(), options.data(), values.data());
    if (result != CUDA_SUCCESS) refuse_load(Device{device}, result, log.substr(0, log.find('\0')));
    const std::scoped_lock lock{LiveModules::instance().mutex};
    LiveModules::instance().owners[handle_] = &owner;
  }
  ~LoadedModule() {
    if (handle_ == nullptr) return;
    {
      const std::scoped_lock lock{LiveModules::instance().mutex};
      LiveModules::instance().owners.erase(handle_);
    }
    quietly_on(device_, [this] { cu::ModuleUnload(handle_); });
  }

  [[nodiscard]] CUmodule handle() const noexcept { return handle_; }

 private:
  explicit LoadedModule(int device) noexcept : device_{device} {}

  int device_;
  CUmodule handle_ = nullptr;
};

/// The image, and the driver's modules that were made from it.
class ModuleCode {
 public:
  ModuleCode(std::span<const std::byte> image, ModuleState& owner)
      : image_{checked_image(image)}, owner_{owner} {}

  [[nodiscard]] CUmodule on(int device) {
    const std::scoped_lock lock{mutex_};
    return loaded_.try_emplace(device, image_, device, owner_).first->second.handle();
  }

 private:
  std::vector<std::byte> image_;
  ModuleState& owner_;
  std::mutex mutex_;
  std::map<int, LoadedModule> loaded_;
};

/// A kernel of a `Module`. The module owns this object, and a `Kernel` points to it with an aliasing
/// `shared_ptr` that owns the module, so there is no ownership cycle.
class ModuleFunction final : public Function {
 public:
  ModuleFunction(ModuleCode& code, const PtxEntries& ptx, std::string symbol, int device)
      : code_{code}, symbol_{std::move(symbol)} {
    const DeviceScope scope{device};
    CUfunction function = find(device);
    cu::FuncLoad(function);
    layout_ = parameters_of(function);
    ptx.note_types(symbol_, layout_);
    parameters = layout_;
  }

  [[nodiscard]] std::string name() const override { return symbol_name(symbol_.c_str()); }

 private:
  [[nodiscard]] CUfunction find(int device) const override {
    CUfunction function = nullptr;
    cu::ModuleGetFunction(&function, code_.on(device), symbol_.c_str());
    return function;
  }

  ModuleCode& code_;
  std::string symbol_;
  std::vector<Parameter> layout_;
};

class ModuleState : public std::enable_shared_from_this<ModuleState> {
 public:
  struct Entry {
    std::string signature;
    std::string symbol;
  };

  ModuleState(std::span<const std::byte> image, std::string_view ptx) : code{image, *this}, ptx_{ptx} {
    const DeviceScope scope{home_};
    unsigned count = 0;
    cu::ModuleGetFunctionCount(&count, code.on(home_));
    std::vector<CUfunction> functions(count);
    if (count > 0) cu::ModuleEnumerateFunctions(functions.data(), count, code.on(home_));
    for (CUfunction function : functions) {
      const char* symbol = nullptr;
      cu::FuncGetName(&symbol, function);
      entries.push_back({symbol_name(symbol), symbol});
    }
    std::ranges::sort(entries, {}, &Entry::signature);
  }

  const Function& function(std::string_view name) {
    const std::string& symbol = symbol_for(name);
    const std::scoped_lock lock{mutex_};
    return functions_.try_emplace(symbol, code, ptx_, symbol, home_).first->second;
  }

  ModuleCode code;
  std::vector<Entry> entries;
  std::vector<CompiledCode::Instance> instances;

 private:
  [[nodiscard]] const std::string& symbol_for(std::string_view name) const {
    const auto instance = std::ranges::find(instances, name, &CompiledCode::Instance::name);
    const std::string_view symbol = instance == instances.end() ? name : instance->symbol;
    std::vector<const Entry*> matches;
    for (const Entry& entry : entries) {
      if (entry.symbol == symbol || entry.signature == name) return entry.symbol;
      if (plain_name(entry.signature) == name) matches.push_back(&entry);
    }
    if (matches.size() == 1) return matches[0]->symbol;
    std::string list;
    for (const Entry& entry : entries) {
      if (matches.empty() || plain_name(entry.signature) == name) list += text("\n  ", entry.signature);
    }
    if (!matches.empty()) fail(Errc::bad_argument, "\"", name, "\" is overloaded, so name one of:", list);
    fail(Errc::bad_argument, "the module has no kernel \"", name, "\". It has", list.empty() ? " none" : ":",
         list);
  }

  PtxEntries ptx_;
  int home_ = Device::current().ordinal();
  std::mutex mutex_;
  std::map<std::string, ModuleFunction> functions_;
};

ResourcePtr module_kernel(CUfunction function) {
  std::shared_ptr<ModuleState> state;
  {
    LiveModules& modules = LiveModules::instance();
    const std::scoped_lock lock{modules.mutex};
    CUmodule handle = nullptr;
    if (modules.owners.empty() || cu::FuncGetModule.attempt(&handle, function) != CUDA_SUCCESS)
      return nullptr;
    if (const auto found = modules.owners.find(handle); found != modules.owners.end())
      state = found->second->weak_from_this().lock();
  }
  if (!state) return nullptr;
  const char* symbol = nullptr;
  cu::FuncGetName(&symbol, function);
  return {state, &state->function(symbol)};
}

}  // namespace detail

Module::Module(std::span<const std::byte> image)
    : state_{std::make_shared<detail::ModuleState>(image, detail::ptx_in(image))} {}

Module::Module(const CompiledCode& code)
    : state_{std::make_shared<detail::ModuleState>(
          code.image, code.ptx.empty() ? detail::ptx_in(code.image) : code.ptx)} {
  state_->instances = code.instances;
}

Module Module::from_ptx(std::string_view ptx) { return Module{std::as_bytes(std::span{ptx})}; }

Module Module::from_file(const std::string& path) {
  return blaming([&] { return text("\"", path, "\""); }, [&] { return Module{detail::read_image(path)}; });
}

Module Module::from_source(std::string_view source, const CompileOptions& options) {
  return Module{compile(source, options)};
}

Kernel Module::kernel(std::string_view name) const {
  return Internals::make<Kernel>(detail::ResourcePtr{state_, &state_->function(name)});
}

std::vector<std::string> Module::kernel_names() const {
  std::vector<std::string> names;
  names.reserve(state_->entries.size());
  for (const auto& entry : state_->entries) names.push_back(entry.signature);
  return names;
}

detail::Slice Module::find_variable(const std::string& symbol, std::size_t element_bytes,
                                    Device device) const {
  const DeviceScope scope{device.ordinal()};
  CUdeviceptr data = 0;
  std::size_t bytes = 0;
  const CUresult result =
      cu::ModuleGetGlobal.attempt(&data, &bytes, state_->code.on(device.ordinal()), symbol.c_str());
  if (result == CUDA_ERROR_NOT_FOUND) {
    fail(Errc::bad_argument, "the module has no variable \"", symbol, "\"");
  }
  if (result != CUDA_SUCCESS) detail::fail_driver("cuModuleGetGlobal", result);
  if (bytes % element_bytes != 0) {
    fail(Errc::bad_argument, "\"", symbol, "\" is ", bytes, " bytes, which is no whole number of ",
         element_bytes, "-byte elements");
  }
  return detail::borrowed_slice(device, detail::Memory::Type::device, detail::pointer(data), bytes, state_);
}

CUmod_st* Module::native_handle() const { return state_->code.on(Device::current().ordinal()); }

}  // namespace cudag
