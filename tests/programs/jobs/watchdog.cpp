#include "watchdog.h"

#include <cstdio>
#include <cstdlib>

#include "checks.h"
#include "seconds.h"

Watchdog::Watchdog(int rank, double timeout_seconds, std::vector<ncclComm_t> comms)
    : rank_(rank),
      timeout_seconds_(timeout_seconds),
      comms_(std::move(comms)),
      thread_([this](const std::stop_token& stop) { patrol(stop); }) {}

void Watchdog::watch(const Operation& operation, cudaStream_t stream) {
  cudaEvent_t end = nullptr;
  check(cudaEventCreateWithFlags(&end, cudaEventDisableTiming));
  check(cudaEventRecord(end, stream));
  const std::lock_guard lock(mutex_);
  works_.push_back({operation, ++issued_[operation.axis], end, now_seconds()});
}

void Watchdog::patrol(const std::stop_token& stop) {
  int device = 0;
  check(ncclCommCuDevice(comms_[kWorld], &device));
  check(cudaSetDevice(device));
  for (; !stop.stop_requested(); sleep_seconds(0.05)) {
    const std::lock_guard lock(mutex_);
    try {
      inspect();
    } catch (const std::runtime_error& error) {
      std::fprintf(stderr, "[Rank %d] %s\n", rank_, error.what());
      for (ncclComm_t comm : comms_) {
        if (comm) ncclCommAbort(comm);
      }
      std::abort();
    }
  }
}

void Watchdog::inspect() {
  for (auto work = works_.begin(); work != works_.end();) {
    ncclResult_t error = ncclSuccess;
    check(ncclCommGetAsyncError(comms_[work->operation.axis], &error));
    check(error);
    const double seconds = now_seconds() - work->start_seconds;
    if (has_happened(work->end)) {
      check(cudaEventDestroy(work->end));
      work = works_.erase(work);
    } else if (seconds < timeout_seconds_) {
      ++work;
    } else {
      char text[256];
      std::snprintf(text, sizeof text,
                    "Watchdog caught collective operation timeout: WorkNCCL(SeqNum=%d, OpType=%s, "
                    "NumelIn=%zu, NumelOut=%zu, Timeout(ms)=%.0f) ran for %.0f milliseconds "
                    "before timing out.",
                    work->number, name_of(work->operation.verb), work->operation.count,
                    work->operation.count, timeout_seconds_ * 1000, seconds * 1000);
      throw std::runtime_error(text);
    }
  }
}
