#pragma once

#include "common/cuda.hpp"
#include "many_devices/ring.hpp"

namespace example {

inline void select(const Arc& arc) { check(cudaSetDevice(arc.device.ordinal())); }

/// Two sweeps with a stream for each arc, and events between neighbours.
class StreamSweeps {
 public:
  explicit StreamSweeps(const Ring& ring) : ring_{ring} {
    for (std::size_t a = 0; a < ring.size(); ++a) {
      select(ring[a]);
      streams_.emplace_back(ring[a].device);
      events_.push_back(create<RawEvent>(cudaEventCreateWithFlags, cudaEventDisableTiming));
      halos_.push_back({halos_of(ring, a, 0), halos_of(ring, a, 1)});
    }
    select(ring[0]);
  }

  void queue() const {
    for (const int to : {1, 0}) {
      for (std::size_t a = 0; a < ring_.size(); ++a) {
        const auto& fields = ring_[a].fields;
        select(ring_[a]);
        queue_for_each(stream(a), cells, Diffuse{}, fields.at(1 - to).data(), fields.at(to).data() + 1);
        for (const Halo& halo : halos_[a].at(to))
          check(cudaMemcpyAsync(halo.ghost.data(), halo.cell.data(), sizeof(float), cudaMemcpyDefault,
                                stream(a)));
        check(cudaEventRecord(events_[a].get(), stream(a)));
      }
      for (std::size_t a = 0; a < ring_.size(); ++a) {
        for (const Halo& halo : halos_[a].at(to))
          check(cudaStreamWaitEvent(stream(a), events_[halo.neighbour].get()));
      }
    }
    select(ring_[0]);
  }

  [[nodiscard]] cudaStream_t stream(std::size_t a) const { return streams_[a].native_handle(); }

 private:
  using RawEvent = Owned<cudaEvent_t, cudaEventDestroy>;

  const Ring& ring_;
  std::vector<cudag::Stream> streams_;
  std::vector<RawEvent> events_;
  std::vector<std::array<std::array<Halo, 2>, 2>> halos_;  // By arc and field.
};

using RawNodes = std::vector<cudaGraphNode_t>;

inline cudaGraphNode_t add_sweep(const RawGraph& graph, const RawNodes& after, const Arc& arc, int to) {
  std::size_t n = cells;
  Diffuse diffuse;
  float* from = arc.fields.at(1 - to).data();
  float* into = arc.fields.at(to).data() + 1;
  std::array<void*, 4> arguments{&n, &diffuse, &from, &into};
  cudaKernelNodeParams params{};
  params.func = reinterpret_cast<void*>(&each_element<Diffuse, float*, float*>);
  params.gridDim = cells / element_block;
  params.blockDim = element_block;
  params.kernelParams = arguments.data();
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddKernelNode(&node, graph.get(), after.data(), after.size(), &params));
  return node;
}

/// The same two sweeps, with only the edges that the data needs.
inline RawExec hand_written_sweeps(const Ring& ring) {
  const auto graph = create<RawGraph>(cudaGraphCreate, 0U);
  std::vector<RawNodes> inputs(ring.size());
  for (const int to : {1, 0}) {
    std::vector<RawNodes> outputs(ring.size());
    for (std::size_t a = 0; a < ring.size(); ++a) {
      select(ring[a]);
      cudaGraphNode_t sweep = outputs[a].emplace_back(add_sweep(graph, inputs[a], ring[a], to));
      for (const Halo& halo : halos_of(ring, a, to)) {
        check(cudaGraphAddMemcpyNode1D(&outputs[halo.neighbour].emplace_back(), graph.get(), &sweep, 1,
                                       halo.ghost.data(), halo.cell.data(), sizeof(float),
                                       cudaMemcpyDefault));
      }
    }
    inputs = outputs;
  }
  select(ring[0]);
  return instantiate_raw(graph);
}

}  // namespace example
