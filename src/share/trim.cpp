#include "share/trim.h"

#include <algorithm>
#include <deque>

#include "diagnose/recovery.h"
#include "read/call_stream.h"

namespace gputrace::share {
namespace {

using read::Call;
using Effect = read::Signature::Effect;

constexpr uint64_t kCallsBefore = 100;
constexpr uint64_t kCallsAfter = 20;
constexpr uint64_t kFirstOfASite = 3;
constexpr size_t kMostSites = 20'000;
constexpr size_t kMostSnapshots = 64;
constexpr size_t kMostRemembered = 256;

// An outermost call and those made inside it, which are kept or left out together.
struct Unit {
  ThreadSelection* thread = nullptr;
  uint64_t first = 0;
  uint64_t end = 0;

  void keep() const {
    if (thread == nullptr || thread->keeps(first)) return;
    auto& runs = thread->runs;
    const auto later = runs.upper_bound(first);
    if (later != runs.begin() && std::prev(later)->second == first) {
      std::prev(later)->second = end;
    } else {
      runs[first] = end;
    }
  }
  [[nodiscard]] bool is_kept() const { return thread != nullptr && thread->keeps(first); }
};

// The calls that made an object what it is.
struct Life {
  std::vector<Unit> references;       // The creation, then each retain that has not been released.
  std::map<uint64_t, Unit> settings;  // Its description, and a kernel's arguments.
  Unit created;
  Unit released;
  bool is_transient = false;

  void keep() const {
    for (const Unit& unit : references) unit.keep();
    for (const auto& [index, unit] : settings) unit.keep();
    created.keep();
    released.keep();
  }
};

using Site = std::tuple<const read::Signature*, uint32_t, int32_t>;
using CallId = std::pair<uint32_t, uint64_t>;

Site site_of(const Call& call) { return {call.signature, call.stack_id, call.status}; }

class Selector {
 public:
  Selector(const read::Process& process, Care care, Selection& selection)
      : process_(process), care_(care), selection_(selection) {}

  void note_evidence(const diagnose::Diagnosis& diagnosis) {
    for (const diagnose::Finding& finding : diagnosis.findings) {
      if (finding.culprit) note_named(finding.culprit->call);
      for (const model::CallInContext& suspect : finding.suspects) note_named(suspect.call);
      for (const diagnose::Consequence& consequence : finding.consequences)
        note_named(consequence.call);
    }
  }

  void select() {
    const std::array processes = {&process_};
    read::for_each_call(processes, read::Order::kEntry, [&](const Call& call) {
      if (call.depth != 0) {
        nested_ends_[{call.thread, outermost_[call.thread]}] = call.number + 1;
        return;
      }
      outermost_[call.thread] = call.number;
      if (sites_.size() < kMostSites || sites_.contains(site_of(call)))
        sites_[site_of(call)].last = {call.thread, call.number};
    });
    read::for_each_call(processes, read::Order::kEffect, [&](const Call& call) {
      if (call.depth == 0) take(call);
    });
    keep_state();
  }

 private:
  struct SiteState {
    CallId last;
    uint64_t seen = 0;
  };

  void note_named(const Call& call) {
    if (call.process != &process_) return;
    named_.insert({call.thread, call.number});
    if (call.failed()) counted_.insert({call.signature, call.status});
  }

  [[nodiscard]] bool is_near_evidence(const Call& call) const {
    const auto near =
        named_.lower_bound({call.thread, call.number - std::min(call.number, kCallsAfter)});
    return near != named_.end() && near->first == call.thread &&
           near->second <= call.number + kCallsBefore;
  }

  bool matters(const Call& call) {
    const auto site = sites_.find(site_of(call));
    const bool samples_site =
        site != sites_.end() && (++site->second.seen <= kFirstOfASite ||
                                 site->second.last == CallId{call.thread, call.number});
    const bool is_counted =
        call.failed() &&
        (care_ == Care::kGreatest ||
         (care_ == Care::kUsual && counted_.contains({call.signature, call.status})));
    // Without the call that follows it, one whose return was lost would seem never to have
    // returned.
    const bool follows_loss = lost_return_.erase(call.thread) != 0;
    if (call.state == Call::State::kReturnLost) lost_return_.insert(call.thread);
    const bool is_at_end =
        call.number + kCallsAfter >= process_.threads().at(call.thread).next_call;
    return samples_site || is_counted || follows_loss || is_at_end ||
           call.state != Call::State::kReturned || call.start_ns >= selection_.latest_from_ns ||
           is_near_evidence(call);
  }

  // A failure that was put right must not look as if it never was.
  bool may_retry(const Call& call) {
    if (!call.succeeded() || awaiting_retry_.empty()) return false;
    const auto waiting = awaiting_retry_.find(purpose(call));
    if (waiting == awaiting_retry_.end()) return false;
    const bool is_new_site = waiting->second.insert(site_of(call)).second;
    if (waiting->second.size() == kMostRemembered) awaiting_retry_.erase(waiting);
    return is_new_site;
  }

