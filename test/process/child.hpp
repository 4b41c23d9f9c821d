#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>

namespace cudag::test {

/// Runs `body` in a child that then exits as a program does, with 0 if `body` gave true. Gives the child's
/// exit status, or minus the signal that ended it. A child that hangs ends by SIGALRM.
template <class F>
int status_of_child(const F& body) {
  static_cast<void>(std::fflush(nullptr));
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
