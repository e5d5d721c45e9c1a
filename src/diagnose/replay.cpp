#include "diagnose/replay.h"

#include <algorithm>
#include <bit>

#include "diagnose/answers.h"
#include "diagnose/blind_spots.h"
#include "diagnose/causes.h"
#include "diagnose/failure_kinds.h"
#include "diagnose/thresholds.h"
#include "installation/cpu_devices.h"
#include "model/hazards/hazards.h"
#include "read/call_stream.h"

namespace gputrace::diagnose {
namespace {

using model::Effect;
using model::Operation;
using model::Role;

void doubt(Incident& incident, std::string_view why) {
  incident.recovery = Recovery::kUnlikely;
  incident.doubt = why;
}

}  // namespace

Replay::Replay(const read::Process& process, const read::Ending& ending,
               symbols::Symbolizer& symbols, Races races)
    : model(process), ending_(ending), symbols_(symbols) {
  if (races == Races::kLookedFor && !may_wait_unseen(process))
    hazards = std::make_unique<model::Hazards>(model, ending);
  std::map<std::string, size_t> indices;
  for (const read::Signature& signature : process.signatures()) {
    purposes_.push_back({indices.try_emplace(purpose_of(signature), indices.size()).first->second,
                         is_progress(signature), asks_about_device(signature),
                         signature.has(Word::kProbes)});
  }
  watched_.resize(indices.size());
  ThreadHistory* thread = nullptr;
  uint32_t number = 0;
  read::for_each_call(std::array{&process}, read::Order::kEffect, [&](const read::Call& call) {
    if (thread == nullptr || call.thread != number) thread = &threads[number = call.thread];
    take(model.lower(call), *thread);
  });
  // A function is in the trace once it has been called, whatever became of its calls.
  if (!did_work && process.has_gaps() &&
      std::ranges::any_of(process.signatures(), &read::Signature::is_work))
    did_work = did_gpu_work = true;
  take_endless_polls();
  doubt_across_gaps();
  if (hazards) hazards->finish();
}

Replay::~Replay() = default;

void Replay::take(const Operation& call, ThreadHistory& thread) {
  // A shared copy has gaps too, but none that bears on its diagnosis.
  if (std::exchange(thread.next_number, call.number + 1) != call.number &&
      model.process().has_gaps()) {
    thread.first_gap_ns = std::min(thread.first_gap_ns, call.start_ns);
    thread.last_gap_ns = call.start_ns;
    if (hazards) hazards->forget_before(call.start_ns);
  }
  if (call.depth != 0) {
    if (call.failed()) take_nested_failure(call, thread);
  } else {
    last_call = call;
    thread.failing = nullptr;
    thread.polling.apply(call);
    if (purposes_[call.signature->index].is_a_search && searches.size() < kMostQueriesKept)
      searches.push_back(call);
    if (call.succeeded()) take_success(call, thread);
    if (call.failed()) take_failure(call, thread);
    if (call.state == read::Call::State::kNeverReturned) take_unreturned(call);
    if (call.effect() == Effect::kCreates && call.has(Word::kInPool))
      thread.pool_ns = call.start_ns;
  }
  if (hazards) hazards->advance_to(call.start_ns);
  model.apply(call);
  if (hazards) hazards->apply(call);
}

void Replay::take_nested_failure(const read::Call& call, const ThreadHistory& thread) {
  const auto stuck = std::ranges::find(
      unreturned, call.thread, [](const Unreturned& each) { return each.call.call.thread; });
  if (stuck != unreturned.end()) {
    if (stuck->inner_failures.size() < kMostInnerFailures) stuck->inner_failures.push_back(call);
    return;
  }
  if (thread.failing == nullptr) {
    ++nested_failures;
    return;
  }
  Incident& incident = *thread.failing;
  if (!incident.first.call.is(incident.latest()) ||
      incident.inner_failures.size() == kMostInnerFailures)
    return;
  incident.inner_failures.push_back(call);
  if (incident.explained.reason.confidence != Confidence::kConfirmed ||
      incident.explained.is_only_the_status)
    incident.explained =
        explain_failure({incident.latest(), model, ending_, symbols_, incident.inner_failures});
}

void Replay::take_success(const Operation& call, ThreadHistory& thread) {
  const Purpose purpose = purposes_[call.signature->index];
  if (std::vector<Incident*>& watched = watched_[purpose.index]; !watched.empty()) {
    const Attempt success = Attempt::of(call, model.objects());
    std::erase_if(watched, [&](Incident* incident) { return settle(*incident, success); });
  }
  if (call.effect() == Effect::kCreates && call.has(Word::kInPool) &&
      thread.failure_ns > thread.pool_ns) {
    for (Incident* attempt : attempts_before(call, thread)) {
      attempt->recovery = Recovery::kProved;
      attempt->open_count = 0;
    }
  }
  // A null buffer is a legal argument, so no later call need fail. But it shows that the next
  // buffer was another one, not a second try.
  if (doubtful_buffer_ != nullptr && call.thread == doubtful_buffer_->latest().thread) {
    if (passes_null_buffer(call, model.objects()))
      doubtful_buffer_->recovery = Recovery::kDisproved;
    if (call.role() == Role::kLaunches) doubtful_buffer_ = nullptr;
  }
  if (call.role() == Role::kLaunches || call.role() == Role::kBuilds)
    thread.trials.add(call, model.objects());
  if (call.signature->is_work()) take_work(call, thread);
  if (purpose.asks_about_device) {
    if (queries.size() == kMostQueriesKept) queries.pop_front();
    queries.push_back(call);
  }
  if (purpose.is_progress) thread.progress_ns = call.start_ns;
  if (call.effect() == Effect::kReleases) thread.release_ns = call.start_ns;
  if (call.stack_id == 0 || call.stack_id >= kMostCallSites) return;
  if (call.stack_id >= sites_.size()) sites_.resize(call.stack_id + 1);
  CallSite& site = sites_[call.stack_id];
  if (site.first_ns == 0) site.first_ns = call.start_ns;
  site.longest_ns = std::max(site.longest_ns, call.end_ns - call.start_ns);
  if (site.first_ns < thread.failure_ns && (purpose.is_progress || call.role() == Role::kAsks))
    thread.revisit_ns = call.start_ns;
}

void Replay::take_work(const Operation& call, ThreadHistory& thread) {
  thread.work_ns = call.start_ns;
  did_work = true;
  if (call.role() == Role::kLaunches && !queries.empty()) queries.clear();
  const uint64_t queue = call.queue ? call.queue->handle : 0;
  if (did_gpu_work || (queue != 0 && queue == cpu_queue_)) return;
  did_gpu_work = !model::runs_on_cpu(call, model.objects());
  cpu_queue_ = queue;
}

// Returns whether there is no more to learn about the incident.
bool Replay::settle(Incident& incident, const Attempt& success) {
  const Operation& failure = incident.latest();
  const ThreadHistory& thread = threads[failure.thread];
  const Recovery recovery =
      recovery_by(success, incident.attempt,
                  {thread.work_ns > failure.start_ns, incident.saw_other_attempts,
                   thread.release_ns > failure.start_ns, thread.revisit_ns > failure.start_ns});
  if (success.call.thread == failure.thread) incident.saw_other_attempts = true;
  if (recovery == Recovery::kDisproved) return false;
  if (recovery == Recovery::kUnlikely) {
    const bool is_same = success.call.kernel == failure.kernel;
    doubt(incident,
          is_same ? "The same call succeeded later, but that looks like the next round of a loop, "
                    "not a retry"
                  : "Another kernel then ran over the same range, and may have stood in for it");
    return is_same;
  }
  incident.recovery = recovery;
  incident.retry = success.call;
  incident.open_count = 0;
  if (recovery == Recovery::kLikely && failure.signature->size_parameter >= 0)
    doubtful_buffer_ = &incident;
  return true;
}

void Replay::take_failure(const Operation& call, ThreadHistory& thread) {
  Key key{call.signature->index, call.status, call.stack_id, call.kernel, searched_in(call)};
  if (by_key_.size() >= kMostIncidents && !by_key_.contains(key)) {
    key = {call.signature->index, call.status, 0, {}, 0};
    merged_failures = true;
    // One failure may now hide another, as a gap would.
    thread.first_gap_ns = std::min(thread.first_gap_ns, call.start_ns);
  }
  if (by_key_.size() >= kMostWithOwnStatus && !by_key_.contains(key))
    key = {call.signature->index, 0, 0, {}, 0};
  Incident*& slot = by_key_[key];
  if (slot == nullptr) {
    slot = &incidents.emplace_back();
    slot->routine = routine_reason(call);
    slot->first.call = call;
  }
  Incident& incident = *slot;
  incident.attempt = Attempt::of(call, model.objects());
  incident.recovery = Recovery::kDisproved;
  incident.saw_other_attempts = false;
  incident.site_had_succeeded = site_of(call).first_ns != 0;
  ++incident.count;
  thread.failure_ns = call.start_ns;
  thread.failing = &incident;
  if (std::vector<Incident*>& watched = watched_[purposes_[call.signature->index].index];
      incident.routine.empty() && std::ranges::count(watched, &incident) == 0) {
    if (watched.size() == kMostWatched) {
      doubt(*watched[kMostWatched / 2], "So many calls failed that its retry was not looked for");
      watched.erase(watched.begin() + kMostWatched / 2);
    }
    watched.push_back(&incident);
  }
  if (incident.open_count++ == 0) open_incident(incident, thread);
}

// The failures of a pool as it tried to get memory for this tensor, oldest first.
std::vector<Incident*> Replay::attempts_before(const Operation& tensor,
                                               const ThreadHistory& thread) {
  std::vector<Incident*> attempts;
  for (Incident& each : incidents) {
    const Operation& call = each.latest();
    if (call.thread == tensor.thread && call.effect() == Effect::kCreates &&
        !call.has(Word::kInPool) && call.status_has({Word::kNoMemory}) &&
        call.start_ns > std::max(thread.pool_ns, thread.work_ns))
      attempts.push_back(&each);
  }
  std::ranges::sort(attempts, {}, [](const Incident* each) { return each->latest().number; });
  return attempts;
}

// A pool that is denied more memory gives back what it can and asks again. Only its last attempt is
// the failure, and only now is it known what the memory was for.
void Replay::explain_refusal(Incident& refusal, const ThreadHistory& thread) {
  const Operation& call = refusal.latest();
  const std::vector<Incident*> attempts = attempts_before(call, thread);
  Incident* last = attempts.empty() ? nullptr : attempts.back();
  for (Incident* each : attempts) {
    each->is_pools_attempt = true;
    if (each != last)
      each->routine = "a pool's first attempt, after which it gave back what it could";
  }
  std::vector<read::Call> inner;
  if (last != nullptr) inner.push_back(last->latest());
  refusal.explained = explain_failure({call, model, ending_, symbols_, inner});
  refusal.link = {last, "the pool then refused the tensor"};
  if (last == nullptr) return;
  last->explained = refusal.explained;
  last->first = model.in_context(last->latest());
  last->open_count = refusal.open_count;
}

void Replay::open_incident(Incident& incident, const ThreadHistory& thread) {
  const Operation& call = incident.latest();
  const bool is_near_end =
      call.number + kAlwaysExplained >= model.process().threads().at(call.thread).next_call;
  // Skipping leaves an older failure of the same kind, with its own explanation, to stand for it.
  if (incident.count > kAlwaysExplained && !std::has_single_bit(incident.count) && !is_near_end)
    return;
  incident.first = model.in_context(call);
  incident.is_a_trial = thread.trials.has_others_like(incident.attempt);
  incident.inner_failures.clear();
  if (call.has(Word::kInPool)) return explain_refusal(incident, thread);
  incident.explained = explain_failure(case_of(call));
  Link link = find_cause(case_of(call), incidents);
  if (link.cause == nullptr)
    link = find_source_of_zero(case_of(call), incident.explained.reason, thread.work_ns, incidents);
  for (const Incident* earlier = link.cause; earlier != nullptr; earlier = earlier->link.cause) {
    if (earlier == &incident) link = {};
  }
  incident.link = std::move(link);
}

void Replay::take_unreturned(const Operation& call) {
  if (unreturned.size() >= kMostUnreturned && call.thread != ending_.thread) {
    skipped_unreturned = true;
    return;
  }
  unreturned.push_back({model.in_context(call),
                        site_of(call).longest_ns,
                        explain_unreturned(case_of(call)),
                        find_cause(case_of(call), incidents),
                        {}});
}

// A watchdog polls beside the thread that waits, and says no more than that thread does.
void Replay::take_endless_polls() {
  if (ending_.is_own_doing()) return;
  for (const auto& [number, thread] : threads) {
    if (!unreturned.empty() || !thread.polling.is_waiting()) continue;
    const Operation& poll = thread.polling.poll();
    take_unreturned(poll);
    unreturned.back().longest_ns = thread.polling.longest_ns();
    if (std::optional<Explained>& explained = unreturned.back().explained)
      explained->reason.headline = poll.name() + " never found the work finished";
  }
}

void Replay::doubt_across_gaps() {
  const read::Process& process = model.process();

  for (Incident& incident : incidents) {
    const Operation& call = incident.latest();
    const ThreadHistory& thread = threads[call.thread];
    const bool has_gap =
        process.may_lack_any_call() || thread.last_gap_ns > call.start_ns ||
        (process.has_gaps() && thread.next_number < process.threads().at(call.thread).next_call);
    if (has_gap && incident.recovery == Recovery::kDisproved && call.fault == nullptr)
      doubt(incident,
            "Some later calls are missing from the trace, so a retry cannot be ruled out");
  }
}

}  // namespace gputrace::diagnose
