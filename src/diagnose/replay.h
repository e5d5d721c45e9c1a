#pragma once

#include "diagnose/diagnosis.h"
#include "diagnose/incident.h"
#include "model/polling.h"

namespace gputrace::diagnose {

// An outermost call that never returned, or a poll whose answer never changed.
struct Unreturned {
  model::CallInContext call;
  uint64_t longest_ns = 0;  // Of the earlier calls from its call site.
  std::optional<Explained> explained;
  Link link;
  std::vector<read::Call> inner_failures;
};

// When one thread last did each thing with success. No thread's verdict depends on another's.
struct ThreadHistory {
  uint64_t progress_ns = 0;
  uint64_t work_ns = 0;
  uint64_t release_ns = 0;
  uint64_t revisit_ns = 0;  // Of a call site that it had passed before its latest failure.
  uint64_t failure_ns = 0;
  uint64_t pool_ns = 0;                // When a pool last gave or refused it memory.
  uint64_t first_gap_ns = UINT64_MAX;  // The first call after missing ones; and the last.
  uint64_t last_gap_ns = 0;
  uint64_t next_number = 1;
  Incident* failing = nullptr;  // While it is inside a call that failed.
  Trials trials;
  model::Polling polling;
};

// Goes through one process's calls once, gathering its failures, what became of each, and how they
// are linked. Its memory does not grow with the number of calls.
class Replay {
 public:
  Replay(const read::Process& process, const read::Ending& ending, symbols::Symbolizer& symbols,
         Races races);
  ~Replay();

  model::Model model;
  std::unique_ptr<model::Hazards> hazards;  // Null if they are not looked for.
  Incidents incidents;
  std::vector<Unreturned> unreturned;
  std::unordered_map<uint32_t, ThreadHistory> threads;
  std::optional<read::Call> last_call;
  uint64_t nested_failures = 0;      // Inside calls that succeeded.
  bool did_work = false;             // A launch or a copy succeeded,
  bool did_gpu_work = false;         // and on a device that is not the CPU.
  std::vector<read::Call> searches;  // The first calls that looked for a driver or a device.
  std::deque<read::Call> queries;    // The latest about devices, since the last launch.
  // The limits that it reached.
  bool merged_failures = false;
  bool skipped_unreturned = false;

 private:
  using Key = std::tuple<size_t, int32_t, uint32_t, std::string_view, uint64_t>;
  struct Purpose {
    size_t index = 0;
    bool is_progress = false;
    bool asks_about_device = false;
    bool is_a_search = false;
  };
  struct CallSite {
    uint64_t first_ns = 0;
    uint64_t longest_ns = 0;
  };

  [[nodiscard]] Case case_of(const model::Operation& call) const {
    return {call, model, ending_, symbols_};
  }
  [[nodiscard]] CallSite site_of(const read::Call& call) const {
    return call.stack_id < sites_.size() ? sites_[call.stack_id] : CallSite{};
  }
  void take(const model::Operation& call, ThreadHistory& thread);
  void take_nested_failure(const read::Call& call, const ThreadHistory& thread);
  void take_success(const model::Operation& call, ThreadHistory& thread);
  void take_work(const model::Operation& call, ThreadHistory& thread);
  bool settle(Incident& incident, const Attempt& success);
  void take_failure(const model::Operation& call, ThreadHistory& thread);
  std::vector<Incident*> attempts_before(const model::Operation& tensor,
                                         const ThreadHistory& thread);
  void explain_refusal(Incident& refusal, const ThreadHistory& thread);
  void open_incident(Incident& incident, const ThreadHistory& thread);
  void take_unreturned(const model::Operation& call);
  void take_endless_polls();
  void doubt_across_gaps();

  const read::Ending& ending_;
  symbols::Symbolizer& symbols_;
  std::vector<Purpose> purposes_;                // By signature.
  std::vector<std::vector<Incident*>> watched_;  // By purpose.
  std::map<Key, Incident*> by_key_;
  std::vector<CallSite> sites_;          // By stack.
  uint64_t cpu_queue_ = 0;               // The latest that was found to be a CPU device's.
  Incident* doubtful_buffer_ = nullptr;  // It failed, and the next one may have been its retry.
};

}  // namespace gputrace::diagnose
