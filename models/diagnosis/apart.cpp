#include "models/diagnosis/apart.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <system_error>

#include "dist/waiting.h"

namespace trainer {
namespace {

using Work = FunctionRef<void(FunctionRef<void(const std::string&)>)>;

// The child's last byte. Its exit status would not do: a program that ignores SIGCHLD is not told it.
constexpr char kEnd = '\0';
// A child that is stuck in a driver cannot even be killed.
constexpr Seconds kTimeToEnd{2};

[[noreturn]] void be_child(int pipe, Work work) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto send = [pipe](const std::string& text) {
    if (TEMP_FAILURE_RETRY(write(pipe, text.data(), text.size())) != std::ssize(text)) _exit(1);
  };
  work(send);
  send({kEnd});
  _exit(0);
}

/// False if the child fell silent first.
bool read_to_end(int pipe, Seconds patience, std::string& text) {
  const auto sleep = std::chrono::duration_cast<std::chrono::milliseconds>(AwakeClock::kLongestSleep);
  for (Deadline deadline = deadline_after(patience); !text.ends_with(kEnd);) {
    if (pollfd asked{pipe, POLLIN, 0}; poll(&asked, 1, static_cast<int>(sleep.count())) <= 0) {
      if (AwakeClock::now() > deadline) return false;
      continue;
    }
    std::array<char, 4096> piece{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(pipe, piece.data(), piece.size()));
    if (count <= 0) break;
    text.append(piece.data(), count);
    deadline = deadline_after(patience);
  }
  return true;
}

Outcome not_started() { return {{}, fmt::format("could not start ({})", std::generic_category().message(errno))}; }

}  // namespace

Outcome run_apart(Seconds patience, Work work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return not_started();
  std::fflush(nullptr);  // A library that calls exit in the child would write the buffers a second time.
  const pid_t child = fork();
  if (child == 0) be_child(ends[1], work);
  Outcome outcome = child < 0 ? not_started() : Outcome{};
  close(ends[1]);
  const bool has_ended = child < 0 || read_to_end(ends[0], patience, outcome.sent);
  close(ends[0]);
  if (child < 0) return outcome;

  if (!has_ended) kill(child, SIGKILL);
  int status = 0;
  poll_until([&] { return waitpid(child, &status, WNOHANG) != 0; }, deadline_after(kTimeToEnd));
  if (outcome.sent.ends_with(kEnd)) {
    outcome.sent.pop_back();
  } else if (!has_ended) {
    outcome.failure = fmt::format("hung for {:g} s", patience.count());
  } else {
    outcome.failure = WIFSIGNALED(status) ? fmt::format("crashed ({})", strsignal(WTERMSIG(status))) : "ended early";
  }
  return outcome;
}

}  // namespace trainer
