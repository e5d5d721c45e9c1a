// Seeded programs, whose races are also found by brute force: every command and every moment of the
// host is a node of one graph, and every byte is listed.
#include <gmock/gmock.h>

#include <bitset>
#include <random>

#include "model/hazards/hazard.h"
#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

constexpr uint32_t kSeeds = 500;
constexpr int kSteps = 28;
constexpr uint64_t kBufferBytes = 64;
// Two on the device, and one on the host.
using Bytes = std::bitset<3 * kBufferBytes>;
using Nodes = std::bitset<256>;
using CallId = std::pair<uint32_t, uint64_t>;

struct Rectangle {
  uint64_t x, y, width, rows, pitch;

  [[nodiscard]] uint64_t start() const { return y * pitch + x; }
  [[nodiscard]] Bytes bytes(uint64_t base) const {
    Bytes all;
    for (uint64_t index = 0; index < rows * width; ++index)
      all.set(base + start() + index / width * pitch + index % width);
    return all;
  }
};

class Program {
 public:
  explicit Program(uint32_t seed) : dice_(seed), repeats_itself_(seed % 2 != 0) {}

  // Each is the earlier call and the later.
  [[nodiscard]] std::set<std::pair<CallId, CallId>> races() const {
    std::vector<Nodes> before;
    before.reserve(nodes_.size());
    for (const Node& node : nodes_) before.push_back(node.before);
    for (size_t middle = 0; middle < nodes_.size(); ++middle) {
      for (Nodes& each : before) {
        if (each[middle]) each |= before[middle];
      }
    }
    std::set<std::pair<CallId, CallId>> found;
    for (size_t later = 0; later < nodes_.size(); ++later) {
      for (size_t earlier = 0; earlier < later; ++earlier) {
        const Node& one = nodes_[earlier];
        const Node& other = nodes_[later];
        const bool conflict =
            ((one.written & (other.read | other.written)) | (one.read & other.written)).any();
        if (conflict && !before[later][earlier] && !before[earlier][later])
          found.emplace(one.call, other.call);
      }
    }
    return found;
  }

  TraceBuilder trace;
  std::string story;

 protected:
  struct Node {
    Nodes before;
    CallId call = {};
    Bytes read = {};
    Bytes written = {};
  };

  uint64_t below(uint64_t count) { return dice_() % count; }
  Rectangle rectangle(uint64_t room, uint64_t width, uint64_t rows) {
    if (repeats_itself_) return {0, 0, 8, 1, 8};
    const uint64_t pitch = 8 + 4 * below(2);
    return {below(pitch - width + 1), below(room / pitch - rows + 1), width, rows, pitch};
  }
  void switch_thread() { trace.on_thread(thread_ = 1 + static_cast<uint32_t>(below(2))); }
  CallId call(const std::string& symbol, const Fields& fields, int status = 0) {
    trace.call(symbol, fields, status);
    story +=
        std::to_string(thread_) + ":" + std::to_string(++counts_[thread_]) + " " + symbol + "\n";
    return {thread_, counts_[thread_]};
  }
  // It comes after the host's present moment too.
  Nodes add(Node node) {
    node.before |= host_;
    nodes_.push_back(node);
    return Nodes().set(nodes_.size() - 1);
  }
  void wait_for(const Nodes& awaited) { host_ = add({awaited}); }
  [[nodiscard]] Nodes all_before(Nodes some) const {
    for (Nodes known; known != some;) {
      known = some;
      for (size_t index = 0; index < nodes_.size(); ++index) {
        if (some[index]) some |= nodes_[index].before;
      }
    }
    return some;
  }

  uint32_t thread_ = 1;
  Nodes host_;
  std::vector<Node> nodes_;

 private:
  std::mt19937 dice_;
  bool repeats_itself_;  // Then every copy is of the same bytes.
  std::map<uint32_t, uint64_t> counts_;
};

