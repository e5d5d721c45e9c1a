#pragma once

#include <map>
#include <set>

#include "model/objects.h"

namespace gputrace::model {

// Launches from one place of one kernel, which may still have been running.
struct Unfinished {
  read::Call latest;
  uint64_t count = 0;
};

// Work that was accepted and is known to have failed, from its event or from GPUTRACE_SYNC.
struct FailedWork {
  read::Call call;
  int64_t status = 0;  // OpenCL's, or the CUDA driver's.
};

// Follows launches until a clean synchronisation covers them. Whatever is left when a kernel faults
// is a suspect. Where it is unsure what a synchronisation covers, it keeps the suspect.
class InFlight {
 public:
  void apply(const read::Call& call, const Objects& objects);

  // Oldest first. For CUDA, only those in the context that `observer`'s thread is using, and none
  // that CUPTI saw finish.
  [[nodiscard]] std::vector<Unfinished> suspects(bool opencl, uint32_t observer) const;

  // The first.
  [[nodiscard]] const std::optional<FailedWork>& failed_work() const { return failed_work_; }
  // Whether one of the program's own calls has failed since.
  [[nodiscard]] bool fault_was_reported() const { return fault_was_reported_; }
  // The latest clSetUserEventStatus that cancelled what waited for it.
  [[nodiscard]] const std::optional<read::Call>& cancellation() const { return cancellation_; }

 private:
  struct Queue {
    bool opencl = false;
    uint64_t context = 0;
    uint64_t stream = 0;

    auto operator<=>(const Queue&) const = default;
  };
  // All that a queue had been given by some time.
  struct Mark {
    Queue queue;
    uint64_t time_ns = 0;
  };
  using Site = std::tuple<size_t, uint32_t, uint64_t>;  // Signature, stack and kernel.

  [[nodiscard]] uint64_t context_of(uint32_t thread) const;
  [[nodiscard]] Queue queue_of(const read::Call& call) const;
  [[nodiscard]] std::map<Queue, uint64_t> seen_to_finish() const;
  void add_launch(const read::Call& call);
  void follow_launch(const read::Call& call, const Objects& objects);
  void finish(Mark mark);
  void finish_context(uint64_t context, uint64_t until_ns);
  void finish_stream(const read::Call& wait, const Objects& objects);
  void finish_command(const read::Call& command, const Objects& objects);
  void follow_opencl(const read::Call& call, const Objects& objects);
  void follow_cuda(const read::Call& call, const Objects& objects);
  void follow_cuda_order(std::string_view verb, const read::Call& call);

  std::map<Queue, std::map<Site, Unfinished>> queues_;
  // For a queue and another that it was told to wait for: when it was told, and up to what time.
  std::map<Queue, std::map<Queue, std::pair<uint64_t, uint64_t>>> awaited_;
  std::map<uint32_t, std::vector<uint64_t>> context_stacks_;
  std::map<uint64_t, uint64_t> library_streams_;  // By cuDNN or cuBLAS handle.
  std::map<uint64_t, Mark> cuda_events_;
  std::map<uint64_t, uint64_t> captures_;  // For each stream in one, the stream where it began.
  std::set<uint32_t> threads_that_saw_the_fault_;
  std::optional<FailedWork> failed_work_;
  std::optional<read::Call> cancellation_;
  std::optional<bool> launches_block_;
  bool fault_was_reported_ = false;
};

// Whether CUDA_LAUNCH_BLOCKING makes each launch wait for its kernel.
bool launches_block(const read::Process& process);

}  // namespace gputrace::model
