#include "families/nccl/fates.h"

#include <algorithm>
#include <csignal>

#include "diagnose/last_words.h"
#include "diagnose/python_threads.h"
#include "diagnose/ties.h"
#include "symbols/python_frames.h"

namespace gputrace::nccl {
namespace {

using diagnose::Exception;
using Kind = read::Ending::Kind;

std::string last_words(const Rank& rank) {
  const std::optional<Exception> exception = Exception::of(rank.ending);
  return exception ? lower_case(exception->type + " " + std::string(exception->text)) : "";
}

bool speak_of_other_ranks(std::string_view words) {
  return contains_any(words, {"nccl", "gloo", "collective", "distbackend", "distnetwork",
                              "diststore", "tcpstore", "c10d", "barrier"}) &&
         contains_any(words, {"timeout", "timed out", "peer", "remote", "connection", "abort",
                              "broken pipe", "socket"}) &&
         !contains(words, "no socket interface");
}

}  // namespace

symbols::Frames last_frames(const Rank& rank, symbols::Symbolizer& symbols) {
  if (rank.ending.kind == Kind::kRunning) return diagnose::python_frames_now(*rank.process);
  return rank.ended_on_watchdog ? symbols::Frames()
                                : diagnose::frames_of_ending(rank.ending, symbols);
}

bool waits_on_host(const Rank& rank, symbols::Symbolizer& symbols) {
  if (rank.ending.is_own_doing()) return speak_of_other_ranks(last_words(rank));
  const symbols::Frames frames = last_frames(rank, symbols);
  // What the user's code has called, and not what called it.
  const symbols::Frame* own = symbols::users_frame(frames);
  return own != nullptr && std::any_of(frames.data(), own + 1, [](const symbols::Frame& frame) {
           return frame.file.ends_with("/distributed_c10d.py") ||
                  contains_any(frame.module, {"/libmpi", "/libgloo", "/mpi4py/"});
         });
}

bool has_timed_out(const Rank& rank) {
  if (const std::string words = last_words(rank); !words.empty())
    return speak_of_other_ranks(words) && contains_any(words, {"timeout", "timed out"});
  const bool was_waiting = rank.wait || rank.is_watched;
  return was_waiting && (rank.gave_up ? rank.gave_up->is_any({"ncclCommAbort"})
                                      : rank.ending.is_bad() && rank.ending.is_own_doing());
}

Fate fate_of(const Rank& rank, symbols::Symbolizer& symbols) {
  const read::Ending& ending = rank.ending;
  if (ending.kind == Kind::kRunning) return Fate::kRunning;
  const bool was_told = rank.gave_up && rank.gave_up->has(Word::kReports);
  if (was_told || (rank.gave_up && rank.wait)) return Fate::kGaveUp;
  if (ending.kind == Kind::kUnknown || ending.signal == SIGKILL) return Fate::kKilled;
  if (!ending.is_own_doing()) return Fate::kStopped;
  if (!ending.is_bad()) return Fate::kLeft;
  const std::string words = last_words(rank);
  // A handler for the launcher's signal raises, or exits as a shell would report the signal.
  if (contains_any(words, {"keyboardinterrupt", "signalexception"}) ||
      (ending.kind == Kind::kExit &&
       (ending.status == 128 + SIGTERM || ending.status == 128 + SIGINT)))
    return Fate::kStopped;
  if (!words.empty()) return waits_on_host(rank, symbols) ? Fate::kGaveUp : Fate::kDied;
  return ending.gave_up() && (rank.wait || rank.ended_on_watchdog) ? Fate::kGaveUp : Fate::kDied;
}

}  // namespace gputrace::nccl