class OpenClProgram : public Program {
 public:
  OpenClProgram(uint32_t seed, bool has_user_events) : Program(seed) {
    for (uint64_t index = 0; index < queues_.size(); ++index) {
      queues_[index].is_in_order = below(3) != 0;
      call("clCreateCommandQueue",
           {{"properties", queues_[index].is_in_order ? 0 : 1}, {"result", kQueue + index}});
    }
    for (const uint64_t index : {0U, 1U})
      call("clCreateBuffer",
           {{"size", kBufferBytes}, {"host_ptr", 1}, {"result", kBuffer + index}});
    call("clCreateSubBuffer", {{"buffer", kBuffer + 1},
                               {"buffer_create_info", list({kHalf, kHalf})},
                               {"result", kBuffer + 2}});
    for (int step = 0; step < kSteps; ++step) {
      switch_thread();
      const uint64_t choice = below(has_user_events ? 13 : 10);
      choice < 5 ? copy() : choice < 7 ? mark() : choice < 10 ? wait() : use_user_event();
    }
    while (!unset_.empty()) set_user_event();
    trace.exits(0);
  }

 private:
  static constexpr uint64_t kQueue = 0x100, kBuffer = 0x200, kEvent = 0x300, kHost = 0x10000,
                            kHalf = kBufferBytes / 2;

  struct Queue {
    bool is_in_order = true;
    Nodes all;
    Nodes barrier;
  };

  [[nodiscard]] bool would_hang(const Nodes& awaited) const {
    return std::ranges::any_of(
        unset_, [&](uint64_t event) { return (all_before(awaited) & events_[event]).any(); });
  }

  // Returns what the command comes after.
  Nodes place(Fields& fields, uint64_t index, bool follows_all) {
    std::vector<Field> listed;
    Nodes before = queues_[index].barrier;
    for (uint64_t count = events_.empty() ? 0 : below(3); count > 0; --count) {
      const uint64_t event = events_.size() - 1 - below(std::min<uint64_t>(events_.size(), 4));
      listed.emplace_back(kEvent + event);
      before |= events_[event];
    }
    if (queues_[index].is_in_order || (follows_all && listed.empty())) before |= queues_[index].all;
    fields.insert(fields.end(),
                  {{"command_queue", kQueue + index}, {"event", kEvent + events_.size()}});
    if (!listed.empty()) fields.emplace_back("event_wait_list", list(listed));
    return before;
  }

  void copy() {
    const uint64_t queue = below(queues_.size());
    const uint64_t buffer = below(3);
    const Rectangle inside =
        rectangle(buffer == 2 ? kHalf : kBufferBytes, 1 + below(8), 1 + below(2));
    const Rectangle outside = rectangle(kBufferBytes, inside.width, inside.rows);
    Fields fields = {{"buffer", kBuffer + buffer},
                     {"ptr", kHost},
                     {"region", list({inside.width, inside.rows, 1})},
                     {"buffer_origin", list({inside.x, inside.y, 0})},
                     {"buffer_row_pitch", inside.pitch},
                     {"host_origin", list({outside.x, outside.y, 0})},
                     {"host_row_pitch", outside.pitch}};
    Node node{place(fields, queue, false),
              {},
              inside.bytes(buffer == 2 ? kBufferBytes + kHalf : buffer * kBufferBytes),
              outside.bytes(2 * kBufferBytes)};
    const bool is_read = below(2) == 0;
    const bool blocks = below(5) == 0 && !would_hang(node.before);
    fields.emplace_back(is_read ? "blocking_read" : "blocking_write", blocks ? 1 : 0);
    if (!is_read) std::swap(node.read, node.written);
    node.call = call(is_read ? "clEnqueueReadBufferRect" : "clEnqueueWriteBufferRect", fields);
    queues_[queue].all |= events_.emplace_back(add(node));
    if (blocks) wait_for(events_.back());
  }

  void mark() {
    const uint64_t queue = below(queues_.size());
    const bool is_barrier = below(2) == 0;
    Fields fields;
    const Nodes before = place(fields, queue, true);
    call(is_barrier ? "clEnqueueBarrierWithWaitList" : "clEnqueueMarkerWithWaitList", fields);
    queues_[queue].all |= events_.emplace_back(add({before}));
    if (is_barrier) queues_[queue].barrier = events_.back();
  }

