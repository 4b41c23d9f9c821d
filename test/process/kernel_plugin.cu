#include "plugin.hpp"

using namespace cudag;

namespace {

__global__ void append(unsigned* digits, unsigned digit) { *digits = *digits * 10 + digit; }

}  // namespace

void work(const Stream& stream, const Buffer<unsigned>& digits, const std::shared_ptr<int>& token) {
  const GraphDef g;
  g.launch({}, append, digits, 3U).keep_alive(token);
  g.instantiate(stream.location()).launch(stream);
  stream.sync();
}
