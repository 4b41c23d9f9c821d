// A tool that NVTX loads as it would a profiler. It writes down the ranges that it is told of.

#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <string>

namespace {

std::string ranges;
std::string domain_name;

nvtxDomainHandle_t create_domain(const char* name) {
  domain_name = name;
  return reinterpret_cast<nvtxDomainHandle_t>(&domain_name);
}

int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t* attributes) {
  ranges += *reinterpret_cast<const std::string*>(domain) + ':' + attributes->message.ascii + '(';
  return 0;
}

int pop(nvtxDomainHandle_t /*domain*/) {
  ranges += ')';
  return 0;
}

}  // namespace

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t export_table) {
  const auto* callbacks = static_cast<const NvtxExportTableCallbacks*>(export_table(NVTX_ETID_CALLBACKS));
  NvtxFunctionTable table = nullptr;
  unsigned size = 0;
  if (callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size) == 0) return 0;
  *table[NVTX_CBID_CORE2_DomainCreateA] = reinterpret_cast<NvtxFunctionPointer>(&create_domain);
  *table[NVTX_CBID_CORE2_DomainRangePushEx] = reinterpret_cast<NvtxFunctionPointer>(&push);
  *table[NVTX_CBID_CORE2_DomainRangePop] = reinterpret_cast<NvtxFunctionPointer>(&pop);
  return 1;
}

/// Gives the ranges since the last call, each as `domain:name(...)` around those inside it.
extern "C" void take_ranges(std::string& taken) {
  taken.swap(ranges);
  ranges.clear();
}
