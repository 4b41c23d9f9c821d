#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <stdexcept>

#include "support/random_features.hpp"
#include "support/random_kernels.hpp"

namespace cudag::test::randomized {

/// The cells of a random graph, each in its own kind of memory. A kind that is left out is plain memory.
class CellMemory {
 public:
  CellMemory(Location where, const Features& features)
      : stream_{where}, plain_{where, cell_count + deepest + 1}, counts_{where, {0U, 1U}} {
    for (unsigned i = 0; i < cell_count; ++i) buffers_[i] = plain_.slice(i, 1);
    buffers_[pinned_cell] = Buffer<unsigned>{Host{}, 1};
    if (features.pooled) buffers_[pooled_cell] = Buffer<unsigned>{stream_, 1};
    if (features.managed) {
      managed_ = ManagedBuffer<unsigned>{managed_words};
      buffers_[managed_cell] = managed_.slice(0, 1);
    }
#ifdef __CUDACC__
    if (where.is_device()) variable_ = device_variable(zero_and_one);
    if (features.arrays && features.captures && where.is_device()) {
      const cudaChannelFormatDesc format = cudaCreateChannelDesc<unsigned>();
      cudaArray_t array = nullptr;
      check(cudaMallocArray(&array, &format, 1, 1));
      array_.reset(array, cudaFreeArray);
    }
#endif
    stream_.sync();
  }

  /// Any cell but the pageable one and the array.
  [[nodiscard]] const Buffer<unsigned>& buffer(unsigned cell) const { return buffers_.at(cell); }

  /// Calls `use` with the first `n` elements of any cell but the array, as an operand.
  template <class F>
  void with_operand(unsigned cell, std::size_t n, const F& use) const {
    cell == pageable_cell ? use(std::span{pageable_.get(), n}) : use(buffer(cell).slice(0, n));
  }

  /// Of any cell but the array.
  [[nodiscard]] unsigned* address(unsigned cell) const {
    return cell == pageable_cell ? pageable_.get() : buffer(cell).data();
  }

  [[nodiscard]] Buffer<unsigned> all_plain() const { return plain_.slice(0, plain_cells); }
  [[nodiscard]] Buffer<unsigned> loop_counter(unsigned depth) const {
    return plain_.slice(cell_count + depth, 1);
  }
  /// Holds 0 and 1.
  [[nodiscard]] const Buffer<unsigned>& constants() const { return counts_; }
  /// The same, in a variable if there is a device.
  [[nodiscard]] const Buffer<unsigned>& named_constants() const { return variable_; }
  [[nodiscard]] cudaArray_t array() const { return array_.get(); }

  /// It begins with the managed cell, and is empty if that is left out.
  [[nodiscard]] const ManagedBuffer<unsigned>& managed() const { return managed_; }

  /// Moves the plain cells to borrowed memory, without their values, and points `graph` there.
  void move_plain(const GraphDef& graph, bool to_param) {
    const auto owner = std::make_shared<Buffer<unsigned>>(stream_.location(), plain_.size());
    const auto moved = Buffer<unsigned>::borrow(owner->data(), owner->size(), owner);
    followed_.set(moved);
    const RebindOptions starts{PointerPairs::arrays};
    to_param ? graph.rebind(plain_, followed_, starts) : graph.rebind(plain_, moved, starts);
    for (unsigned i = 0; i < cell_count; ++i) {
      if (buffers_[i] == plain_.slice(i, 1)) buffers_[i] = moved.slice(i, 1);
    }
    plain_ = moved;
  }

  void write(const Cells& values) const {
    plain_.slice(0, cell_count).assign(values);
    for (const unsigned cell : {pinned_cell, pooled_cell, managed_cell}) buffer(cell).assign({values[cell]});
    *pageable_ = values[pageable_cell];
#ifdef __CUDACC__
    if (array_) check(queue_to_array(stream_.native_handle(), array(), buffer(array_cell).data()));
#endif
    stream_.sync();
  }

  [[nodiscard]] Cells read() const {
#ifdef __CUDACC__
    if (array_) check(queue_from_array(stream_.native_handle(), buffer(array_cell).data(), array()));
#endif
    Cells values{};
    std::ranges::copy(plain_.slice(0, cell_count).to_vector(stream_), values.begin());
    for (const unsigned cell : {pinned_cell, pooled_cell, managed_cell})
      values[cell] = buffer(cell).to_vector()[0];
    values[pageable_cell] = *pageable_;
    return values;
  }

 private:
  static constexpr std::size_t managed_words = 1024;

#ifdef __CUDACC__
  static void check(cudaError_t status) {
    if (status != cudaSuccess) throw std::runtime_error{cudaGetErrorString(status)};
  }
#endif

  Stream stream_;
  Buffer<unsigned> plain_;  // A word for each cell, then a counter for each depth of loop.
  Buffer<unsigned> counts_;
  Buffer<unsigned> variable_ = counts_;
  Param<Buffer<unsigned>> followed_{plain_};
  ManagedBuffer<unsigned> managed_;
  std::array<Buffer<unsigned>, cell_count> buffers_;
  std::unique_ptr<unsigned> pageable_ = std::make_unique<unsigned>();
  std::shared_ptr<cudaArray> array_;
};

}  // namespace cudag::test::randomized
