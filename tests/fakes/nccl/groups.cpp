// The stand-in NCCL's groups. A call outside any is a group of one.
#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include "library.h"

using namespace fake_nccl;

namespace {

struct SetUp {
  ncclComm_t comm;
  std::function<ncclResult_t()> work;
};

struct Group {
  int depth = 0;
  ncclResult_t status = ncclSuccess;
  std::vector<SetUp> set_ups;
  std::vector<std::vector<Operation>> kernels;
};

thread_local Group group;

// Each gets a thread, since they may be waiting for each other.
ncclResult_t run(const std::vector<SetUp>& set_ups) {
  for (const SetUp& each : set_ups)
    std::thread([each] { each.comm->state = each.work(); }).detach();
  ncclResult_t status = ncclSuccess;
  for (const SetUp& each : set_ups) {
    if (each.comm->is_blocking) wait_until([&] { return each.comm->state != ncclInProgress; });
    if (status == ncclSuccess)
      status = each.comm->is_blocking ? each.comm->state.load() : ncclInProgress;
  }
  return status;
}

ncclResult_t run_if_outside_group() {
  if (group.depth > 0) return ncclSuccess;
  const Group ended = std::exchange(group, {});
  if (ended.status != ncclSuccess) return ended.status;
  for (const auto& operations : ended.kernels) {
    if (ncclResult_t status = launch(operations)) return status;
  }
  return run(ended.set_ups);
}

}  // namespace

ncclResult_t fake_nccl::enqueue(const Operation& operation) {
  auto kernel = std::ranges::find_if(group.kernels, [&](const auto& operations) {
    return operations[0].comm == operation.comm && operations[0].stream == operation.stream;
  });
  if (kernel == group.kernels.end()) kernel = group.kernels.emplace(kernel);
  kernel->push_back(operation);
  return run_if_outside_group();
}

ncclResult_t fake_nccl::set_up(ncclComm_t comm, const std::function<ncclResult_t()>& work) {
  group.set_ups.push_back({comm, work});
  return run_if_outside_group();
}

ncclResult_t fake_nccl::spoil_group(ncclResult_t status) {
  if (group.depth > 0) group.status = status;
  return status;
}

void fake_nccl::wait_until(const std::function<bool()>& is_over) {
  while (!is_over()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (group.depth == 0) return fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  --group.depth;
  return run_if_outside_group();
}
