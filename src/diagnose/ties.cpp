#include "diagnose/last_words.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "diagnose/rule.h"
#include "model/libraries.h"

namespace gputrace::diagnose {
namespace {

constexpr uint64_t kSecondNs = 1'000'000'000;

// `assert(0)` and `assert(err == CL_SUCCESS)` may be about a GPU call; `assert(file != NULL)` is
// not.
bool may_concern_gpu(std::string_view assertion) {
  constexpr std::array<std::string_view, 16> kWords = {
      "err", "stat", "ret", "res",      "rc",    "success", "cl_", "clget",
      "cu",  "gpu",  "dev", "platform", "count", "false",   "num", "found"};
  const std::string text = model::lower_case(assertion);
  const auto starts_a_word = [&](std::string_view word) {
    for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
      if (at == 0 || std::islower(static_cast<unsigned char>(assertion[at - 1])) == 0 ||
          std::isupper(static_cast<unsigned char>(assertion[at])) != 0)
        return true;
    }
    return false;
  };
  return text.size() <= 6 || std::ranges::any_of(kWords, starts_a_word);
}

}  // namespace

bool may_have_died_of(const read::Call& failure, const read::Ending& ending) {
  if (!ending.gave_up() || ending.time_ns > failure.end_ns + kSecondNs) return false;
  return ending.kind != read::Ending::Kind::kAssertion ||
         may_concern_gpu(ending.details["text"].text());
}

bool looks_stuck(const read::Call& call, uint64_t earlier_returns, const read::Ending& ending) {
  if (ending.replaced_by_exec) return false;
  const uint64_t waited_ns = ending.time_ns > call.start_ns ? ending.time_ns - call.start_ns : 0;
  if (ending.kind == read::Ending::Kind::kRunning) return waited_ns > 60 * kSecondNs;
  const bool is_routine = earlier_returns >= 3;
  // A program's own watchdog gives up from another thread.
  if (ending.is_own_doing()) return ending.gave_up() && waited_ns > 5 * kSecondNs && !is_routine;
  const bool had_just_begun = ending.time_ns != 0 && waited_ns < kSecondNs / 10;
  return waited_ns > 5 * kSecondNs || (!is_routine && !had_just_begun);
}

std::string module_that_ended(const read::Ending& ending, symbols::Symbolizer& symbols) {
  constexpr std::array<std::string_view, 6> kRuntime = {"libc.",     "libc-",    "libpthread",
                                                        "libstdc++", "libgcc_s", "libgputrace"};
  for (const symbols::Frame& frame : symbols.frames(*ending.process, ending.stack)) {
    const std::string_view name = model::base_name(frame.module);
    if (!name.empty() &&
        std::ranges::none_of(kRuntime, [&](auto prefix) { return name.starts_with(prefix); }))
      return std::string(name);
  }
  return {};
}

bool was_ended_by_library(const read::Ending& ending, symbols::Symbolizer& symbols) {
  if (ending.kind != read::Ending::Kind::kExit) return false;
  const std::string module = module_that_ended(ending, symbols);
  // An interpreter is the program, even when it lives in a library.
  return module.find(".so") != std::string::npos && !module.starts_with("libpython") &&
         !module.starts_with("libjvm") && !module.starts_with("libR.");
}

std::string describe_last_call(const read::Call& call, const read::Ending& ending,
                               symbols::Symbolizer& symbols) {
  const std::string place = symbols.place(call);
  const std::string what = call.name() + (place.empty() ? "" : " at " + place);
  const uint64_t then_ns = std::max(call.start_ns, call.end_ns);
  const std::string gap = model::duration(ending.time_ns > then_ns ? ending.time_ns - then_ns : 0);
  const bool is_running = ending.kind == read::Ending::Kind::kRunning;
  if (is_running && call.state == read::Call::State::kNeverReturned)
    return fmt::format("Thread {} has been inside {} for {}.", call.thread, what, gap);
  return fmt::format("The last GPU call was {}, which {}{}.{}", what,
                     call.succeeded() ? "succeeded"
                     : call.failed()  ? "returned " + status_text(call)
                                      : "had not returned",
                     ending.time_ns == 0 || call.state != read::Call::State::kReturned
                         ? ""
                         : fmt::format(" {} {}", gap, is_running ? "ago" : "before the ending"),
                     was_ended_by_library(ending, symbols)
                         ? fmt::format(" It was {}, not the program, that called exit.",
                                       module_that_ended(ending, symbols))
                         : "");
}

}  // namespace gputrace::diagnose
