#pragma once

#include <algorithm>
#include <csignal>

#include "support/trace_builder.h"

namespace gputrace::testing {

// The traces of a job's ranks, each of which has joined one communicator of them all.
class MadeUpJob {
 public:
  static constexpr uint64_t kWorld = 0x100;
  static constexpr int kFloat = 7;

  explicit MadeUpJob(int size) {
    for (int rank = 0; rank < size; ++rank) {
      ranks_.emplace_back().trace.fact("process", {{"pid", 100 + rank},
                                                   {"host", "node" + std::to_string(rank / 8)},
                                                   {"run", "made-up"},
                                                   {"rank", rank},
                                                   {"world_size", size}});
      (*this)[rank].call("cudaSetDevice", {{"device", rank % 8}});
      ranks_.back().call_count = 1;
      join(rank, kWorld, rank, size);
    }
  }

  TraceBuilder& operator[](int rank) { return at(rank).trace; }

  // Communicators must be made before anything else is called. The handle is also the id.
  void join(int rank, uint64_t handle, int index, int size, std::optional<int> status = 0) {
    Rank& own = at(rank);
    const uint64_t number = ++own.call_count - 1;
    own.trace.fact("communicator", {{"number", number},
                                    {"made_on", 1},
                                    {"made_by", own.call_count},
                                    {"digest", std::to_string(handle)},
                                    {"rank", index},
                                    {"size", size}});
    own.trace.enter("ncclCommInitRank", {{"comm", handle}, {"nranks", size}, {"rank", index}});
    if (status) own.trace.leave(*status);
    if (status == 0) own.trace.fact("communicator", {{"number", number}, {"handle", handle}});
  }

  // `fields` replace those of an operation on 1,024 floats in the world.
  void issue(int rank, const std::string& function, Fields fields = {}, uint64_t handle = kWorld) {
    const auto peer = std::ranges::find(fields, "peer", &Fields::value_type::first);
    const std::string channel = peer == fields.end() ? "" : function + peer->second.bytes;
    for (const Fields::value_type& usual : Fields{{"count", 1024}, {"datatype", kFloat}}) {
      if (std::ranges::count(fields, usual.first, &Fields::value_type::first) == 0)
        fields.push_back(usual);
    }
    fields.emplace_back("comm", handle);
    fields.emplace_back("sequence", ++at(rank).sequences[{handle, channel}]);
    (*this)[rank].from_site(1).call(function, fields).from_site(0);
  }

  void step(int rank) {
    issue(rank, "ncclAllReduce");
    (*this)[rank].from_site(2).call("cudaDeviceSynchronize").from_site(0);
  }

  void stop(int rank, uint64_t after_ms = 61'000) {
    (*this)[rank].wait_ms(after_ms).ending("signal", {{"signal", SIGTERM}});
  }

  void hang(int rank, uint64_t for_ms = 61'000) {
    (*this)[rank].enter("cudaDeviceSynchronize");
    stop(rank, for_ms);
  }

  [[nodiscard]] std::vector<std::string> files() const {
    std::vector<std::string> all;
    all.reserve(ranks_.size());
    for (const Rank& rank : ranks_) all.push_back(rank.trace.bytes());
    return all;
  }

 private:
  struct Rank {
    TraceBuilder trace;
    uint64_t call_count = 0;
    std::map<std::pair<uint64_t, std::string>, uint64_t> sequences;
  };

  Rank& at(int rank) { return ranks_.at(static_cast<size_t>(rank)); }

  std::vector<Rank> ranks_;
};

// One rank stalls after `steps`, and the others wait for it.
inline MadeUpJob stalled_job(int size, int stalled, int steps = 2, uint64_t for_ms = 61'000) {
  MadeUpJob job(size);
  for (int rank = 0; rank < size; ++rank) {
    for (int step = 0; step < steps; ++step) job.step(rank);
    if (rank == stalled) {
      job.stop(rank, for_ms);
    } else {
      job.issue(rank, "ncclAllReduce");
      job.hang(rank, for_ms);
    }
  }
  return job;
}

}  // namespace gputrace::testing
