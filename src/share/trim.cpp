#include "share/trim.h"

#include <algorithm>
#include <deque>
#include <ranges>
#include <unordered_map>

#include "diagnose/recovery.h"
#include "model/hazards/hazard.h"
#include "model/launch.h"
#include "read/call_stream.h"

namespace gputrace::share {
namespace {

using read::Call;
using Effect = read::Signature::Effect;

constexpr uint64_t kCallsBefore = 100;
constexpr uint64_t kCallsAfter = 20;
constexpr uint64_t kFirstOfASite = 3;
// Past these, call sites are told apart only by function and status.
constexpr size_t kMostSites = 1'000;
constexpr size_t kMostSitesOfFailures = 20'000;
constexpr size_t kMostSnapshots = 64;
constexpr size_t kMostRemembered = 256;
constexpr size_t kMostHazards = 12;

// An outermost call and those made inside it, which are kept or left out together.
struct Unit {
  ThreadSelection* thread = nullptr;
  uint64_t number = 0;

  bool operator==(const Unit&) const = default;
  void keep() const {
    if (thread != nullptr) thread->keep(number);
  }
  [[nodiscard]] bool is_kept() const { return thread != nullptr && thread->keeps(number); }
};

struct SiteState;

// The calls that made an object what it is.
struct Life {
  std::vector<Unit> references;       // The creation, then each retain that has not been released.
  std::map<uint64_t, Unit> settings;  // Its description, and a kernel's arguments.
  Unit created;
  Unit released;
  SiteState* site = nullptr;  // Of its creation.
  bool is_transient = false;
  bool is_kept = false;  // As it now stands.

  void keep() const {
    for (const Unit& unit : references) unit.keep();
    for (const auto& [index, unit] : settings) unit.keep();
    created.keep();
    released.keep();
  }
};

struct SiteState {
  uint64_t seen = 0;
  Unit last;
  // Instead of `last`, where that made or ended an object that is gone.
  std::shared_ptr<const Life> last_life;
};

using Site = std::tuple<const read::Signature*, uint32_t, int32_t>;
using CallId = std::pair<uint32_t, uint64_t>;
using ObjectId = std::pair<const api::Type*, uint64_t>;

struct Hash {
  static size_t mixed(const void* pointer, uint64_t number) {
    return reinterpret_cast<uintptr_t>(pointer) + number * 31;
  }
  size_t operator()(const Site& site) const {
    const auto& [signature, stack, status] = site;
    return mixed(signature, stack + (uint64_t{static_cast<uint32_t>(status)} << 32U));
  }
  size_t operator()(const ObjectId& object) const { return mixed(object.first, object.second); }
};

Site site_of(const Call& call) { return {call.signature, call.stack_id, call.status}; }

// Registered host memory is no object, so it has no life to be followed.
bool registers(const Call& call) {
  return call.is_any(
      {"cudaHostRegister", "cudaHostUnregister", "cuMemHostRegister", "cuMemHostUnregister"});
}

// What the processes of a run draw on together.
struct Shares {
  uint64_t first_calls = 0;
  uint64_t allocations = 0;  // With their releases, for the page's chart of memory.
};

class Selector {
 public:
  Selector(const read::Process& process, Care care, Selection& selection, Shares& shares)
      : process_(process), care_(care), selection_(selection), shares_(shares) {}

  void note_named(const Call& call) {
    named_.insert({call.thread, call.number});
    if (call.failed()) counted_.insert({call.signature, call.status});
    keeps_registrations_ = keeps_registrations_ || (care_ != Care::kLeast && call.failed() &&
                                                    (call.has(Word::kHost) || registers(call)));
    // The finding may count the events that were never destroyed.
    keeps_events_ = keeps_events_ ||
                    (care_ != Care::kLeast && call.status_has({Word::kNoMemory, Word::kExhausted}));
  }

  // What follows a site's last failure matters too, so that one must be known beforehand.
  void find_last_failures() {
    read::for_each_call(std::array{&process_}, read::Order::kEffect, [&](const Call& call) {
      if (call.depth == 0 && call.failed()) state_of(call).last = unit_of(call);
    });
  }

