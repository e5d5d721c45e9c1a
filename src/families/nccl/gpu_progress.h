#pragma once

#include "families/nccl/job.h"

namespace gputrace::nccl {

// How far a rank's GPU had come through its launches, by CUPTI's record of each kernel that ended.
class GpuProgress {
 public:
  // For each outermost call, once the order has taken it in.
  void apply(const model::Operation& call, const model::Order& order);
  // Tells the rank where its GPU had stopped, if the records show that.
  void find_place(Rank& rank, const model::Order& order) const;

 private:
  struct Launch {
    read::Call call;
    std::string_view kernel;
    model::Place place;
    uint64_t launcher = 0;  // The call that CUPTI puts its kernel down to.
    bool is_step = false;
  };

  std::deque<Launch> launches_;
  bool has_forgotten_ = false;
};

}  // namespace gputrace::nccl
