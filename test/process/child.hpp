#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <string>

namespace cudag::test {

inline bool other_threads_sleep() {
  for (const auto& task : std::filesystem::directory_iterator{"/proc/self/task"}) {
    std::string status;
    std::getline(std::ifstream{task.path() / "stat"}, status);
    if (task.path().filename() != std::to_string(gettid()) && status.find(") S ") == std::string::npos)
      return false;
  }
  return true;
}

/// Runs `body` in a child that then exits as a program does, with 0 if `body` gave true. Gives the child's
/// exit status, or minus the signal that ended it. A child that hangs ends by SIGALRM.
template <class F>
int status_of_child(const F& body) {
  static_cast<void>(std::fflush(nullptr));
#ifdef __SANITIZE_ADDRESS__
  // The ASan of GCC 12 leaves its allocator locked in a child if another thread was inside it at the fork.
  for (int tries = 0, quiet = 0; tries < 5000 && quiet < 2; ++tries) {
    usleep(1000);
    quiet = other_threads_sleep() ? quiet + 1 : 0;
  }
#endif
  const pid_t child = fork();
  if (child == 0) {
    // Neither Catch2's handlers nor its loop over the cases may go on in the child.
    for (const int signal : {SIGABRT, SIGSEGV}) static_cast<void>(std::signal(signal, SIG_DFL));
    alarm(20);
    [&]() noexcept { std::exit(body() ? 0 : 1); }();
  }
  int status = 0;
  if (waitpid(child, &status, 0) != child) return 1;
  return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

}  // namespace cudag::test