  void wait() {
    constexpr int kExecutionStatus = 0x11D3;
    const uint64_t queue = below(queues_.size());
    const uint64_t way = events_.empty() ? 0 : below(5);
    const uint64_t event = way == 0 ? 0 : below(events_.size());
    const Nodes awaited = way == 0 ? queues_[queue].all : events_[event];
    if (would_hang(awaited)) return;
    if (way == 0) call("clFinish", {{"command_queue", kQueue + queue}});
    if (way == 1) call("clWaitForEvents", {{"event_list", list({kEvent + event})}});
    if (way == 2) call("clSetEventCallback", {{"event", kEvent + event}});
    if (way > 2)
      call("clGetEventInfo", {{"event", kEvent + event},
                              {"param_name", kExecutionStatus},
                              {"param_value", raw(way == 3 ? 0 : 2, 4)}});
    if (way != 4) wait_for(awaited);
  }

  void use_user_event() {
    if (!unset_.empty() && below(2) == 0) return set_user_event();
    call("clCreateUserEvent", {{"result", kEvent + events_.size()}});
    unset_.push_back(events_.size());
    events_.push_back(add({}));
    user_nodes_[unset_.back()] = nodes_.size() - 1;
  }

  void set_user_event() {
    const auto event = unset_.begin() + static_cast<std::ptrdiff_t>(below(unset_.size()));
    call("clSetUserEventStatus", {{"event", kEvent + *event}});
    nodes_[user_nodes_[*event]].before |= host_;
    unset_.erase(event);
  }

  std::array<Queue, 3> queues_;
  std::vector<Nodes> events_;
  std::vector<uint64_t> unset_;
  std::map<uint64_t, size_t> user_nodes_;
};

class CudaProgram : public Program {
 public:
  explicit CudaProgram(uint32_t seed) : Program(seed) {
    for (uint64_t stream = kFirstMade; stream < kOwn; ++stream)
      call("cudaStreamCreateWithFlags",
           {{"pStream", handle_of(stream)}, {"flags", stream >= kFirstApart ? 1 : 0}});
    for (const uint64_t index : {0U, 1U})
      call("cudaMalloc", {{"devPtr", address_of(index)}, {"size", kBufferBytes}});
    call("cudaMallocHost", {{"ptr", address_of(2)}, {"size", kBufferBytes}});
    for (int step = 0; step < kSteps; ++step) {
      switch_thread();
      const uint64_t choice = below(12);
      choice < 5 ? copy() : choice < 10 ? use_event() : wait();
    }
    trace.exits(0);
  }

 private:
  // After the legacy stream come blocking ones, non-blocking ones, and each thread's own.
  static constexpr uint64_t kFirstMade = 1, kFirstApart = 3, kOwn = 5, kPageable = 3,
                            kEvent = 0x300;

  static uint64_t address_of(uint64_t memory) { return (memory + 1) << 33U; }
  static uint64_t handle_of(uint64_t stream) {
    return stream == 0 ? 0 : stream >= kOwn ? 2 : 0x100 + stream;
  }
  uint64_t any_stream() {
    const uint64_t stream = below(kOwn + 1);
    return stream == kOwn ? kOwn + thread_ - 1 : stream;
  }

  [[nodiscard]] Nodes before_next_on(uint64_t stream) const {
    const auto blocks = [](uint64_t each) { return each < kFirstApart || each >= kOwn; };
    Nodes before = streams_.at(stream);
    for (uint64_t other = 0; other < streams_.size(); ++other) {
      if (blocks(stream) && blocks(other) && (stream == 0 || other == 0))
        before |= streams_.at(other);
    }
    return before;
  }

  void copy() {
    const bool is_async = below(4) != 0;
    const uint64_t stream = is_async ? any_stream() : 0;
    const uint64_t target = below(4);
    const uint64_t source = target >= 2 ? below(2) : below(4);
    const Rectangle to = rectangle(kBufferBytes, 1 + below(8), 1 + below(3));
    const Rectangle from = rectangle(kBufferBytes, to.width, to.rows);
    Fields fields = {{"dst", address_of(target) + to.start()},
                     {"dpitch", to.pitch},
                     {"src", address_of(source) + from.start()},
                     {"spitch", from.pitch},
                     {"width", to.width},
                     {"height", to.rows},
                     {"kind", below(2) == 0 ? 4
                              : target >= 2 ? 2
                              : source >= 2 ? 1
                                            : 3}};
    if (is_async) fields.emplace_back("stream", handle_of(stream));
    const Nodes before = before_next_on(stream);
    streams_.at(stream) =
        add({before, call(is_async ? "cudaMemcpy2DAsync" : "cudaMemcpy2D", fields),
             source == kPageable ? Bytes() : from.bytes(source * kBufferBytes),
             target == kPageable ? Bytes() : to.bytes(target * kBufferBytes)});
    if (target == kPageable || (!is_async && (target == 2 || source == 2)))
      wait_for(streams_.at(stream));
    if (!is_async && source == kPageable) wait_for(before);
  }

