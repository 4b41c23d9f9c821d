#include "process/plugin.hpp"

#include <dlfcn.h>

#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;

namespace {

/// Loads a plugin, calls it and unloads it, and checks that nothing of it is left.
void call_plugin(const std::string& name, const Stream& stream, const Buffer<unsigned>& digits,
                 int busy_ms = 0) {
  const std::string path = PLUGIN_FOLDER "/lib" + name + ".so";
  void* plugin = dlopen(path.c_str(), RTLD_NOW);
  REQUIRE(plugin != nullptr);
  const auto token = std::make_shared<int>(busy_ms);
  reinterpret_cast<decltype(&work)>(dlsym(plugin, "work"))(stream, digits, token);
  REQUIRE(dlclose(plugin) == 0);
  CHECK(token.use_count() == 1);
  CHECK(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD) == nullptr);
}

}  // namespace

TEST_CASE("a plugin can be unloaded once its handles are gone, and another loaded in its place") {
  const Stream stream{Host{}};
  const Buffer<unsigned> digits{Host{}, {0U}};
  for (const char* name : {"plugin_1", "plugin_2", "plugin_1"}) call_plugin(name, stream, digits);
  CHECK(first_of(digits) == 112211);
}

#ifdef PLUGINS_SHARE_CUDAG
TEST_CASE("unloading a plugin waits for the launches that it left queued") {
  const Stream stream{Host{}};
  const Buffer<unsigned> digits{Host{}, {0U}};
  call_plugin("plugin_2", stream, digits, 30);
  CHECK(first_of(digits) == 22);
}
#endif

TEST_CASE("the kernel of a plugin runs each time that the plugin is loaded", "[gpu]") {
  const Stream stream{place()};
  const auto digits = filled(1, 0U);
  for (int load = 0; load < 3; ++load) call_plugin("kernel_plugin", stream, digits);
  CHECK(first_of(digits) == 333);
}
