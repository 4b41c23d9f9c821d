#pragma once

#include "driver/release_thread.hpp"
#include "program/backend.hpp"
#include "support/exit.hpp"

namespace cudag::detail {

/// What `GraphExec::wait` and `Recorder::wait` do.
inline void wait_for_results(Backend& backend) {
  {
    const Entered entered{backend};
    const AwaitedWork awaited;
    backend.wait_for_results();
  }
  release_passed();
  backend.rethrow_host_error();
}

}  // namespace cudag::detail
