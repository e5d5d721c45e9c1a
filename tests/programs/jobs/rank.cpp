// One rank: its communicators, its steps and its fault. Tests find lines by their end comments.
#include <csignal>
#include <cstdlib>
#include <optional>

#include "checks.h"
#include "roles.h"
#include "seconds.h"
#include "store.h"
#include "watchdog.h"

// What nvcc emits for each kernel.
extern "C" void __cudaRegisterFunction(void**, const char*, char*, const char*, int, void*, void*,
                                       void*, void*, int*);

namespace {

// The stand-in driver knows the last two by their names.
char layer_kernel[] = "_Z5layerPf";
char endless_kernel[] = "_Z14endless_searchPf";
char faulting_kernel[] = "_Z15faulting_gatherPf";

class Rank {
 public:
  explicit Rank(const Plan& plan)
      : plan_(plan),
        options_(plan.options),
        rank_(options_.own_rank),
        store_(open_store(options_.store)) {}

  void run() {
    set_up_device();
    for (const Axis axis : {kWorld, kTensor, kData, kPipeline}) {
      if (plan_.sizes[axis] > 1) connect(axis);
    }
    if (options_.watchdog_seconds > 0) watchdog_.emplace(rank_, options_.watchdog_seconds, comms_);
    for (int step = 0; step < options_.steps; ++step) train(step);
    watchdog_.reset();
    for (ncclComm_t comm : comms_) {
      if (comm) check(ncclCommDestroy(comm));
    }
    check(cudaFree(activations_));
    check(cudaFree(gradients_));
  }