  void take(const Call& call) {
    const Unit unit = unit_of(call);
    if (call.start_ns >= selection_.latest_from_ns)
      unit.thread->latest_from = std::min(unit.thread->latest_from, call.number);
    SiteState& site = state_of(call);
    const bool retries = may_retry(call);
    if (matters(call, unit, site) || retries || (keeps_registrations_ && registers(call))) {
      unit.keep();
      if (call.failed()) awaiting_retry_[purpose(call)].clear();
    }
    if (named_.contains({call.thread, call.number}) && ++snapshots_ <= kMostSnapshots) keep_state();
    if (!call.succeeded()) return;
    const Effect effect = call.signature->effect;
    if (effect != Effect::kRetains && effect != Effect::kReleases) site.last = unit;
    if (effect == Effect::kSets || call.has(Word::kBinds)) {
      const auto kernel = lives_.find({call.signature->types.front(), call.input(0).number()});
      if (kernel == lives_.end()) return;
      kernel->second.settings[call.number_of(call.clause(Word::kSets)[Word::kIndex])] = unit;
      kernel->second.is_kept = false;
    } else if (effect != Effect::kNone) {
      const read::Value subject = call.subject();
      for (const uint64_t handle : subject.handles()) follow_life(call, handle, unit, site);
    }
  }

  void finish() {
    for (const auto& [key, site] : sites_) {
      site.last.keep();
      if (site.last_life != nullptr) site.last_life->keep();
    }
    keep_state();
  }

 private:
  Unit unit_of(const Call& call) {
    if (thread_ == nullptr || call.thread != thread_number_) {
      thread_number_ = call.thread;
      thread_ = &selection_.threads[{&process_, call.thread}];
      thread_end_ = process_.threads().at(call.thread).next_call;
    }
    return {thread_, call.number};
  }

  SiteState& state_of(const Call& call) {
    if (const auto found = sites_.find(site_of(call)); found != sites_.end()) return found->second;
    const bool has_room = sites_.size() < (call.failed() ? kMostSitesOfFailures : kMostSites);
    return sites_[{call.signature, has_room ? call.stack_id : 0, call.status}];
  }

  [[nodiscard]] bool is_near_evidence(const Call& call) const {
    const auto near =
        named_.lower_bound({call.thread, call.number - std::min(call.number, kCallsAfter)});
    return near != named_.end() && near->first == call.thread &&
           near->second <= call.number + kCallsBefore;
  }

  bool matters(const Call& call, const Unit& unit, SiteState& site) {
    const bool samples_site = ++site.seen <= kFirstOfASite || site.last == unit;
    const bool is_first = shares_.first_calls != 0;
    if (is_first) --shares_.first_calls;
    const bool is_counted =
        call.failed() &&
        (care_ == Care::kGreatest ||
         (care_ == Care::kUsual && counted_.contains({call.signature, call.status})));
    // Without the call that follows it, one whose return was lost would seem never to have
    // returned.
    const bool follows_loss = !lost_return_.empty() && lost_return_.erase(call.thread) != 0;
    if (call.state == Call::State::kReturnLost) lost_return_.insert(call.thread);
    const bool made_nan =
        call.signature->role == read::Signature::Role::kLaunches &&
        (call.notes()["nan"] || call.notes()["infinity"] || call.notes()["given_nan"]);
    const bool is_at_end = call.number + kCallsAfter >= thread_end_;
    return samples_site || is_first || is_counted || follows_loss || is_at_end || made_nan ||
           call.state != Call::State::kReturned || call.number >= unit.thread->latest_from ||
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

  size_t purpose(const Call& call) {
    if (purposes_.empty()) {
      std::map<std::string, size_t> indices;
      for (const read::Signature& signature : process_.signatures())
        purposes_.push_back(
            indices.try_emplace(diagnose::purpose_of(signature), indices.size()).first->second);
    }
    return purposes_[call.signature->index];
  }

  void follow_life(const Call& call, uint64_t handle, const Unit& unit, SiteState& site) {
    const api::Type* type = call.signature->subject_type;
    const bool is_transient = call.has(Word::kTransient) || api::is(type, Word::kTransient);
    if (care_ == Care::kGreatest && !is_transient) unit.keep();
    if (call.signature->effect == Effect::kCreates) {
      if (call.signature->size_parameter >= 0 && shares_.allocations != 0) {
        --shares_.allocations;
        unit.keep();
      }
      lives_[{type, handle}] = {{unit}, {}, unit, {}, &site, is_transient};
      return;
    }
    const auto found = lives_.find({type, handle});
    if (found == lives_.end()) return;
    Life& life = found->second;
    life.is_kept = false;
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
      site.last_life = std::make_shared<const Life>(std::move(life));
      lives_.erase(found);
      remember(site.last_life);
    }
  }

