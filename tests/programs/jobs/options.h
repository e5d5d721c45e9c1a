// The command line of the job, which its launcher and its ranks all read.
#pragma once

#include <string>

constexpr int kMostRanks = 64;

enum class Fault {
  kNone,
  // In place of an operation.
  kSkip,
  kOtherCollective,
  kOtherCount,
  kOtherType,
  kOtherRoot,
  kSwap,
  kSkipSend,
  kSkipReceive,
  // Before an operation.
  kKill,
  kException,
  kExit,
  kStall,
  kEndlessKernel,
  kFaultingKernel,
  // From the start.
  kSameGpu,
  kSlow,
};

struct Options {
  int ranks = 4;
  int seed = 0;
  int steps = 6;
  int filler = 0;
  Fault fault = Fault::kNone;
  int guilty_rank = 1;
  int faulty_step = 2;
  double slow_seconds = 0.1;
  double watchdog_seconds = 0;
  double limit_seconds = 0;
  double grace_seconds = 0.1;
  bool polls = false;
  bool is_nonblocking = false;
  bool leaves_ranks = false;
  bool hides_ranks = false;
  bool only_describes = false;
  std::string store;
  int own_rank = -1;
};

// Exits with the usage if the command line is wrong.
Options read_options(char** arguments);
