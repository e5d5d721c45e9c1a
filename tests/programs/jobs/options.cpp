#include "options.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string_view>
#include <variant>

namespace {

constexpr char kUsage[] = R"(A job of several ranks on the stand-in NCCL, with its own launcher.

  --ranks 4       how many processes; rank N uses device N
  --seed 0        chooses communicators, operations and streams; with 0, one all-reduce a step
  --steps 6
  --filler 0      more launches in each step, to make a trace wrap
  --poll          wait by polling an event, whatever the seed chose
  --nonblocking   make nonblocking communicators, whatever the seed chose
  --watchdog S    a thread aborts the rank when an operation has taken S seconds

  --fault KIND    skip other-collective other-count other-type other-root swap skip-send
                  skip-receive kill exception exit stall endless-kernel faulting-kernel
                  same-gpu (that of the next rank) slow (in every step)
  --rank 1        where
  --step 2        when, from 0
  --slow 0.1      the seconds that a slow rank loses in a step
  --describe      print what that rank does in that step, and run nothing

  --limit S       stop the ranks S seconds after the fault, or after the start if there is none
  --grace 0.1     stop the ranks this long after one has ended badly
  --leave         never stop them
  --no-rank-env   set no RANK, LOCAL_RANK or WORLD_SIZE
  --store FILE    be one rank under another launcher: RANK, or --as-rank N. FILE must be new

The status is 1 if a rank ended badly, and 124 at the limit.
)";

// In the order of Fault.
constexpr std::string_view kFaults[] = {
    "none",  "skip",           "other-collective", "other-count", "other-type", "other-root",
    "swap",  "skip-send",      "skip-receive",     "kill",        "exception",  "exit",
    "stall", "endless-kernel", "faulting-kernel",  "same-gpu",    "slow"};

[[noreturn]] void refuse() {
  std::fputs(kUsage, stderr);
  std::exit(2);
}

const char* value_after(char**& word) {
  if (!*++word) refuse();
  return *word;
}

void read(char**&, bool* place) { *place = true; }
void read(char**& word, int* place) { *place = std::atoi(value_after(word)); }
void read(char**& word, double* place) { *place = std::atof(value_after(word)); }
void read(char**& word, std::string* place) { *place = value_after(word); }

void read(char**& word, Fault* place) {
  const auto* found = std::ranges::find(kFaults, std::string_view(value_after(word)));
  if (found == std::end(kFaults)) refuse();
  *place = static_cast<Fault>(found - kFaults);
}

}  // namespace

Options read_options(char** arguments) {
  Options options;
  const std::map<std::string_view, std::variant<bool*, int*, double*, std::string*, Fault*>>
      places = {{"--ranks", &options.ranks},
                {"--seed", &options.seed},
                {"--steps", &options.steps},
                {"--filler", &options.filler},
                {"--poll", &options.polls},
                {"--nonblocking", &options.is_nonblocking},
                {"--watchdog", &options.watchdog_seconds},
                {"--fault", &options.fault},
                {"--rank", &options.guilty_rank},
                {"--step", &options.faulty_step},
                {"--slow", &options.slow_seconds},
                {"--describe", &options.only_describes},
                {"--limit", &options.limit_seconds},
                {"--grace", &options.grace_seconds},
                {"--leave", &options.leaves_ranks},
                {"--no-rank-env", &options.hides_ranks},
                {"--store", &options.store},
                {"--as-rank", &options.own_rank}};
  for (char** word = arguments + 1; *word; ++word) {
    const auto found = places.find(*word);
    if (found == places.end()) refuse();
    std::visit([&](auto* place) { read(word, place); }, found->second);
  }
  const bool can_happen = options.guilty_rank >= 0 && options.guilty_rank < options.ranks &&
                          options.faulty_step >= 0 && options.faulty_step < options.steps;
  if (options.ranks < 2 || options.ranks > kMostRanks) refuse();
  if (options.fault != Fault::kNone && !can_happen) refuse();
  if (const char* rank = std::getenv("RANK"); rank && options.own_rank < 0) {
    options.own_rank = std::atoi(rank);
  }
  return options;
}
