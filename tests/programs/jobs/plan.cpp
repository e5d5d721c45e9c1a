#include "plan.h"

#include <cstdio>
#include <cstdlib>
#include <random>

namespace {

// The standard's distributions may differ between libraries, and a seed must mean one job.
class Dice {
 public:
  Dice(int seed, int use) {
    std::seed_seq both{seed, use};
    engine_.seed(both);
  }
  int below(size_t limit) { return static_cast<int>(engine_() % limit); }
  bool one_in(int cases) { return below(cases) == 0; }
  int divisor_of(int number) {
    for (;;) {
      if (const int tried = 1 + below(number); number % tried == 0) return tried;
    }
  }

 private:
  std::mt19937 engine_;
};

// One step of training. All ranks throw the dice alike, whatever their places.
class StepWriter {
 public:
  StepWriter(const Plan& plan, int rank) : plan_(plan), rank_(rank), dice_(plan.options.seed, 1) {}

  std::vector<Operation> write() {
    add(draw(kWorld, Verb::kBroadcast));
    pass(+1);
    pass(-1);
    if (plan_.sizes[kPipeline] == 1) exchange_in_ring();
    reduce_gradients();
    Operation metrics = draw(kWorld, Verb::kReduce);
    metrics.period = 2 + dice_.below(2);
    add(metrics);
    // These two share ranks, so a rank that swaps them makes a cycle.
    const Axis inner = plan_.sizes[kTensor] > 1 ? kTensor
                       : plan_.sizes[kData] > 1 ? kData
                                                : kPipeline;
    add(draw(inner, Verb::kAllReduce));
    add(draw(kWorld, Verb::kAllReduce));
    return operations_;
  }

 private:
  Operation draw(Axis axis, Verb verb) {
    constexpr ncclDataType_t kTypes[] = {ncclFloat32, ncclFloat16, ncclBfloat16};
    Operation drawn{verb, axis, size_t{128} << dice_.below(6), kTypes[dice_.below(3)]};
    if (verb == Verb::kBroadcast || verb == Verb::kReduce)
      drawn.root = dice_.below(plan_.sizes[axis]);
    return drawn;
  }

  Operation draw_unrooted(Axis axis) { return draw(axis, static_cast<Verb>(dice_.below(3))); }

  void add(const Operation& operation) {
    if (plan_.sizes[operation.axis] > 1) operations_.push_back(operation);
  }

  void add_transfer(Operation like, Verb verb, int peer) {
    like.verb = verb;
    like.root = peer;
    if (peer >= 0 && peer < plan_.sizes[like.axis]) add(like);
  }

  void pass(int direction) {
    const int stage = plan_.place(kPipeline, rank_);
    const Operation activations = draw(kPipeline, Verb::kSend);
    add_transfer(activations, Verb::kReceive, stage - direction);
    for (int layers = 1 + dice_.below(3); layers > 0; --layers) add(draw_unrooted(kTensor));
    add_transfer(activations, Verb::kSend, stage + direction);
  }

  void exchange_in_ring() {
    const int size = plan_.sizes[kWorld];
    const Operation block = draw(kWorld, Verb::kSend);
    add({Verb::kGroupStart, kWorld});
    add_transfer(block, Verb::kSend, (rank_ + 1) % size);
    add_transfer(block, Verb::kReceive, (rank_ + size - 1) % size);
    add({Verb::kGroupEnd, kWorld});
  }

  void reduce_gradients() {
    const bool is_grouped = dice_.one_in(3);
    const bool overlaps = !is_grouped && dice_.one_in(2);
    if (is_grouped) add({Verb::kGroupStart, kData});
    for (int buckets = 1 + dice_.below(3); buckets > 0; --buckets) {
      Operation bucket = draw_unrooted(kData);
      bucket.overlaps = overlaps;
      add(bucket);
    }
    if (is_grouped) add({Verb::kGroupEnd, kData});
  }

