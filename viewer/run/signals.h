#pragma once

#include <fmt/format.h>
#include <sys/signalfd.h>

#include <csignal>
#include <optional>

#include "doctor/system.h"
#include "format/process_stat.h"

// `run` and its helpers keep every signal blocked, and take them when they choose.
namespace gputrace::viewer {

inline sigset_t all_signals() {
  sigset_t all;
  sigfillset(&all);
  return all;
}

// `how` is SIG_BLOCK or SIG_UNBLOCK.
inline void set_blocked(int how, int signal) {
  sigset_t one;
  sigemptyset(&one);
  sigaddset(&one, signal);
  sigprocmask(how, &one, nullptr);
}

// Readable while one is pending; -1 if the system has none to give.
inline int open_signal_descriptor() {
  const sigset_t all = all_signals();
  return signalfd(-1, &all, SFD_CLOEXEC);
}

inline std::optional<siginfo_t> take_signal() {
  const sigset_t all = all_signals();
  const timespec no_wait{};
  siginfo_t info{};
  return sigtimedwait(&all, &info, &no_wait) > 0 ? std::optional(info) : std::nullopt;
}

// By sigqueue and its like, which can address only one process.
inline bool is_queued(const siginfo_t& info) {
  return info.si_code < 0 && info.si_code != SI_TKILL;
}

// Zero for the kernel.
inline pid_t sender_of(const siginfo_t& info) { return info.si_code <= 0 ? info.si_pid : 0; }

// Without its name. All zero if there is no such process.
inline format::ProcessStat stat_of(pid_t pid) {
  const std::string line = doctor::first_line_of(fmt::format("/proc/{}/stat", pid));
  format::ProcessStat stat = format::ProcessStat::parse(line);
  stat.name = {};
  return stat;
}

}  // namespace gputrace::viewer
