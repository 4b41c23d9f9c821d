#include <cudag/detail/callable.hpp>

#include "support/intern_table.hpp"

namespace cudag::detail {
namespace {

struct HeldFunction {
  HeldFunction(AnyFunction function, HolderMaker make) : holder{make(function)} {}
  ResourcePtr holder;
};

auto& held_functions() {
  static auto& table = *new InternTable<HeldFunction, 2>;
  return table;
}

}  // namespace

const Resource& shared_holder(AnyFunction function, HolderMaker make) {
  const std::array key{reinterpret_cast<std::uintptr_t>(function), reinterpret_cast<std::uintptr_t>(make)};
  return *held_functions().find_or_add(key, function, make).holder;
}

void forget_holders(SharedObject object) noexcept {
  held_functions().forget(object, [](const HeldFunction&) {});
}

}  // namespace cudag::detail