  const std::string& purpose(const Call& call) {
    const auto [entry, is_new] = purposes_.try_emplace(call.signature);
    if (is_new) entry->second = diagnose::purpose_of(*call.signature);
    return entry->second;
  }

  void take(const Call& call) {
    const auto nested = nested_ends_.find({call.thread, call.number});
    const Unit unit{&selection_.threads[{&process_, call.thread}], call.number,
                    nested == nested_ends_.end() ? call.number + 1 : nested->second};
    const bool retries = may_retry(call);
    if (matters(call) || retries) {
      unit.keep();
      if (call.failed()) awaiting_retry_[purpose(call)].clear();
    }
    if (named_.contains({call.thread, call.number}) && ++snapshots_ <= kMostSnapshots) keep_state();
    if (!call.succeeded()) return;
    if (call.signature->effect == Effect::kSets) {
      const auto kernel = lives_.find({call.signature->types.front(), call.input(0).number()});
      if (kernel != lives_.end())
        kernel->second.settings[call.number_of(call.clause(Word::kSets)[Word::kIndex])] = unit;
    } else if (call.signature->effect != Effect::kNone) {
      const read::Value subject = call.subject();
      for (const uint64_t handle : subject.handles()) follow_life(call, handle, unit);
    }
  }

  void follow_life(const Call& call, uint64_t handle, const Unit& unit) {
    const api::Type* type = call.signature->types[static_cast<size_t>(call.signature->subject)];
    const bool is_transient = type != nullptr && type->annotations.has("transient");
    if (care_ == Care::kGreatest && !is_transient) unit.keep();
    if (call.signature->effect == Effect::kCreates) {
      lives_[{type, handle}] = {{unit}, {}, unit, {}, is_transient};
      return;
    }
    const auto found = lives_.find({type, handle});
    if (found == lives_.end()) return;
    Life& life = found->second;
    if (call.signature->effect == Effect::kDescribes) {
      life.settings[UINT64_MAX] = unit;
    } else if (call.signature->effect == Effect::kRetains) {
      life.references.push_back(unit);
    } else {
      if (unit.is_kept() || life.references.back().is_kept()) {
        unit.keep();
        life.references.size() == 1 ? life.keep() : life.references.back().keep();
      }
      life.references.pop_back();
      if (!life.references.empty()) return;
      life.released = unit;
      if (released_.size() == kMostRemembered) released_.pop_front();
      released_.push_back(std::move(life));
      lives_.erase(found);
    }
  }

  // What exists now, and what was released a moment ago.
  void keep_state() const {
    for (const auto& [key, life] : lives_) {
      if (!life.is_transient || life.created.is_kept()) life.keep();
    }
    for (const Life& life : released_) life.keep();
  }

  const read::Process& process_;
  Care care_;
  Selection& selection_;
  std::set<CallId> named_;
  std::set<std::pair<const read::Signature*, int32_t>> counted_;
  std::map<Site, SiteState> sites_;
  std::map<uint32_t, uint64_t> outermost_;
  std::map<CallId, uint64_t> nested_ends_;
  std::set<uint32_t> lost_return_;
  std::map<const read::Signature*, std::string> purposes_;
  std::map<std::string, std::set<Site>> awaiting_retry_;  // By purpose, the sites since a failure.
  std::map<std::pair<const api::Type*, uint64_t>, Life> lives_;
  std::deque<Life> released_;
  size_t snapshots_ = 0;
};

uint64_t start_of_latest(const read::Run& run, uint64_t latest_calls) {
  uint64_t left = run.call_count();
  uint64_t start_ns = UINT64_MAX;
  read::for_each_call(run.processes, read::Order::kEntry, [&](const Call& call) {
    if (left-- <= latest_calls) start_ns = std::min(start_ns, call.start_ns);
  });
  return start_ns;
}

}  // namespace

bool ThreadSelection::keeps(uint64_t number) const {
  const auto later = runs.upper_bound(number);
  return later != runs.begin() && number < std::prev(later)->second;
}

const ThreadSelection& Selection::of(const read::Process& process, uint32_t thread) const {
  static const ThreadSelection nothing;
  const auto found = threads.find({&process, thread});
  return found == threads.end() ? nothing : found->second;
}

Selection select_calls(const read::Run& run, const diagnose::Diagnosis& diagnosis,
                       uint64_t latest_calls, Care care) {
  Selection selection;
  selection.latest_from_ns = start_of_latest(run, latest_calls);
  for (const read::Process* process : run.processes) {
    Selector selector(*process, care, selection);
    selector.note_evidence(diagnosis);
    selector.select();
  }
  return selection;
}

}  // namespace gputrace::share
