// The stand-in NCCL's kernels: their names, and when they end.
#include <algorithm>
#include <memory>

#include "../driver/waiting_kernel.h"
#include "library.h"

using namespace fake_nccl;

namespace {

struct Type {
  size_t size_bytes;
  const char* in_kernel_name;  // Signed integers use the kernels of the unsigned.
};
constexpr Type kTypes[ncclNumTypes] = {{1, "u8"},  {1, "u8"},   {4, "u32"},    {4, "u32"},
                                       {8, "u64"}, {8, "u64"},  {2, "f16"},    {4, "f32"},
                                       {8, "f64"}, {2, "bf16"}, {1, "f8e4m3"}, {1, "f8e5m2"}};

// The real one has kernels named only for sums, and uses them for the other reductions too.
std::string symbol_for(const Operation& operation) {
  std::string name = "ncclDevKernel_";
  if (operation.kind >= Kind::kSend) {
    name += "SendRecv";
  } else {
    name += name_of(operation.kind);
    if (operation.kind != Kind::kBroadcast && operation.kind != Kind::kAllGather) {
      name.append("_Sum_").append(kTypes[operation.type].in_kernel_name);
    }
    name += "_RING_LL";
  }
  return std::string("_Z").append(std::to_string(name.size())) + name +
         "24ncclDevKernelArgsStorageILm4096EE";
}

// One operation, as its kernel sees it.
class Meeting {
 public:
  explicit Meeting(const Operation& operation) {
    ncclComm& comm = *operation.comm;
    Seat* seats = comm.room->seats;
    const int peer = operation.root;
    note_ = operation.count * kTypes[operation.type].size_bytes;
    if (operation.kind == Kind::kSend) {
      progress_ = &comm.sends[peer];
      own_ = &seats[comm.rank].sends[peer];
      others_ = {&seats[peer].receives[comm.rank]};
    } else if (operation.kind == Kind::kRecv) {
      progress_ = &comm.receives[peer];
      own_ = &seats[comm.rank].receives[peer];
      others_ = {&seats[peer].sends[comm.rank]};
    } else {
      progress_ = &comm.collectives;
      own_ = &seats[comm.rank].collectives;
      for (int rank = 0; rank < comm.size; ++rank) others_.push_back(&seats[rank].collectives);
      note_ = ((operation.count * kMaxRanks + operation.root) * ncclNumTypes + operation.type) * 8 +
              static_cast<int>(operation.kind);
    }
    number_ = progress_->issued++;
  }

  bool try_to_end() {
    if (progress_->ended != number_) return progress_->ended > number_;
    own_->post(number_, note_);
    const bool agree = std::ranges::all_of(others_, [&](const Channel* other) {
      return other->has_posted(number_) && other->note(number_) == note_;
    });
    if (agree) ++progress_->ended;
    return agree;
  }

 private:
  ncclComm::Progress* progress_;
  Channel* own_;
  std::vector<const Channel*> others_;
  uint64_t number_, note_;
};

// It lives for as long as the driver has it.
class Kernel {
 public:
  explicit Kernel(const std::vector<Operation>& operations)
      : comm_(operations[0].comm), meetings_(operations.begin(), operations.end()) {
    ++comm_->running_kernels;
  }
  Kernel(const Kernel&) = delete;
  ~Kernel() { --comm_->running_kernels; }

  bool try_to_end() {
    if (comm_->is_closed) return true;
    bool has_ended = true;
    for (Meeting& meeting : meetings_) has_ended = meeting.try_to_end() && has_ended;
    return has_ended;
  }

 private:
  ncclComm_t comm_;
  std::vector<Meeting> meetings_;
};

CUresult launch_in_context(const std::vector<Operation>& operations) {
  ncclComm& comm = *operations[0].comm;
  if (!comm.module) {
    if (CUresult status = cuModuleLoadData(&comm.module, fake_cuda::kWaitingImage)) return status;
  }
  const std::string symbol = symbol_for(operations[0]);
  CUfunction& function = comm.kernels[symbol];
  if (!function) {
    if (CUresult status = cuModuleGetFunction(&function, comm.module, symbol.c_str()))
      return status;
  }
  fake_cuda::HasEnded has_ended = [kernel = std::make_shared<Kernel>(operations)] {
    return kernel->try_to_end();
  };
  void* arguments[] = {&has_ended};
  return cuLaunchKernel(function, 2, 1, 1, 544, 1, 1, 0, operations[0].stream, arguments, nullptr);
}

}  // namespace

ncclResult_t fake_nccl::launch(const std::vector<Operation>& operations) {
  CUcontext current = nullptr;
  cuCtxGetCurrent(&current);
  CUcontext wanted = operations[0].comm->context;
  if (current != wanted) cuCtxSetCurrent(wanted);
  const CUresult status = launch_in_context(operations);
  if (current != wanted) cuCtxSetCurrent(current);
  return check_cuda(status);
}
