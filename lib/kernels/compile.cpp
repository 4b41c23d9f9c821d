#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <boost/core/noncopyable.hpp>
#include <cudag/compile.hpp>
#include <cudag/device.hpp>

#include "kernels/architecture.hpp"
#include "kernels/code_image.hpp"
#include "support/fail.hpp"
#include "support/toolkit_library.hpp"

namespace cudag {
namespace {

/// Loads NVRTC at run time. The library is large and not every machine has it, so a build needs neither the
/// library nor its header.
class Nvrtc {
 public:
  enum class Result : int { success };
  struct Opaque;
  using Handle = Opaque*;
  using GetSize = Result (*)(Handle, std::size_t*);
  using Get = Result (*)(Handle, char*);

  /// A load that fails is tried again by the next call.
  static const Nvrtc& instance() {
    static const Nvrtc nvrtc;
    return nvrtc;
  }

  void check(Result result) const {
    if (result != Nvrtc::Result::success) fail(Errc::driver, "NVRTC failed with ", describe(result));
  }

 private:
  // NVRTC loads libnvrtc-builtins by file name alone. Loading that library first lets NVRTC find it anywhere.
  Nvrtc() {
    Result (*version)(int*, int*) = find("nvrtcVersion");
    int major = 0;
    int minor = 0;
    check(version(&major, &minor));
    detail::load_toolkit_library(text("libnvrtc-builtins.so.", major, ".", minor));

    int count = 0;
    check(architecture_count(&count));
    architectures.resize(static_cast<std::size_t>(count));
    check(list_architectures(architectures.data()));
    include_folder = find_headers(reinterpret_cast<const void*>(version));
  }

  /// Finds the CUDA headers. Those beside NVRTC come first, since another toolkit's may be too new for it.
  static std::string find_headers(const void* inside_nvrtc) {
    std::vector<std::string> roots = detail::toolkit_roots();
    Dl_info loaded{};
    dladdr(inside_nvrtc, &loaded);
    const std::string_view path = loaded.dli_fname;
    const std::string_view folder = path.substr(0, path.rfind('/'));
    // The second root is for a library in a folder such as /usr/lib/x86_64-linux-gnu.
    roots.insert(roots.begin(), {text(folder, "/.."), text(folder, "/../..")});
    for (const std::string& root : roots) {
      if (access(text(root, "/include/cuda_fp16.h").c_str(), R_OK) == 0) return root + "/include";
    }
    return {};
  }

  [[nodiscard]] detail::LoadedLibrary::Symbol find(const char* name) const {
    if (library_.handle == nullptr) {
      fail(Errc::unsupported, "compiling at run time needs ", file_, ", which cannot be loaded (",
           library_.problem, "): install it, or set CUDA_PATH to its toolkit");
    }
    const auto symbol = library_.find(name);
    if (symbol.address == nullptr) fail(Errc::unsupported, "this NVRTC lacks ", name);
    return symbol;
  }

  std::string file_ = text("libnvrtc.so.", CUDA_VERSION / 1000);
  detail::LoadedLibrary library_ = detail::load_toolkit_library(file_);

 public:
  const char* (*describe)(Result) = find("nvrtcGetErrorString");
  Result (*create)(Handle*, const char*, const char*, int, const char* const*,
                   const char* const*) = find("nvrtcCreateProgram");
  Result (*destroy)(Handle*) = find("nvrtcDestroyProgram");
  Result (*add_instance)(Handle, const char*) = find("nvrtcAddNameExpression");
  Result (*compile)(Handle, int, const char* const*) = find("nvrtcCompileProgram");
  Result (*symbol_of)(Handle, const char*, const char**) = find("nvrtcGetLoweredName");
  GetSize log_size = find("nvrtcGetProgramLogSize");
  Get log = find("nvrtcGetProgramLog");
  GetSize cubin_size = find("nvrtcGetCUBINSize");
  Get cubin = find("nvrtcGetCUBIN");
  GetSize ptx_size = find("nvrtcGetPTXSize");
  Get ptx = find("nvrtcGetPTX");
  Result (*architecture_count)(int*) = find("nvrtcGetNumSupportedArchs");
  Result (*list_architectures)(int*) = find("nvrtcGetSupportedArchs");

