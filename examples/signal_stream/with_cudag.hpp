#pragma once

#include <cudag/cudag.hpp>

#include "signal_stream/stages.hpp"

namespace example {

// [snippet: signal-stream]
class Pipeline {
 public:
  explicit Pipeline(const Lane& lane) : lane_{lane} {
    filter_ = g_.for_each(frame_floats, LowPass{}, lane.work);
    inverse_ = transform(CUFFT_INVERSE);
    g_.copy(lane.work, in_) >> transform(CUFFT_FORWARD) >> filter_ >> inverse_ >> g_.copy(out_, lane.work);
  }

  void submit(const Request& request) {
    if (!request.with_notch) {
      notch_.destroy();
    } else if (!notch_.valid()) {
      notch_ = g_.for_each(frame_floats, Notch{}, lane_.work).named("notch");
      filter_ >> notch_ >> inverse_;
    }
    in_.set(request.in);
    out_.set(request.out);
    exec_.launch(g_, lane_.stream);
  }

 private:
  cudag::Flow transform(int direction) const {
    const auto queue = [&](cudaStream_t, float* data) { lane_.transform(data, direction); };
    return g_.capture({.stream = lane_.stream}, queue, lane_.work);
  }

  const Lane& lane_;
  cudag::Param<Frame> in_{Frame{cudag::Host{}, frame_floats}};
  cudag::Param<Frame> out_{Frame{cudag::Host{}, frame_floats}};
  cudag::GraphDef g_;
  cudag::Node filter_;
  cudag::Node notch_;
  cudag::Flow inverse_;
  cudag::GraphExec exec_;
};
// [end]

}  // namespace example
