// Each case has a child of its own, whose statics are made before its first exec and so outlast cudag's
// handler.

#include <functional>

#include "process/child.hpp"
#include "support/test.hpp"

using namespace cudag;
using namespace cudag::test;
using namespace std::chrono_literals;

namespace {

/// A static whose destructor makes the process fail unless `check` gives true.
struct AtExit {
  ~AtExit() {
    if (!check()) _exit(2);
  }
  std::function<bool()> check;
};

/// Each launch takes a while, and counts.
struct Counter {
  Counter() {
    const GraphDef g;
    g.host([this] {
      std::this_thread::sleep_for(2ms);
      ++count;
    });
    exec.update(g);
  }
  void launch(int times) {
    for (int i = 0; i < times; ++i) exec.launch(stream);
  }

  std::atomic<int> count{0};
  Stream stream{Host{}};
  GraphExec exec{Host{}};
};

}  // namespace

TEST_CASE("the destructor of a static can make an exec, and launch one that it had") {
  CHECK(status_of_child([] {
          static AtExit last;
          const auto counter = std::make_shared<Counter>();
          last.check = [counter] {
            counter->launch(1);
            counter->stream.sync();
            Counter late;
            late.launch(2);
            late.stream.record().sync();
            return counter->count == 1 && late.count == 2;
          };
          return true;
        }) == 0);
}

TEST_CASE("work that was queued before exit runs if a destructor waits for it") {
  const bool by_polling = GENERATE(false, true);
  CHECK(status_of_child([by_polling] {
          static AtExit last;
          const auto counter = std::make_shared<Counter>();
          counter->launch(20);
          last.check = [counter, by_polling, done = counter->stream.record()] {
            std::this_thread::sleep_for(10ms);
            if (!by_polling) done.sync();
            return eventually([&] { return done.ready(); }) && counter->count == 20;
          };
          return true;
        }) == 0);
}

TEST_CASE("work that nobody waits for stops at exit, and again after a destructor that launched") {
  const bool launch_again = GENERATE(false, true);
  CHECK(status_of_child([launch_again] {
          static AtExit last;
          static AtExit first;
          const auto counter = std::make_shared<Counter>();
          counter->launch(1000);
          first.check = [counter, launch_again] {
            counter->launch(launch_again ? 1 : 0);
            return true;
          };
          last.check = [counter] {
            const int before = counter->count;
            std::this_thread::sleep_for(20ms);
            return counter->count == before;
          };
          return true;
        }) == 0);
}

TEST_CASE("a destructor can join a thread that waits for a stream") {
  CHECK(status_of_child([] {
          static AtExit last;
          const auto counter = std::make_shared<Counter>();
          counter->launch(30);
          const auto worker = std::make_shared<std::thread>([counter] { counter->stream.sync(); });
          last.check = [counter, worker] {
            worker->join();
            return counter->count == 30;
          };
          return eventually([&] { return counter->count > 2; });
        }) == 0);
}

TEST_CASE("a loop that never ends does not keep the process from exiting") {
  CHECK(status_of_child([] {
          static std::optional<Stream> stream;
          const GraphDef g;
          g.while_loop(g.condition(1));
          g.instantiate(Host{}).launch(stream.emplace(Host{}));
          return true;
        }) == 0);
}
