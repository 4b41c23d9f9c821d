#pragma once

#include <concepts>
#include <memory>
#include <typeinfo>

namespace cudag::detail {

template <class Key>
concept HashableKey =
    std::copy_constructible<Key> && std::equality_comparable<Key> && requires(const Key& key) {
      { std::hash<Key>{}(key) } -> std::convertible_to<std::size_t>;
    };

/// Refers to the key of a `Recorder::replay`, of any type.
struct ReplayKey {
  template <HashableKey Key>
  static ReplayKey of(const Key& key) {
    return {std::addressof(key), std::hash<Key>{}(key), &typeid(Key),
            [](const void* a, const void* b) -> bool {
              return *static_cast<const Key*>(a) == *static_cast<const Key*>(b);
            },
            [](const void* given) -> std::shared_ptr<const void> {
              return std::make_shared<const Key>(*static_cast<const Key*>(given));
            }};
  }

  const void* value;
  std::size_t hash;
  const std::type_info* type;
  bool (*equal)(const void*, const void*);
  std::shared_ptr<const void> (*copy)(const void*);
};

}  // namespace cudag::detail
