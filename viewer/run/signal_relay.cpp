#include "viewer/run/signal_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "viewer/run/signals.h"

namespace gputrace::viewer {
namespace {

constexpr int kHoldingStepMs = 5;

bool is_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

// The kernel merges the others while they are pending.
bool is_counted(int signal) { return signal >= SIGRTMIN; }

bool may_still_be_sending(pid_t sender, std::chrono::nanoseconds waited) {
  if (waited < SignalRelay::kShortestHold) return true;
  if (waited >= SignalRelay::kLongestHold || sender == 0) return false;
  const char state = stat_of(sender).state;
  return state == 'R' || state == 'D';
}

// The kernel signals a group under its lock on the task list, which setpgid must take. This one
// then fails, as the pid is not ours to move.
void wait_for_group_signals_under_way() { setpgid(INT32_MAX, 0); }

// The process group that has the terminal.
class Foreground {
 public:
  Foreground() = default;
  Foreground(const Foreground&) = delete;
  Foreground& operator=(const Foreground&) = delete;
  ~Foreground() { close(terminal_); }

  [[nodiscard]] bool is(pid_t group) const { return tcgetpgrp(terminal_) == group; }
  // False unless it was ours to give.
  bool give_to(pid_t group) const {  // NOLINT(modernize-use-nodiscard)
    return is(getpgrp()) && tcsetpgrp(terminal_, group) == 0;
  }

 private:
  int terminal_ = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
};

void stop_self(int signal) {
  std::signal(signal, SIG_DFL);
  // A stop would erase a SIGCONT that has just come.
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGCONT) != 0) return;
  kill(getpid(), signal);
  set_blocked(SIG_UNBLOCK, signal);
  set_blocked(SIG_BLOCK, signal);
}

}  // namespace

SignalRelay::SignalRelay(pid_t program, std::string_view program_word)
    : program_(program),
      inside_(Witness::Place::kInGroup, program, program_word),
      outside_(Witness::Place::kOutsideGroup, program, program_word),
      signals_(open_signal_descriptor()) {
  // Once they answer they are in place. What they saw until then, we pass on.
  inside_.ask();
  outside_.ask();
}

SignalRelay::~SignalRelay() { close(signals_); }

// With our pid the program would lead our group, and could not make another, as a shell or
// `timeout` does. If it has, that group stands for ours. Otherwise zero.
pid_t SignalRelay::group_in_place_of_ours() const {
  return getpgrp() == getpid() && getpgid(program_) == program_ ? program_ : 0;
}

void SignalRelay::collect() {
  const std::vector<Witness::Sighting> inside = inside_.ask();
  const std::vector<Witness::Sighting> outside = outside_.ask();
  wait_for_group_signals_under_way();
  const Clock::time_point now = Clock::now();
  const bool has_moved = group_in_place_of_ours() != 0;
  for (const Witness::Sighting& each : has_moved ? outside : inside)
    delivered_.push_back({each, now});
  if (has_moved) {
    for (const Witness::Sighting& each : inside) sent_to_group_.push_back({each, now});
  }

  while (const auto info = take_signal()) {
    const pid_t sender = sender_of(*info);
    const bool is_about_us = (info->si_signo == SIGCHLD && info->si_code > 0) ||
                             sender == getpid() || sender == outside_.pid();
    // With no witness, these two are taken to address the group, as they mostly do.
    const bool is_for_all =
        !inside_.is_alive() && (info->si_code == SI_KERNEL || sender == program_);
    if (!is_about_us && !is_for_all) held_.push_back({*info, now});
  }

  const auto match = [&](std::vector<Copy>& copies, bool (SignalRelay::*apply)(int)) {
    std::array<bool, NSIG> merges{};
    std::erase_if(copies, [&](const Copy& copy) {
      bool& is_merged = merges.at(static_cast<size_t>(copy.signal));
      const bool is_matched = is_merged || (this->*apply)(copy.signal);
      is_merged = is_matched && !is_counted(copy.signal);
      return is_matched;
    });
  };
  match(delivered_, &SignalRelay::drop_held);
  match(sent_to_group_, &SignalRelay::mark_for_group);
}