  std::vector<int> architectures;
  std::string include_folder;  ///< The toolkit's include folder, or empty if none was found.
};

/// Returns `string` as a C string. Throws if it contains a null, at which NVRTC would silently stop reading.
const char* whole(const std::string& string, std::string_view what) {
  if (string.find('\0') != std::string::npos) fail(Errc::bad_argument, what, " has a null character in it");
  return string.c_str();
}

const char* whole_source(const std::string& source, std::string_view what) {
  return whole(source, what) + (source.size() - detail::without_byte_order_mark(source).size());
}

class Compilation : boost::noncopyable {
 public:
  Compilation(const std::string& source, const CompileOptions& options) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const CompileOptions::Header& header : options.headers) {
      names.push_back(whole(header.name, "a header's name"));
      texts.push_back(whole_source(header.text, header.name));
    }
    nvrtc_.check(nvrtc_.create(&handle_, whole_source(source, options.name), options.name.c_str(),
                               static_cast<int>(names.size()), texts.data(), names.data()));
  }
  ~Compilation() { nvrtc_.destroy(&handle_); }

  operator Nvrtc::Handle() const noexcept { return handle_; }

  [[nodiscard]] std::string output(Nvrtc::GetSize get_size, Nvrtc::Get get) const {
    std::size_t size = 0;
    nvrtc_.check(get_size(handle_, &size));
    std::string bytes(size, '\0');
    if (size > 0) nvrtc_.check(get(handle_, bytes.data()));
    return bytes;
  }

  /// As `output`, without the terminating null.
  [[nodiscard]] std::string text_output(Nvrtc::GetSize get_size, Nvrtc::Get get) const {
    std::string bytes = output(get_size, get);
    if (bytes.ends_with('\0')) bytes.pop_back();
    return bytes;
  }

 private:
  const Nvrtc& nvrtc_ = Nvrtc::instance();
  Nvrtc::Handle handle_ = nullptr;
};

std::vector<std::string> flags_of(const CompileOptions& options) {
  std::vector<std::string> flags = options.flags;
  const auto given = [&](std::string_view short_form, std::string_view long_form) {
    return std::ranges::any_of(options.flags, [&](const std::string& flag) {
      return flag.starts_with(short_form) || flag.starts_with(long_form);
    });
  };
  if (!given("-std", "--std")) flags.emplace_back("-std=c++20");
  if (!options.architecture.empty()) {
    flags.push_back("-arch=" + options.architecture);
  } else if (!given("-arch", "--gpu-architecture")) {
    const ComputeCapability capability =
        blaming([] { return "CompileOptions::architecture is empty, so the current device decides"; },
                [] { return Device::current().compute_capability(); });
    flags.push_back("-arch=" + detail::architecture_for(capability.major * 10 + capability.minor,
                                                        Nvrtc::instance().architectures));
  }
  // The toolkit's folders come after the caller's. From CUDA 13 on, libcu++ and CUB are in include/cccl.
  if (const std::string& folder = Nvrtc::instance().include_folder; !folder.empty()) {
    flags.push_back("-I" + folder);
    flags.push_back("-I" + folder + "/cccl");
  }
  return flags;
}

}  // namespace

CompiledCode compile(std::string_view source, const CompileOptions& options) {
  const std::vector<std::string> flags = flags_of(options);
  std::vector<const char*> arguments;
  arguments.reserve(flags.size());
  for (const std::string& flag : flags) arguments.push_back(whole(flag, "a flag"));

  const Nvrtc& nvrtc = Nvrtc::instance();
  const Compilation program{std::string{source}, options};
  for (const std::string& name : options.instances) {
    nvrtc.check(nvrtc.add_instance(program, whole(name, "an instance's name")));
  }
  const Nvrtc::Result result = nvrtc.compile(program, static_cast<int>(arguments.size()), arguments.data());
  CompiledCode code;
  code.log = program.text_output(nvrtc.log_size, nvrtc.log);
  if (result != Nvrtc::Result::success) {
    fail(Errc::bad_argument, "\"", options.name, "\" does not compile (", nvrtc.describe(result), "):\n",
         code.log);
  }

  std::string image = program.output(nvrtc.cubin_size, nvrtc.cubin);
  (image.empty() ? image : code.ptx) = program.text_output(nvrtc.ptx_size, nvrtc.ptx);
  if (image.empty())
    fail(Errc::bad_argument, "the flags for \"", options.name, "\" give neither a cubin nor PTX");
  const auto* first = reinterpret_cast<const std::byte*>(image.data());
  code.image.assign(first, first + image.size());
  for (const std::string& name : options.instances) {
    const char* symbol = nullptr;
    nvrtc.check(nvrtc.symbol_of(program, name.c_str(), &symbol));
    code.instances.push_back({name, symbol});
  }
  return code;
}

}  // namespace cudag
