#include "auto/tally.hpp"

#include <numeric>

#include "support/fail.hpp"

namespace cudag::detail {

cudag_auto_counts Tally::counts() const noexcept {
  return {held.in_chains, std::accumulate(passed.begin(), passed.end(), held.one_by_one), held.chains, off};
}

std::string Tally::log() const {
  constexpr std::array<const char*, std::tuple_size_v<decltype(passed)>> reasons{
      "came while batching was off",
      "came before the device's context was set up, or with no device or in a context that is not primary",
      "came while the program ran faster without batches, or was being timed without them",
      "came right after another call of CUDA's, or after work in another stream or thread",
      "were in a stream that was being captured, had attributes or belonged to another context",
      "had launch attributes",
      "were the first of their kernel and block size, or had clusters, or were invalid",
      "were fills or copies that are large, have to wait, or use unusual memory",
      "came while the driver's queue was deep, or the batches of another stream had not been waited for",
      "came while the thread that starts held launches was asleep or had no processor"};
  const cudag_auto_counts all = counts();
  // A program that starts with batching off makes no call that could be counted.
  std::string lines;
  if (off == nullptr || all.batched + all.not_batched > 0) {
    lines = text("cudag-auto: ", all.batched, " launches, fills and copies were batched into ", all.graphs,
                 " graph launches, and ", all.not_batched, " were not batched\n");
  }
  if (off != nullptr) lines += text("cudag-auto: batching is off, because ", off, "\n");
  if (held.one_by_one > 0)
    lines +=
        text("cudag-auto:   ", held.one_by_one, " were alone in their batch, or were faster one by one\n");
  for (std::size_t i = 0; i < passed.size(); ++i) {
    if (passed[i] > 0) lines += text("cudag-auto:   ", passed[i], " ", reasons[i], "\n");
  }
  return lines;
}

}  // namespace cudag::detail
