#include "kinds/feeds.hpp"

#include "graph/numbers.hpp"
#include "graph/resolve.hpp"
#include "kernels/builtin_arguments.hpp"
#include "support/fail.hpp"

namespace cudag::detail {

void place_feeds(Op& kernel) {
  const auto feeds = std::ranges::count(kernel.bindings, Binding::Form::fed, &Binding::form);
  if (std::cmp_greater(feeds, most_feeds)) {
    fail(Errc::unsupported, "a kernel can take ", most_feeds,
         " arguments through value_at, and this one takes ", feeds, ": read a struct instead");
  }
  std::size_t at = feeds_start(kernel);
  kernel.fields.resize(at + static_cast<std::size_t>(feeds) * sizeof(FeedRecord));
  for (Binding& binding : kernel.bindings) {
    if (binding.form != Binding::Form::fed) continue;
    const NumberType type = number_type(as<Routine>(kernel.subject).parameters[binding.argument]);
    store(&kernel.fields[at], FeedRecord{0, binding.argument, static_cast<std::uint32_t>(type)});
    binding.position = static_cast<std::uint32_t>(at);
    at += sizeof(FeedRecord);
  }
}

void call_host_form(const Work& kernel) {
  const auto& routine = as<KernelRoutine>(kernel.op->subject);
  if (!has_feeds(*kernel.op)) return routine.host(kernel);
  Bytes fields;
  fields.resize(kernel.op->fields.size());
  std::copy_n(kernel.fields, fields.size(), fields.data());
  for_each_feed(kernel, [&](const FeedRecord& feed) {
    const Parameter& parameter = routine.parameters[feed.argument];
    std::uint64_t number = 0;
    std::memcpy(&fields[routine.start + parameter.offset],
                fed_value(feed.locator, static_cast<NumberType>(feed.type), number), parameter.size);
  });
  routine.host({kernel.op, fields.data()});
}

}  // namespace cudag::detail
