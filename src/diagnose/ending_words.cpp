#include "diagnose/ending_words.h"

#include <fmt/format.h>

#include <csignal>

#include "diagnose/last_words.h"

namespace gputrace::diagnose {
namespace {

using Kind = read::Ending::Kind;

std::string describe_signal(const read::Ending& ending, const std::string& at) {
  const std::string name = read::signal_name(ending.signal);
  if (ending.signal == SIGABRT) return "aborted" + at;
  if (!ending.is_own_doing()) return "was killed by " + name + at;
  const read::Value address = ending.details["address"];
  const bool is_access = address && (ending.signal == SIGSEGV || ending.signal == SIGBUS);
  return fmt::format("crashed with {}{}{}", name,
                     is_access ? fmt::format(" on address {:#x}", address.number()) : "", at);
}

}  // namespace

std::string how_it_ended(const read::Ending& ending, symbols::Symbolizer& symbols) {
  const std::string location =
      ending.is_bad() ? symbols.location(*ending.process, ending.stack) : "";
  // A return from main has only libc on its stack.
  const std::string at = location.empty() || location.ends_with(" in _start") ||
                                 (ending.kind == Kind::kExit && location.starts_with("libc"))
                             ? ""
                             : " at " + location;
  const std::optional<Exception> exception = Exception::of(ending);
  const std::string words = exception ? ": " + exception->summary() : "";
  switch (ending.kind) {
    case Kind::kExit:
      return fmt::format("exited with status {}{}{}", ending.status, at, words);
    case Kind::kSignal:
      return describe_signal(ending, at) + words;
    case Kind::kRunning:
      return "is still running" +
             (exception ? ", and its latest exception is " + exception->summary() : "");
    case Kind::kAssertion: {
      const symbols::Frame frame{{},
                                 std::string(ending.details["file"].text()),
                                 static_cast<int>(ending.details["line"].number()),
                                 {},
                                 0,
                                 false};
      return fmt::format(
          "aborted: assertion `{}' failed at {}", ending.details["text"].text().substr(0, 300),
          symbols::describe_location(frame, ending.process->fact("process")["folder"].text()));
    }
    case Kind::kUnknown:
      break;
  }
  if (ending.replaced_by_exec) return "replaced itself with another program";
  return "left no record of its ending: it was killed, as by SIGKILL or for lack of host memory, "
         "or it is running on another machine";
}

}  // namespace gputrace::diagnose
