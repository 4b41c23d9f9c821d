// Built twice, into two plugins that are laid out alike and append different digits.

#include "plugin.hpp"

#include <thread>

using namespace cudag;

namespace {

unsigned* target = nullptr;

void append() { *target = *target * 10 + PLUGIN_VERSION; }

}  // namespace

void work(const Stream& stream, const Buffer<unsigned>& digits, const std::shared_ptr<int>& token) {
  target = digits.data();
  const GraphDef g;
  const HostNode slow = g.host([token] { std::this_thread::sleep_for(std::chrono::milliseconds{*token}); });
  slow >> g.for_each(1, [](std::size_t) { append(); }) >> g.host(&append);
  GraphExec exec = g.instantiate(Host{});
  exec.launch(stream);
  if (*token == 0) stream.sync();
  slow.set_callable([] {});
  exec.update(g);
}
