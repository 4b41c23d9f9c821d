#pragma once

#include <cudag/accessed_by.hpp>
#include <cudag/buffer.hpp>
#include <optional>

namespace cudag {

/// What became of advice, a prefetch or a discard. Results are the same either way.
enum class Hint : unsigned char { applied, skipped };

/// Whether work at `location` heeds hints, which takes a device with concurrent managed access.
/// An exec anywhere else skips its prefetch nodes.
[[nodiscard]] CUDAG_API bool takes_hints(Location location);

template <class Value>
class ManagedBuffer;

namespace detail {

CUDAG_API Slice allocate_managed(std::optional<Device> device, std::size_t bytes);
CUDAG_API Slice wrap_managed(std::byte* data, std::size_t bytes, std::shared_ptr<const void> owner);
CUDAG_API bool read_mostly(const Slice& pages);
CUDAG_API Hint set_read_mostly(const Slice& pages, bool value);
CUDAG_API std::optional<Location> preferred_location(const Slice& pages);
CUDAG_API Hint set_preferred_location(const Slice& pages, std::optional<Location> location);
CUDAG_API std::optional<Location> last_prefetch_location(const Slice& pages);

struct ManagedPages : Slice {
  template <class Value>
  ManagedPages(const ManagedBuffer<Value>& buffer) : Slice{slice_of(buffer)} {}
};

/// One managed buffer, a braced list of them with any element types, or a range.
struct ManagedBatch {
  template <class Value>
  ManagedBatch(const ManagedBuffer<Value>& buffer) : buffers(1, buffer) {}
  ManagedBatch(std::initializer_list<ManagedPages> list) : buffers(list) {}
  template <RangeOf<ManagedPages> Range>
  ManagedBatch(Range&& range) {
    for (const auto& buffer : range) buffers.emplace_back(buffer);
  }

  std::vector<ManagedPages> buffers;
};

/// One location for a whole batch, or a braced list or a range with one for each buffer.
struct Destinations {
  template <std::convertible_to<Location> Place>
  Destinations(Place location) : locations(1, location), one_for_all{true} {}
  Destinations(std::initializer_list<Location> list) : locations(list) {}
  template <LocationRange Range>
  Destinations(Range&& range) {
    for (const Location location : range) locations.push_back(location);
  }

  std::vector<Location> locations;
  bool one_for_all = false;
};

}  // namespace detail

/// The batch forms of the members of `ManagedBuffer`. A batch is applied or skipped as a whole.
/// They throw `Errc::bad_argument` if the counts of buffers and locations differ, and `Errc::capture`
/// for a stream that is being captured.
CUDAG_API Hint prefetch(const detail::ManagedBatch& buffers, const detail::Destinations& to,
                        const Stream& stream);
CUDAG_API Hint discard(const detail::ManagedBatch& buffers, const Stream& stream);
CUDAG_API Hint discard_prefetch(const detail::ManagedBatch& buffers, const detail::Destinations& to,
                                const Stream& stream);

/// A buffer that the host and the devices share, and whose pages move to whoever uses them. Hints and
/// their answers are by page, so slices that share a page share them.
template <class Value>
class ManagedBuffer : public Buffer<Value> {
 public:
  ManagedBuffer() = default;

  /// `n` elements. On a machine with no device they are plain host memory, and every hint is skipped.
  explicit ManagedBuffer(detail::Count n)
      : Buffer<Value>{detail::allocate_managed(std::nullopt, detail::byte_count(n.value, sizeof(Value)))} {}

  /// The same, with `device` as the `location()` in place of the current one.
  ManagedBuffer(Device device, detail::Count n)
      : Buffer<Value>{detail::allocate_managed(device, detail::byte_count(n.value, sizeof(Value)))} {}

  /// `n` elements that somebody else allocated. `owner` lives while a handle, node or launch needs them.
  /// Throws `Errc::bad_argument` unless they lie in one managed allocation.
  ManagedBuffer(Value* data, detail::Count n, std::shared_ptr<const void> owner = nullptr)
      : Buffer<Value>{detail::wrap_managed(reinterpret_cast<std::byte*>(data),
                                           detail::byte_count(n.value, sizeof(Value)), std::move(owner))} {}

  using Buffer<Value>::slice;
  [[nodiscard]] ManagedBuffer slice(std::size_t offset, std::size_t n) const {
    return ManagedBuffer{Buffer<Value>::slice(offset, n)};
  }

  /// Whether every page is copied, not moved, to those that read it.
  [[nodiscard]] bool read_mostly() const { return detail::read_mostly(pages()); }
  Hint set_read_mostly() const { return detail::set_read_mostly(pages(), true); }
  Hint unset_read_mostly() const { return detail::set_read_mostly(pages(), false); }

  /// Where the pages stay if they can. Empty if any has no such place, or if they differ.
  [[nodiscard]] std::optional<Location> preferred_location() const {
    return detail::preferred_location(pages());
  }
  Hint set_preferred_location(Location location) const {
    return detail::set_preferred_location(pages(), location);
  }
  Hint unset_preferred_location() const { return detail::set_preferred_location(pages(), std::nullopt); }

  [[nodiscard]] AccessedBy accessed_by() const noexcept { return AccessedBy{pages()}; }

  /// Moves the pages, in the order of `stream`. In a graph, use `GraphDef::prefetch`.
  Hint prefetch(Location to, const Stream& stream) const { return cudag::prefetch(*this, to, stream); }

  /// Makes the contents undefined, so that they need not be moved. A page that reaches past either end
  /// of the buffer keeps its contents.
  Hint discard(const Stream& stream) const { return cudag::discard(*this, stream); }
  Hint discard_prefetch(Location to, const Stream& stream) const {
    return cudag::discard_prefetch(*this, to, stream);
  }

  /// The place that the last prefetch asked for, which need not be where the pages are now.
  /// Empty if any page was never prefetched, or if the pages differ.
  [[nodiscard]] std::optional<Location> last_prefetch_location() const {
    return detail::last_prefetch_location(pages());
  }

 private:
  explicit ManagedBuffer(const Buffer<Value>& part) noexcept : Buffer<Value>(part) {}
  [[nodiscard]] const detail::Slice& pages() const noexcept { return slice_of(*this); }
};

}  // namespace cudag