  void use_event() {
    const uint64_t stream = any_stream();
    const uint64_t event = below(events_.size());
    const bool records = below(2) == 0;
    call(records ? "cudaEventRecord" : "cudaStreamWaitEvent",
         {{"event", kEvent + event}, {"stream", handle_of(stream)}});
    streams_.at(stream) = add({before_next_on(stream) | (records ? Nodes() : events_.at(event))});
    if (records) events_.at(event) = streams_.at(stream);
  }

  void wait() {
    constexpr int kNotReady = 600;
    const uint64_t way = below(8);
    const uint64_t stream = any_stream();
    const uint64_t event = below(events_.size());
    if (way == 0) {
      call("cudaDeviceSynchronize", {});
      for (const Nodes& each : streams_) wait_for(each);
    } else if (way < 4) {
      call(way == 1 ? "cudaStreamSynchronize" : "cudaStreamQuery", {{"stream", handle_of(stream)}},
           way == 3 ? kNotReady : 0);
      if (way != 3) wait_for(before_next_on(stream));
    } else {
      call(way < 6 ? "cudaEventSynchronize" : "cudaEventQuery", {{"event", kEvent + event}},
           way == 7 ? kNotReady : 0);
      if (way != 7) wait_for(events_.at(event));
    }
  }

  std::array<Nodes, kOwn + 2> streams_;
  std::array<Nodes, 2> events_;
};

// Of a command's races, one is enough. Returns how many commands had any, and how many of those
// were found.
std::pair<size_t, size_t> expect_only_true_races(const Program& program, uint32_t seed) {
  const std::set<std::pair<CallId, CallId>> truth = program.races();
  const Diagnosed result(program.trace);
  std::set<CallId> racing;
  std::set<CallId> found;
  for (const auto& [earlier, later] : truth) racing.insert(later);
  for (const auto& hazard : result.diagnosis.hazards) {
    if (!hazard->is_pair()) continue;
    const read::Call& earlier = hazard->earlier.command->call;
    const read::Call& later = hazard->later.command->call;
    EXPECT_GE(hazard->conflict, model::Conflict::kLikely);
    EXPECT_THAT(truth, ::testing::Contains(std::pair(CallId(earlier.thread, earlier.number),
                                                     CallId(later.thread, later.number))))
        << "seed " << seed << "\n"
        << program.story;
    found.emplace(later.thread, later.number);
  }
  return {racing.size(), found.size()};
}

template <class Make>
void expect_same_races(Make make) {
  size_t racy_count = 0;
  for (uint32_t seed = 0; seed < kSeeds && !::testing::Test::HasFailure(); ++seed) {
    const auto program = make(seed);
    const auto [racing, found] = expect_only_true_races(program, seed);
    EXPECT_EQ(found, racing) << "seed " << seed << ": " << ::testing::PrintToString(program.races())
                             << "\n"
                             << program.story;
    racy_count += racing == 0 ? 0 : 1;
  }
  EXPECT_GT(racy_count, kSeeds / 4);
  EXPECT_LT(racy_count, kSeeds - 10);
}

TEST(Races, InOpenClAreThoseOfBruteForce) {
  expect_same_races([](uint32_t seed) { return OpenClProgram(seed, false); });
}

TEST(Races, InCudaAreThoseOfBruteForce) {
  expect_same_races([](uint32_t seed) { return CudaProgram(seed); });
}

// A race that is still held when the program waits for one side is given up.
TEST(Races, BehindUserEventsAreNeverFalseAndMostlyFound) {
  size_t racing_count = 0;
  size_t found_count = 0;
  for (uint32_t seed = 0; seed < kSeeds && !HasFailure(); ++seed) {
    const auto [racing, found] = expect_only_true_races(OpenClProgram(seed, true), seed);
    racing_count += racing;
    found_count += found;
  }
  EXPECT_GT(found_count, racing_count * 8 / 10);
}

}  // namespace
}  // namespace gputrace::testing
