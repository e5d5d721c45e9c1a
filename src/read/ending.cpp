#include "read/ending.h"

#include <sys/utsname.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <csignal>
#include <fstream>
#include <ranges>

#include "format/process_stat.h"

namespace gputrace::read {
namespace {

using Kind = Ending::Kind;

std::string first_line_of(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

Ending from_record(const Process& process, Kind kind, const Value& record) {
  Ending ending;
  ending.kind = kind;
  ending.process = &process;
  ending.status = static_cast<int>(record["status"].number() & 0xffU);
  ending.signal = static_cast<int>(record["signal"].number() & 0x7fU);
  ending.time_ns = record["ticks"] ? process.time_ns(record["ticks"].number()) : 0;
  ending.details = record;
  ending.stack = record["stack"];
  for (const auto& [number, thread] : process.threads()) {
    if (thread.system_id == record["system_thread"].number()) ending.thread = number;
  }
  return ending;
}

Ending recorded_ending(const Process& process) {
  const Value signal = process.fact("signal");
  const Value exit = process.fact("exit");
  const Value assertion = process.fact("assertion");
  const Value abort = process.fact("abort");
  // A program can outlive an abort by jumping out of its handler.
  const auto is_last = [&](const Value& record) {
    return record && process.time_ns(record["ticks"].number()) >= process.last_record_ns();
  };
  const bool aborted =
      signal ? signal["signal"].number() == SIGABRT : is_last(assertion) || is_last(abort);
  if (aborted) {
    Ending ending = from_record(process, assertion ? Kind::kAssertion : Kind::kSignal,
                                assertion ? assertion
                                : abort   ? abort
                                          : signal);
    ending.signal = SIGABRT;
    return ending;
  }
  if (signal) return from_record(process, Kind::kSignal, signal);
  if (exit) return from_record(process, Kind::kExit, exit);
  Ending ending = from_record(process, Kind::kUnknown, {});
  ending.replaced_by_exec = is_last(process.fact("exec"));
  return ending;
}

// What the parent saw is the last word, but says less.
void correct_by_wait_status(Ending& ending, const Process& launcher) {
  const Value wait = launcher.fact("wait");
  if (!wait) return;
  const auto status = static_cast<int>(wait["status"].number() & 0xffffU);
  const bool killed = WIFSIGNALED(status);
  if (killed ? ending.signal == WTERMSIG(status)
             : ending.kind == Kind::kExit && ending.status == WEXITSTATUS(status))
    return;
  const Ending recorded = ending;
  ending = from_record(*recorded.process, killed ? Kind::kSignal : Kind::kExit, {});
  ending.details = wait;
  ending.replaced_by_exec = recorded.replaced_by_exec;
  ending.time_ns = launcher.time_ns(wait["ticks"].number());
  (killed ? ending.signal : ending.status) = killed ? WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

bool Ending::is_own_doing() const {
  constexpr std::array kCrashes = {SIGABRT, SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
  return kind == Kind::kExit || std::ranges::count(kCrashes, signal) != 0;
}

bool Ending::gave_up() const { return is_bad() && (kind == Kind::kExit || signal == SIGABRT); }

bool is_running(const Process& process) {
  const Value facts = process.fact("process");
  static const std::string kBoot = first_line_of("/proc/sys/kernel/random/boot_id");
  utsname system{};
  uname(&system);
  if (!facts || process.is_shared() || process.host() != system.nodename ||
      facts["boot"].text() != kBoot)
    return false;
  const std::string line = first_line_of("/proc/" + std::to_string(process.pid()) + "/stat");
  const format::ProcessStat stat = format::ProcessStat::parse(line);
  // A first thread that has exited shows as a zombie while the others run on.
  const bool is_dead = stat.state == 'X' || (stat.state == 'Z' && stat.thread_count <= 1);
  return !stat.name.empty() && stat.start_time == facts["start_time"].number() && !is_dead;
}

Ending ending_of(const Run& run, const Process& process) {
  Ending ending = recorded_ending(process);
  static const std::vector<const Process*> kNone;
  const auto found = run.by_identity.find(process.identity());
  const std::vector<const Process*>& images =
      found == run.by_identity.end() ? kNone : found->second;
  const auto is_later_image = [&](const Process* other) {
    return other->header().start_unix_ns > process.header().start_unix_ns && !other->fact("launch");
  };
  if (!process.fact("launch") &&
      std::ranges::any_of(images | std::views::reverse, is_later_image)) {
    ending.replaced_by_exec = true;
    return ending;
  }
  for (const Process* launcher : images) correct_by_wait_status(ending, *launcher);
  const Value shared_at = process.fact("shared")["running_at_ns"];
  if (!shared_at && (ending.kind != Kind::kUnknown || !is_running(process))) return ending;
  ending = from_record(process, Kind::kRunning, process.fact("raised"));
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  ending.time_ns = shared_at ? shared_at.number() : static_cast<uint64_t>(now.count());
  return ending;
}

std::string signal_name(int signal) {
  // Linux's numbers, which x86 and ARM share.
  constexpr std::array kNames = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};
  const auto index = static_cast<size_t>(signal - 1);
  return index < kNames.size() ? std::string("SIG") + kNames[index]
                               : "signal " + std::to_string(signal);
}

}  // namespace gputrace::read
