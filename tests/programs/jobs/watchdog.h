// A thread that takes the rank down when an operation fails or lasts too long, as PyTorch's does.
#pragma once

#include <list>
#include <mutex>
#include <thread>

#include "plan.h"

class Watchdog {
 public:
  Watchdog(int rank, double timeout_seconds, std::vector<ncclComm_t> comms);

  // Call it once the operation is in the stream.
  void watch(const Operation& operation, cudaStream_t stream);
  // Never returns once the watchdog has fired, so that no aborted communicator is used.
  void stay_if_fired() { const std::lock_guard lock(mutex_); }

 private:
  struct Work {
    Operation operation;
    int number;
    cudaEvent_t end;
    double start_seconds;
  };

  void patrol(const std::stop_token& stop);
  void inspect();

  int rank_;
  double timeout_seconds_;
  std::vector<ncclComm_t> comms_;
  int issued_[kAxes] = {};
  std::mutex mutex_;
  std::list<Work> works_;
  std::jthread thread_;
};
