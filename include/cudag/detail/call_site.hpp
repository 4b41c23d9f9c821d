#pragma once

#include <atomic>

namespace cudag::detail {

/// What cudag-auto must do about a function of the runtime, the driver or a toolkit library.
enum class CallKind : unsigned char {
  unknown,  ///< The name has not been looked at yet.
  harmless,
  registers_code,  ///< A harmless call whose argument has the kernels of one file.
  ordinary,        ///< The call may queue work or look at it, as may all the kinds below.
  launches,
  starts_context,
  adds_other_streams,  ///< Afterwards, work may run that the legacy default stream does not order.
  changes_kernels,
  unloads_code,
  ends_context,
  looks_up_function,  ///< The first arguments are a function's name and a place for its address.
  gives_hidden_access,
  finds_symbol,  ///< `dlsym`.
  loads_object,  ///< `dlopen`.
};

/// One such function. The thunks, which are written in assembly, know this layout.
struct CallSite {
  void* target;
  const char* name;
  std::atomic<CallKind> kind{CallKind::unknown};
};

}  // namespace cudag::detail