  const Plan& plan_;
  int rank_;
  Dice dice_;
  std::vector<Operation> operations_;
};

bool suits(Fault fault, Verb verb) {
  switch (fault) {
    case Fault::kOtherRoot:
      return verb == Verb::kBroadcast || verb == Verb::kReduce;
    case Fault::kSkipSend:
      return verb == Verb::kSend;
    case Fault::kSkipReceive:
      return verb == Verb::kReceive;
    default:
      return verb < (fault < Fault::kKill ? Verb::kSend : Verb::kGroupStart);
  }
}

void mark_fault(const Options& options, std::vector<Operation>& operations) {
  std::vector<Operation*> suitable;
  for (Operation& each : operations) {
    if (suits(options.fault, each.verb)) suitable.push_back(&each);
  }
  if (suitable.size() < (options.fault == Fault::kSwap ? 2 : 1)) {
    std::fputs("job: this fault needs a seed\n", stderr);
    std::exit(2);
  }
  if (options.fault == Fault::kSwap) {
    std::swap(operations.end()[-2], operations.back());
    operations.end()[-2].fault = options.fault;
  } else {
    suitable[Dice(options.seed, 2).below(suitable.size())]->fault = options.fault;
  }
}

}  // namespace

Plan::Plan(const Options& options) : options(options) {
  sizes[kWorld] = options.ranks;
  if (options.seed != 0) {
    Dice dice(options.seed, 0);
    sizes[kTensor] = dice.divisor_of(options.ranks);
    sizes[kData] = dice.divisor_of(options.ranks / sizes[kTensor]);
    strides[kData] = sizes[kTensor];
    strides[kPipeline] = sizes[kTensor] * sizes[kData];
    sizes[kPipeline] = options.ranks / strides[kPipeline];
    for (const Axis axis : {kTensor, kData, kPipeline}) is_split[axis] = dice.one_in(2);
    has_many_streams = dice.one_in(2);
    is_nonblocking = dice.one_in(4);
    wait = static_cast<Wait>(dice.below(5));
  }
  if (options.polls) wait = Wait::kPoll;
  if (options.is_nonblocking) is_nonblocking = true;
}

std::vector<Operation> Plan::step(int rank, int number) const {
  std::vector<Operation> operations = {{Verb::kAllReduce, kWorld, 1024}};
  if (options.seed != 0) operations = StepWriter(*this, rank).write();
  std::erase_if(operations, [&](const Operation& each) { return number % each.period != 0; });
  const bool is_now = number == options.faulty_step || options.fault == Fault::kSlow;
  if (rank == options.guilty_rank && is_now) mark_fault(options, operations);
  return operations;
}

void Plan::describe() const {
  constexpr const char* kWaits[] = {"stream", "event", "device", "copy", "poll"};
  for (const Axis axis : {kWorld, kTensor, kData, kPipeline}) {
    std::printf("%s: %d%s\n", name_of(axis), sizes[axis], is_split[axis] ? ", split" : "");
  }
  std::printf("streams: %s\nwait: %s\nblocking: %s\n", has_many_streams ? "many" : "one",
              kWaits[static_cast<int>(wait)], is_nonblocking ? "no" : "yes");
  for (const Operation& each : step(options.guilty_rank, options.faulty_step)) {
    std::printf("%s %s count=%zu type=%d root=%d%s%s\n", name_of(each.verb), name_of(each.axis),
                each.count, each.type, each.root, each.overlaps ? " overlaps" : "",
                each.fault == Fault::kNone ? "" : " FAULT");
  }
}

const char* name_of(Verb verb) {
  constexpr const char* kNames[] = {"ALLREDUCE", "ALLGATHER", "REDUCE_SCATTER",
                                    "BROADCAST", "REDUCE",    "SEND",
                                    "RECV",      "GROUP",     "COALESCED"};
  return kNames[static_cast<int>(verb)];
}

const char* name_of(Axis axis) {
  constexpr const char* kNames[] = {"world", "tensor", "data", "pipeline"};
  return kNames[axis];
}