// The program has had this signal. False if we have not.
bool SignalRelay::drop_held(int signal) {
  const auto is_same = [&](const Held& held) {
    return held.info.si_signo == signal && !is_queued(held.info);
  };
  const auto first = std::ranges::find_if(held_, is_same);
  if (first == held_.end()) return false;
  if (is_counted(signal)) {
    held_.erase(first);
    return true;
  }
  // A stop and a SIGCONT undo each other, so the earlier must not arrive later.
  const auto is_undone = [&](const Held& held) {
    return signal == SIGCONT ? is_stop(held.info.si_signo)
                             : is_stop(signal) && held.info.si_signo == SIGCONT;
  };
  held_.erase(std::remove_if(held_.begin(), first, is_undone), first);
  std::erase_if(held_, is_same);
  return true;
}

bool SignalRelay::mark_for_group(int signal) {
  const auto found = std::ranges::find_if(
      held_, [&](const Held& held) { return held.info.si_signo == signal && !held.is_for_group; });
  if (found != held_.end()) found->is_for_group = true;
  return found != held_.end();
}

void SignalRelay::pass_on(const Held& held) {
  const int signal = held.info.si_signo;
  // A program that signals its parent means ours.
  const pid_t target = sender_of(held.info) == program_ ? getppid() : program_;
  if (target == 0) return;
  if (signal == SIGCONT && std::exchange(stopped_in_foreground_, false))
    Foreground().give_to(program_);
  if (is_queued(held.info)) {
    syscall(SYS_rt_sigqueueinfo, target, signal, &held.info);
  } else if (!held.is_for_group || kill(-program_, signal) != 0) {
    kill(target, signal);
  }
}

void SignalRelay::step() {
  std::array<pollfd, 3> ready = {{{signals_, POLLIN, 0},
                                  {inside_.descriptor(), POLLIN, 0},
                                  {outside_.descriptor(), POLLIN, 0}}};
  const bool is_idle = held_.empty() && delivered_.empty() && sent_to_group_.empty();
  poll(ready.data(), ready.size(), is_idle && signals_ >= 0 ? -1 : kHoldingStepMs);

  // What is due is settled first, so that the witnesses have the last word.
  const Clock::time_point now = Clock::now();
  const auto waiting = std::ranges::find_if(held_, [&](const Held& held) {
    return !is_queued(held.info) && may_still_be_sending(sender_of(held.info), now - held.since);
  });
  const Clock::time_point due_before = waiting == held_.end() ? now : waiting->since;
  const auto expire = [&](std::vector<Copy>& copies) {
    std::erase_if(copies, [&](const Copy& copy) {
      return !may_still_be_sending(copy.sender, now - copy.since);
    });
  };
  collect();
  expire(delivered_);
  expire(sent_to_group_);
  while (!held_.empty() && (held_.front().since < due_before || is_queued(held_.front().info))) {
    pass_on(held_.front());
    held_.pop_front();
  }
}

void SignalRelay::follow_stop(int signal) {
  if (std::ranges::any_of(held_, [](const Held& held) { return held.info.si_signo == SIGCONT; }))
    return;
  if (const pid_t group = group_in_place_of_ours()) {
    const Foreground foreground;
    if ((signal == SIGTTIN || signal == SIGTTOU) && foreground.give_to(group)) {
      kill(-group, SIGCONT);
      return;
    }
    stopped_in_foreground_ = foreground.is(group);
  }
  outside_.announce_stop();
  stop_self(signal);
}

void SignalRelay::finish() {
  collect();
  for (const Held& held : held_) {
    if (sender_of(held.info) == program_) pass_on(held);
  }
}

}  // namespace gputrace::viewer
