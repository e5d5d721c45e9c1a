// What a job does, as chosen by its seed. Every rank works out the same plan.
#pragma once

#include <nccl.h>

#include <vector>

#include "options.h"

enum Axis { kWorld, kTensor, kData, kPipeline, kAxes };

enum class Verb {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kBroadcast,
  kReduce,
  kSend,
  kReceive,
  kGroupStart,
  kGroupEnd,
};

constexpr size_t kLargestCount = 8192;

struct Operation {
  Verb verb;
  Axis axis;
  size_t count = 0;
  ncclDataType_t type = ncclFloat32;
  int root = 0;           // Or the peer.
  bool overlaps = false;  // Nothing waits for it until the end of the step.
  int period = 1;         // In steps.
  Fault fault = Fault::kNone;
};

enum class Wait { kStream, kEvent, kDevice, kCopy, kPoll };

struct Plan {
  explicit Plan(const Options& options);

  // Which of an axis's communicators a rank is in, known by its first member, and its place there.
  int first_member(Axis axis, int rank) const { return rank - place(axis, rank) * strides[axis]; }
  int place(Axis axis, int rank) const { return rank / strides[axis] % sizes[axis]; }

  // With the fault, if it is this rank's and this step's.
  std::vector<Operation> step(int rank, int number) const;
  void describe() const;

  Options options;
  int sizes[kAxes] = {1, 1, 1, 1};  // An axis of one rank has no communicator.
  int strides[kAxes] = {1, 1, 1, 1};
  bool is_split[kAxes] = {};
  bool has_many_streams = false;
  bool is_nonblocking = false;
  Wait wait = Wait::kStream;
};

const char* name_of(Verb verb);
const char* name_of(Axis axis);
