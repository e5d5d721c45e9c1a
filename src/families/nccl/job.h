#pragma once

#include <deque>
#include <map>

#include "model/order.h"
#include "read/ending.h"

// What the ranks of a job did together. Nothing here compares one process's clock with another's.
namespace gputrace::nccl {

struct Rank;
struct Communicator;

// The operations that a rank must issue in step with others: all of a communicator's collectives,
// or what one rank sends to another in it.
struct Channel {
  static constexpr int64_t kEveryone = -1;

  int64_t from = kEveryone;
  int64_t to = kEveryone;

  auto operator<=>(const Channel&) const = default;
  [[nodiscard]] bool is_transfer() const { return from != kEveryone; }
};

// One place in a communicator.
struct Member {
  Rank* rank = nullptr;
  Communicator* communicator = nullptr;
  uint64_t number = 0;  // Among its process's, from 1.
  int64_t index = -1;   // Its rank in the communicator, if that is known.
  uint64_t size = 0;
  Member* parent = nullptr;
  uint64_t split = 0;                       // Which of the parent's splits made it, from 1.
  std::pair<uint64_t, uint64_t> making_id;  // The thread and number of the call that did.
  std::optional<read::Call> making;
  int device = -1;
  bool is_made = false;  // NCCL has finished that call, so every other member has made it too.

  uint64_t split_count = 0;
  // How many operations it has issued, by channel and by whether it receives.
  std::map<std::pair<Channel, bool>, uint64_t> issued;
};

// The first operation of a channel on which two members disagree.
struct Difference {
  Channel channel;
  uint64_t sequence = 0;
};

struct Communicator {
  std::vector<Member*> members;
  std::map<int64_t, Member*> by_index;
  uint64_t size = 0;
  std::optional<Difference> difference;
  // For each channel, what the first member to be read did, in blocks of consecutive operations.
  static constexpr uint64_t kBlock = 64;
  std::map<std::pair<Channel, uint64_t>, std::array<uint32_t, kBlock>> shapes;
};

// A collective, a send or a receive.
struct Step {
  read::Call call;
  Member* member = nullptr;  // Null for a kernel that NCCL launched from a call that is not traced.
  std::string_view kernel;   // Only then.
  Channel channel;
  uint64_t sequence = 0;
  uint64_t serial = 0;  // Among its rank's steps.
  uint64_t group = 0;   // Those of one group start and end together.
  uint64_t stream = 0;
  model::Place place;
  std::vector<uint64_t> after;  // The serials of the latest steps that it waits for on the GPU.
  bool is_finished = false;
  bool is_stuck = false;  // It could never have finished.

  [[nodiscard]] bool receives() const { return call.has(Word::kReceives); }
};

inline uint64_t mix(uint64_t hash, uint64_t value) {
  return (hash ^ value ^ (hash >> 29U)) * 0x9e3779b97f4a7c15;
}

// Equal for two operations that NCCL can match. Some differences in type do no harm, and only count
// if `is_strict`.
uint32_t shape_of(const read::Call& step, bool is_strict);
uint64_t count_of(const read::Call& step);
uint64_t bytes_of(const read::Call& step);

struct Rank {
  uint64_t number = 0;
  const read::Process* process = nullptr;
  read::Ending ending;
  std::deque<Member> members;
  std::deque<Step> steps;            // The latest, oldest first.
  std::vector<read::Call> evidence;  // Other calls that all this was read from.

  // The rest is as it stood at the ending; or when the rank gave up on its communicators, since
  // that frees whatever was waiting.
  std::optional<read::Call> wait;  // What a thread that works was inside, or polling.
  bool is_watched = false;         // Some other thread was polling.
  bool ended_on_watchdog = false;
  std::optional<read::Call> gave_up;
  std::optional<read::Call> last_call;
  // By CUPTI's records, where its GPU had stopped: at a step, or at a kernel of its own before
  // that.
  bool gpu_is_at_step = false;
  std::optional<read::Call> unfinished_launch;
  std::string_view unfinished_kernel;
  uint64_t until_ns = 0;
  uint64_t longest_gap_ns = 0;  // Between two of its steps.
  bool uses_graphs = false;
  int device = -1;  // Of its latest work.

  [[nodiscard]] const Member* making() const;
  [[nodiscard]] const Step* first_stuck() const;
  [[nodiscard]] const Step* first_unfinished() const;
  // How long it has had no answer.
  [[nodiscard]] uint64_t waited_ns() const;
};

struct Job {
  std::deque<Rank> ranks;  // In order.
  std::deque<Communicator> communicators;
  std::vector<uint64_t> unseen_ranks;
  std::vector<const read::Process*> launchers;

  // Has no ranks if the run is no job.
  explicit Job(std::span<const read::Ending> endings);

  [[nodiscard]] Rank* rank_numbered(uint64_t number);
};

// Goes through a rank's calls. Its members must have their communicators.
void read_history(Rank& rank);
// Each member's call for the communicator's first difference, where the trace still has it.
std::vector<Step> steps_that_differ(const Communicator& communicator);

}  // namespace gputrace::nccl
