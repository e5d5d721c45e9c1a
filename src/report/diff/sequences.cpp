#include "report/diff/sequences.h"

#include <algorithm>
#include <array>
#include <map>

#include "read/call_stream.h"
#include "read/ending.h"

namespace gputrace::report::diff {
namespace {

using read::Call;

// A program may probe any number of different values, such as addresses.
constexpr size_t kMostProbes = 100'000;

template <typename Visit>
void replay(const read::Run& run, const Visit& visit) {
  struct State {
    explicit State(const read::Process& process)
        : model(process), calls_left(process.call_count()) {}

    model::Model model;
    uint64_t calls_left;
  };
  std::map<const read::Process*, State> states;
  uint64_t position = 0;
  read::for_each_call(run.processes, read::Order::kEffect, [&](const Call& call) {
    const auto state = states.try_emplace(call.process, *call.process).first;
    model::Model& model = state->second.model;
    visit(call, model, position++);
    model.apply(model.lower(call));
    // Thousands of workers may come and go.
    if (--state->second.calls_left == 0) states.erase(state);
  });
}

Token token_of(const Call& call, const model::Model& model, const Comparable& comparable) {
  constexpr std::hash<std::string> kHash;
  std::string text = call.name();
  for (const Argument& argument : normalized_arguments(call, model, comparable))
    text += '\0' + argument.text;
  return {kHash(text),
          0,
          static_cast<uint32_t>(kHash(call.name())),
          call.status,
          call.state,
          category_of(call),
          call.status_has({api::Word::kNoMemory, api::Word::kExhausted})};
}

}  // namespace

Sequences::Sequences(const read::Run& run, const Comparable& comparable) {
  struct Progress {
    size_t index = 0;
    uint64_t last_number = 0;
  };
  std::map<std::pair<const read::Process*, uint32_t>, Progress> progress;
  std::map<const read::Process*, bool> exited;
  for (const read::Process* process : run.processes)
    exited[process] = read::ending_of(run, *process).kind == read::Ending::Kind::kExit;

  replay(run, [&](Call call, const model::Model& model, uint64_t position) {
    const auto [entry, is_new] = progress.try_emplace({call.process, call.thread}, threads.size());
    Sequence& thread = is_new ? threads.emplace_back() : threads[entry->second.index];
    if (call.number != ++entry->second.last_number || call.state == Call::State::kReturnLost)
      thread.is_truncated = true;
    // An exit catches other threads wherever they happen to be.
    if (call.state == Call::State::kNeverReturned && exited[call.process])
      call.state = Call::State::kReturned;
    if (category_of(call) == Category::kIgnored || call.state == Call::State::kReturnLost ||
        (thread.is_truncated && call.succeeded()))
      return;
    Token token = token_of(call, model, comparable);
    token.position = position;
    const bool is_new_failure = !call.succeeded() && ++failure_counts[failure_kind(token)] == 1;
    if (token.category == Category::kProbe || thread.is_truncated) {
      if (is_new_failure) unaligned_failures.push_back(token);
      if (first_by_request.size() < kMostProbes) first_by_request.try_emplace(token.request, token);
      return;
    }
    if (call.name() == "clCreateProgramWithBinary") ++programs_from_binaries;
    if (token.category != Category::kWait || thread.tokens.empty() ||
        thread.tokens.back().key() != token.key())
      thread.tokens.push_back(token);
  });

  is_complete = run.lost_calls() == 0;
  for (const auto& [thread, reached] : progress) {
    bool& is_truncated = threads[reached.index].is_truncated;
    is_truncated = is_truncated || thread.first->is_incomplete() ||
                   (thread.first->header().unrecorded_calls != 0);
    is_complete = is_complete && !is_truncated;
  }
}

FoundCall call_at(const read::Run& run, uint64_t position, const Comparable& comparable) {
  FoundCall found;
  replay(run, [&](const Call& call, const model::Model& model, uint64_t here) {
    if (here == position)
      found = {model.in_context(call), normalized_arguments(call, model, comparable)};
  });
  return found;
}

}  // namespace gputrace::report::diff