  void remember(const std::shared_ptr<const Life>& ended) {
    if (SiteState& site = *ended->site; site.last == ended->created) {
      site.last = {};
      site.last_life = ended;
    }
    if (released_.size() == kMostRemembered) released_.pop_front();
    released_.push_back(ended);
  }

  // What exists now, and what was released a moment ago.
  void keep_state() {
    for (auto& [key, life] : lives_) {
      const bool is_counted = keeps_events_ && api::is(key.first, Word::kEvent);
      if (life.is_kept || (life.is_transient && !is_counted && !life.created.is_kept())) continue;
      life.keep();
      life.is_kept = true;
    }
    for (const auto& life : released_) life->keep();
  }

  const read::Process& process_;
  Care care_;
  Selection& selection_;
  Shares& shares_;
  uint32_t thread_number_ = 0;  // These three are of the latest call's thread.
  ThreadSelection* thread_ = nullptr;
  uint64_t thread_end_ = 0;
  std::set<CallId> named_;
  std::set<std::pair<const read::Signature*, int32_t>> counted_;
  std::unordered_map<Site, SiteState, Hash> sites_;
  std::set<uint32_t> lost_return_;
  std::vector<size_t> purposes_;                     // By signature.
  std::map<size_t, std::set<Site>> awaiting_retry_;  // By purpose, the sites since a failure.
  std::unordered_map<ObjectId, Life, Hash> lives_;
  std::deque<std::shared_ptr<const Life>> released_;
  size_t snapshots_ = 0;
  bool keeps_events_ = false;
  bool keeps_registrations_ = false;
};

using Selectors = std::unordered_map<const read::Process*, Selector>;

void note_evidence(const diagnose::Diagnosis& diagnosis, Selectors& selectors) {
  std::set<const read::Process*> with_repeats;
  const auto count = [&](const Call& call, uint64_t repeats) {
    if (repeats > kFirstOfASite) with_repeats.insert(call.process);
  };
  const auto name = [&](const Call& call, uint64_t repeats) {
    const auto selector = selectors.find(call.process);
    if (selector == selectors.end()) return;
    selector->second.note_named(call);
    count(call, repeats);
  };
  for (const diagnose::Finding& finding : diagnosis.findings) {
    if (finding.culprit) name(finding.culprit->call, finding.count);
    if (finding.other) name(finding.other->call, 1);
    for (const model::CallInContext& suspect : finding.suspects) name(suspect.call, 1);
    if (const auto& launch = finding.reason.launch) {
      name(launch->call, 1);
      for (const Call& earlier : launch->earlier) name(earlier, 1);
    }
    for (const diagnose::Consequence& consequence : finding.consequences)
      name(consequence.call, consequence.count);
  }
  for (const auto& hazard : diagnosis.hazards | std::views::take(kMostHazards)) {
    const bool is_slight = hazard->conflict == model::Conflict::kPossible ||
                           hazard->kind == model::Hazard::Kind::kNeverWritten;
    if (is_slight && !diagnosis.ending.is_bad()) continue;
    for (const model::Access* access : {&hazard->earlier, &hazard->later}) {
      if (access->command) name(access->command->call, 1);
      if (access->node) name(access->node->call, 1);
    }
    if (hazard->buffer) name(hazard->buffer->made_by, 1);
    if (hazard->related) name(*hazard->related, 1);
  }
  for (const diagnose::SetAside& failure : diagnosis.harmless)
    count(failure.first.call, failure.count);
  for (auto& [process, selector] : selectors) {
    if (with_repeats.contains(process)) selector.find_last_failures();
  }
}

// Of those that exited with no error and no finding, all but the busiest, the first and the last.
std::set<const read::Process*> surplus_processes(const diagnose::Diagnosis& diagnosis,
                                                 size_t most) {
  std::set<const read::Process*> named = {diagnosis.ending.process};
  for (const diagnose::Finding& finding : diagnosis.findings) named.insert(finding.ending.process);
  // A verdict on a job rests on every rank.
  if (!diagnosis.job.evidence.empty()) {
    for (const diagnose::Job::Rank& rank : diagnosis.job.ranks) named.insert(rank.process);
  }
  std::vector<const read::Process*> healthy;
  for (const read::Ending& ending : diagnosis.endings) {
    if (ending.kind == read::Ending::Kind::kExit && !ending.is_bad() &&
        !named.contains(ending.process) && !ending.process->is_incomplete())
      healthy.push_back(ending.process);
  }
  if (healthy.size() <= most) return {};
  const size_t third = most / 3;
  const auto middle = std::span(healthy).subspan(third, healthy.size() - 2 * third);
  std::ranges::stable_sort(middle, std::greater(), &read::Process::call_count);
  const auto surplus = middle.subspan(most - 2 * third);
  return {surplus.begin(), surplus.end()};
}

}  // namespace

void ThreadSelection::keep(uint64_t number) {
  if (keeps(number)) return;
  auto later = runs.upper_bound(number);
  uint64_t end = number + 1;
  if (later != runs.end() && later->first == end) {
    end = later->second;
    later = runs.erase(later);
  }
  if (later != runs.begin() && std::prev(later)->second == number) {
    std::prev(later)->second = end;
  } else {
    runs.emplace_hint(later, number, end);
  }
}

bool ThreadSelection::keeps_any(uint64_t first, uint64_t end) const {
  if (end > latest_from) return true;
  const auto later = runs.lower_bound(end);
  return later != runs.begin() && first < std::prev(later)->second;
}

const ThreadSelection& Selection::of(const read::Process& process, uint32_t thread) const {
  static const ThreadSelection nothing;
  const auto found = threads.find({&process, thread});
  return found == threads.end() ? nothing : found->second;
}

Selection select_calls(const read::Run& run, const diagnose::Diagnosis& diagnosis, Amount amount,
                       Care care) {
  Selection selection;
  selection.left_out = surplus_processes(diagnosis, amount.processes);
  Shares shares{amount.calls / 5, amount.calls / 5};
  const uint64_t latest_calls = amount.calls - shares.first_calls;
  Selectors selectors;
  std::vector<const read::Process*> processes;
  uint64_t left = 0;
  for (const read::Process* process : run.processes) {
    if (selection.left_out.contains(process)) continue;
    selectors.try_emplace(process, *process, care, selection, shares);
    processes.push_back(process);
    left += process->call_count();
  }
  note_evidence(diagnosis, selectors);
  for (const Call& call : diagnosis.job.evidence)
    selection.threads[{call.process, call.thread}].keep(call.number);
  const read::Process* process = nullptr;
  Selector* selector = nullptr;
  read::for_each_call(processes, read::Order::kEffect, [&](const Call& call) {
    if (left-- <= latest_calls && selection.latest_from_ns == UINT64_MAX)
      selection.latest_from_ns = call.signature->effect == Effect::kCreates
                                     ? std::max(call.start_ns, call.end_ns)
                                     : call.start_ns;
    if (call.depth != 0) return;
    if (call.process != process) selector = &selectors.at(process = call.process);
    selector->take(call);
  });
  for (auto& [each, its_selector] : selectors) its_selector.finish();
  return selection;
}

}  // namespace gputrace::share
