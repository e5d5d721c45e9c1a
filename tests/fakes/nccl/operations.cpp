// The stand-in NCCL's collectives, sends and receives, as far as their arguments.
#include "library.h"

using namespace fake_nccl;

namespace {

ncclResult_t check(const Operation& operation) {
  const char* name = name_of(operation.kind);
  if (ncclResult_t status = check_ready(operation.comm, name)) return status;
  if (operation.root < 0 || operation.root >= operation.comm->size) {
    return fail(ncclInvalidArgument, "%s : invalid root %d (root should be in the 0..%d range)",
                name, operation.root, operation.comm->size);
  }
  if (static_cast<unsigned>(operation.type) >= ncclNumTypes) {
    return fail(ncclInvalidArgument, "%s : invalid type %d", name, operation.type);
  }
  if (static_cast<unsigned>(operation.reduction) >= ncclNumOps) {
    return fail(ncclInvalidArgument, "%s : invalid reduction operation %d", name,
                operation.reduction);
  }
  return ncclSuccess;
}

ncclResult_t issue(const Operation& operation) {
  if (ncclResult_t status = check(operation)) return spoil_group(status);
  // The real one launches nothing for a collective that is empty or has one rank.
  const bool is_trivial = operation.count == 0 || operation.comm->size == 1;
  return is_trivial && operation.kind < Kind::kSend ? ncclSuccess : enqueue(operation);
}

}  // namespace

const char* fake_nccl::name_of(Kind kind) {
  constexpr const char* kNames[] = {"AllReduce",     "Reduce", "Broadcast", "AllGather",
                                    "ReduceScatter", "Send",   "Recv"};
  return kNames[static_cast<int>(kind)];
}

ncclResult_t ncclAllReduce(const void*, void*, size_t count, ncclDataType_t type, ncclRedOp_t op,
                           ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kAllReduce, count, type, op, 0, comm, stream});
}

ncclResult_t ncclReduce(const void*, void*, size_t count, ncclDataType_t type, ncclRedOp_t op,
                        int root, ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kReduce, count, type, op, root, comm, stream});
}

ncclResult_t ncclBroadcast(const void*, void*, size_t count, ncclDataType_t type, int root,
                           ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kBroadcast, count, type, ncclSum, root, comm, stream});
}

ncclResult_t ncclBcast(void*, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return issue({Kind::kBroadcast, count, type, ncclSum, root, comm, stream});
}

ncclResult_t ncclAllGather(const void*, void*, size_t count, ncclDataType_t type, ncclComm_t comm,
                           cudaStream_t stream) {
  return issue({Kind::kAllGather, count, type, ncclSum, 0, comm, stream});
}

ncclResult_t ncclReduceScatter(const void*, void*, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return issue({Kind::kReduceScatter, count, type, op, 0, comm, stream});
}

ncclResult_t ncclSend(const void*, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return issue({Kind::kSend, count, type, ncclSum, peer, comm, stream});
}

ncclResult_t ncclRecv(void*, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return issue({Kind::kRecv, count, type, ncclSum, peer, comm, stream});
}
