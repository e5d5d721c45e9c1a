// A stand-in for NCCL on the stand-in driver, following nccl.h of 2.28. Its ranks are real
// processes, or devices of one, that meet in shared memory. No data moves. An operation launches a
// kernel that ends when the other ranks' kernels have come to the same operation, and never if they
// differ. Unlike the real one it buffers nothing, so a send always waits for its receive.
//
//   FAKE_NCCL_VERSION=22809    what ncclGetVersion says
//   FAKE_NCCL_NOTICES_DEATH=1  a peer that died or aborted is an asynchronous ncclRemoteError
//
// Of NVIDIA's own variables it reads NCCL_HOSTID: ranks that differ in it never share a GPU.
//
// This file has the state that the functions share.
#pragma once

#include <cuda.h>
#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop

#include <functional>
#include <map>
#include <vector>

#include "room.h"

// Never freed, so a stale handle is always refused.
struct ncclComm {  // NOLINT(readability-identifier-naming)
  // How far this rank is in one of its channels.
  struct Progress {
    uint64_t issued = 0, ended = 0;
  };

  bool is_blocking = true;
  CUcontext context = nullptr;
  int device = 0;
  int rank = 0;
  int size = 0;
  std::string name;
  fake_nccl::Room* room = nullptr;

  std::atomic<ncclResult_t> state = ncclInProgress;
  std::atomic<bool> is_closed = false;
  std::atomic<int> running_kernels = 0;
  uint64_t splits = 0;
  Progress collectives, sends[fake_nccl::kMaxRanks], receives[fake_nccl::kMaxRanks];
  CUmodule module = nullptr;
  std::map<std::string, CUfunction> kernels;
};

namespace fake_nccl {

enum class Kind { kAllReduce, kReduce, kBroadcast, kAllGather, kReduceScatter, kSend, kRecv };

struct Operation {
  Kind kind;
  size_t count;
  ncclDataType_t type;
  ncclRedOp_t reduction;
  int root;  // Or the peer.
  ncclComm_t comm;
  CUstream stream;
};

const char* name_of(Kind kind);

// Keeps the text for ncclGetLastError, and returns the status.
[[gnu::format(printf, 2, 3)]] ncclResult_t fail(ncclResult_t status, const char* format, ...);
ncclResult_t check_cuda(CUresult status);
ncclResult_t check_pointer(const void* pointer, const char* function, const char* argument);
ncclResult_t check_open(ncclComm_t comm, const char* function);
ncclResult_t check_ready(ncclComm_t comm, const char* function);

// One kernel for all of these, which share a communicator and a stream.
ncclResult_t launch(const std::vector<Operation>& operations);

// Each does its work now, or leaves it to the end of the thread's group.
ncclResult_t enqueue(const Operation& operation);
ncclResult_t set_up(ncclComm_t comm, const std::function<ncclResult_t()>& work);
// A group in which a call failed does nothing.
ncclResult_t spoil_group(ncclResult_t status);

void wait_until(const std::function<bool()>& is_over);

}  // namespace fake_nccl