 private:
  void set_up_device() {
    const bool shares = options_.fault == Fault::kSameGpu && rank_ == options_.guilty_rank;
    if (shares) store_.has_fault_happened = true;
    check(cudaSetDevice(shares ? (rank_ + 1) % options_.ranks : rank_));
    for (char* name : {layer_kernel, endless_kernel, faulting_kernel}) {
      __cudaRegisterFunction(nullptr, name, name, name, -1, nullptr, nullptr, nullptr, nullptr,
                             nullptr);
    }
    const size_t size_bytes = kLargestCount * sizeof(float) * options_.ranks;
    for (void** buffer : {&activations_, &gradients_}) {
      check(cudaMalloc(buffer, size_bytes));
      check(cudaMemset(*buffer, 0, size_bytes));
    }
    check(cudaStreamCreate(&compute_));
    for (cudaStream_t& stream : streams_) {
      stream = compute_;
      if (plan_.has_many_streams) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    check(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
  }

  ncclUniqueId share_id(Axis axis) {
    Store::Slot& slot = store_.ids[axis][plan_.first_member(axis, rank_)];
    if (plan_.place(axis, rank_) == 0) {
      check(ncclGetUniqueId(&slot.id));
      slot.is_filled = true;
    }
    while (!slot.is_filled) sleep_seconds(0.002);
    return slot.id;
  }

  void connect(Axis axis) {
    ncclComm_t& comm = comms_[axis];
    const int size = plan_.sizes[axis], place = plan_.place(axis, rank_);
    if (plan_.is_split[axis]) {
      check(ncclCommSplit(comms_[kWorld], plan_.first_member(axis, rank_), place, &comm, nullptr));
    } else if (plan_.is_nonblocking) {
      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
      config.blocking = 0;
      check(ncclCommInitRankConfig(&comm, size, share_id(axis), place, &config));
    } else {
      check(ncclCommInitRank(&comm, size, share_id(axis), place));  // init
    }
    for (ncclResult_t state = ncclInProgress; plan_.is_nonblocking && state == ncclInProgress;) {
      sleep_seconds(0.002);
      check(ncclCommGetAsyncError(comm, &state));
      check(state);
    }
  }

  void train(int step) {
    // They differ, so that a recorder cannot fold them into one.
    for (int done = 0; done < options_.filler; ++done) launch(layer_kernel, 1 + done);
    for (Operation operation : plan_.step(rank_, step)) {
      if (watchdog_) watchdog_->stay_if_fired();
      if (operation.fault == Fault::kNone || misbehave(operation)) perform(operation);
    }
    order(streams_[kData], compute_);
    launch(layer_kernel);
    wait_for_step();
    if (watchdog_) watchdog_->stay_if_fired();
  }

  // Returns whether to go on with the operation.
  bool misbehave(Operation& operation) {
    store_.has_fault_happened = true;
    switch (operation.fault) {
      case Fault::kSkip:
      case Fault::kSkipSend:
      case Fault::kSkipReceive:
        return false;
      case Fault::kOtherCollective:
        operation.verb = operation.verb == Verb::kAllReduce ? Verb::kAllGather : Verb::kAllReduce;
        break;
      case Fault::kOtherCount:
        operation.count -= 24;
        break;
      case Fault::kOtherType:
        operation.type = operation.type == ncclFloat32 ? ncclFloat16 : ncclFloat32;
        break;
      case Fault::kOtherRoot:
        operation.root = (operation.root + 1) % plan_.sizes[operation.axis];
        break;
      case Fault::kKill:
        std::raise(SIGKILL);
        break;
      case Fault::kException:
        throw std::runtime_error("the batch has no labels");  // exception
      case Fault::kExit:
        watchdog_.reset();
        std::exit(0);
      case Fault::kStall:
        sleep_for_ever();
      case Fault::kEndlessKernel:
        launch(endless_kernel);  // endless
        break;
      case Fault::kFaultingKernel:
        launch(faulting_kernel);  // faulting
        break;
      case Fault::kSlow:
        sleep_seconds(options_.slow_seconds);
        break;
      default:
        break;
    }
    return true;
  }

  void perform(const Operation& operation) {
    cudaStream_t stream = streams_[operation.axis];
    if (!is_in_group_) {
      launch(layer_kernel);
      order(compute_, stream);
    }
    check(call_nccl(operation, comms_[operation.axis], stream));
    if (operation.verb >= Verb::kGroupStart) is_in_group_ = operation.verb == Verb::kGroupStart;
    if (is_in_group_) return;
    if (watchdog_) watchdog_->watch(operation, stream);
    if (!operation.overlaps) order(stream, compute_);
  }

  ncclResult_t call_nccl(const Operation& operation, ncclComm_t comm, cudaStream_t stream) {
    const size_t count = operation.count;
    const ncclDataType_t type = operation.type;
    const int root = operation.root;
    void* data = operation.overlaps ? gradients_ : activations_;
    switch (operation.verb) {
      case Verb::kAllReduce:
        return ncclAllReduce(data, data, count, type, ncclSum, comm, stream);  // all-reduce
      case Verb::kAllGather:
        return ncclAllGather(data, data, count, type, comm, stream);  // all-gather
      case Verb::kReduceScatter:
        return ncclReduceScatter(data, data, count, type, ncclSum, comm, stream);  // scatter
      case Verb::kBroadcast:
        return ncclBroadcast(data, data, count, type, root, comm, stream);  // broadcast
      case Verb::kReduce:
        return ncclReduce(data, data, count, type, ncclSum, root, comm, stream);  // reduce
      case Verb::kSend:
        return ncclSend(data, count, type, root, comm, stream);  // send
      case Verb::kReceive:
        return ncclRecv(data, count, type, root, comm, stream);  // receive
      case Verb::kGroupStart:
        return ncclGroupStart();
      default:
        return ncclGroupEnd();  // group
    }
  }

  void launch(const char* kernel, int blocks = 32) {
    void* arguments[] = {&activations_};
    check(cudaLaunchKernel(kernel, dim3(blocks), dim3(128), arguments, 0, compute_));
  }

  void order(cudaStream_t first, cudaStream_t second) {
    if (first == second) return;
    check(cudaEventRecord(event_, first));
    check(cudaStreamWaitEvent(second, event_));
  }

  void wait_for_step() {
    float loss = 0;
    switch (plan_.wait) {
      case Wait::kStream:
        return check(cudaStreamSynchronize(compute_));  // wait
      case Wait::kDevice:
        return check(cudaDeviceSynchronize());
      case Wait::kCopy:
        return check(cudaMemcpy(&loss, activations_, sizeof loss, cudaMemcpyDeviceToHost));
      case Wait::kEvent:
        check(cudaEventRecord(event_, compute_));
        return check(cudaEventSynchronize(event_));
      case Wait::kPoll:
        check(cudaEventRecord(event_, compute_));
        while (!has_happened(event_)) sleep_seconds(0.002);  // poll
    }
  }

  const Plan& plan_;
  const Options& options_;
  int rank_;
  Store& store_;
  void *activations_ = nullptr, *gradients_ = nullptr;
  cudaStream_t compute_ = nullptr, streams_[kAxes] = {};
  cudaEvent_t event_ = nullptr;
  std::vector<ncclComm_t> comms_ = std::vector<ncclComm_t>(kAxes);
  std::optional<Watchdog> watchdog_;
  bool is_in_group_ = false;
};

}  // namespace

int run_rank(const Plan& plan) {
  if (plan.options.own_rank < 0 || plan.options.own_rank >= plan.options.ranks) {
    throw std::invalid_argument("--store needs RANK or --as-rank, below --ranks");
  }
  Rank(plan).run();
  return 0;
}
