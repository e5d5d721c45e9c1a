#include "diagnose/pending_copies.h"

#include <algorithm>
#include <ranges>

#include "model/model.h"
#include "read/call_stream.h"

namespace gputrace::diagnose {
namespace {

using model::Operation;
using model::Order;
using model::Range;
using CallId = std::pair<uint64_t, uint64_t>;

// The recorder keeps to the first of these. Past the second, no change is blamed on the program.
constexpr size_t kMostSightings = 1024;
constexpr size_t kMostWriters = 4096;

struct Span {
  uint64_t begin = 0;
  uint64_t end = UINT64_MAX;

  static Span at(uint64_t begin, uint64_t size) { return {begin, read::sum(begin, size)}; }
  [[nodiscard]] bool overlaps(const Span& other) const {
    return begin < other.end && other.begin < end;
  }
};

// One of the recorder's facts.
struct Sighting {
  read::Value fact;
  uint64_t seen_ns = 0;
  Span memory;

  std::optional<read::Call> copy = {};
  uint64_t size_bytes = 0;
  model::Place place = {};
  bool is_held = false;
  uint64_t let_go_ns = 0;  // When the last user event that held it was set.
  bool is_excused = false;
};

class Judge {
 public:
  Judge(const read::Process& process, Spoilt how, std::span<const read::Value> facts)
      : model_(process), is_of_changes_(how == Spoilt::kChanged) {
    for (const read::Value& fact : facts.first(std::min(facts.size(), kMostSightings)))
      all_.push_back({fact, process.time_ns(fact["ticks"].number()),
                      Span::at(fact["address"].number(), fact["reach_bytes"].number())});
    std::ranges::stable_sort(all_, {}, &Sighting::seen_ns);
    for (Sighting& each : all_) {
      by_copy_.emplace(id_in(each, ""), &each);
      calls_[id_in(each, "after_")];
      calls_[id_in(each, "before_")];
    }
  }

  void take(const read::Call& call) {
    auto& [next_number, last_ns] = threads_.try_emplace(call.thread, 1, 0).first->second;
    if (call.number > next_number) gaps_.push_back({last_ns, call.start_ns});
    next_number = std::max(next_number, call.number + 1);
    last_ns = call.start_ns;
    if (const auto wanted = calls_.find({call.thread, call.number}); wanted != calls_.end())
      wanted->second = call;

    const Operation& operation = model_.lower(call);
    model_.apply(operation);
    for (; judged_ < all_.size() && all_[judged_].seen_ns <= call.start_ns; ++judged_)
      all_[judged_].is_excused |= model_.order().is_revealed(all_[judged_].place);
    if (call.depth != 0 || call.failed()) return;
    start_copies(operation);
    follow_user_event(operation);
    follow_memory(operation);
  }

  std::vector<SpoiltCopy> finish() {
    for (; judged_ < all_.size(); ++judged_)
      all_[judged_].is_excused |= model_.order().will_be_revealed(all_[judged_].place);
    for (const auto& [number, thread] : model_.process().threads()) {
      const auto [next_number, last_ns] = threads_[number];
      if (std::max<uint64_t>(next_number, 1) < thread.next_call) gaps_.push_back({last_ns});
    }
    std::vector<SpoiltCopy> spoilt;
    for (const Sighting& each : all_) {
      if (!each.copy || each.is_excused) continue;
      const std::optional<read::Call>& after = calls_[id_in(each, "after_")];
      // Until its user event is set, the program may still be filling the memory.
      const bool may_be_filling =
          is_of_changes_ && (each.is_held || !after || after->start_ns < each.let_go_ns);
      const bool may_lack_a_wait = std::ranges::any_of(gaps_, [&](const Span& gap) {
        return gap.overlaps({each.copy->start_ns, each.seen_ns});
      });
      const bool is_repeat = std::ranges::any_of(spoilt, [&](const SpoiltCopy& known) {
        return known.copy.signature == each.copy->signature &&
               known.copy.stack_id == each.copy->stack_id;
      });
      if (!may_be_filling && !may_lack_a_wait && !is_repeat)
        spoilt.push_back(
            {*each.copy, each.fact, each.size_bytes, after, calls_[id_in(each, "before_")]});
    }
    return spoilt;
  }

 private:
  static CallId id_in(const Sighting& sighting, const std::string& prefix) {
    return {sighting.fact[prefix + "thread"].number(), sighting.fact[prefix + "call"].number()};
  }

  // Shared and managed memory is the driver's to move and to free.
  [[nodiscard]] bool is_on_device(uint64_t address) const {
    const model::Object* holder = model_.objects().memory_at(address);
    return holder != nullptr && !holder->released && !holder->is_host_memory();
  }

  void start_copies(const Operation& copy) {
    const Order& order = model_.order();
    for (auto [next, last] = by_copy_.equal_range({copy.thread, copy.number}); next != last;
         ++next) {
      Sighting& each = *next->second;
      const auto end = std::ranges::find(copy.ranges, each.fact["is_destination"].number() != 0,
                                         &Range::is_written);
      // A full trace may have lost the call that pinned the memory.
      if (end == copy.ranges.end() || (end->is_staged && !copy.process->has_gaps()) ||
          is_on_device(end->base) || copy.is_sample || !order.place())
        continue;
      each.copy = copy;
      each.size_bytes =
          end->is_extent_known ? end->size_bytes() : each.fact["reach_bytes"].number();
      each.place = order.place();
      each.is_held = order.hold() == Order::Hold::kUserEvent;
      const auto may_write = [&](const auto& writer) {
        return writer.first.overlaps(each.memory) && !order.is_revealed(writer.second);
      };
      // A host function that it follows may fill the memory.
      each.is_excused |= is_of_changes_ && (order.hold() == Order::Hold::kUnseen || lost_writers_ ||
                                            std::ranges::any_of(writers_, may_write));
    }
  }

  // Those whose copy began before the operation ended, and which were seen after it began. A call
  // that creates an event comes here only once it has returned.
  void excuse(const Operation& operation, const std::function<bool(Sighting&)>& fits) {
    const auto first = std::ranges::upper_bound(all_, operation.start_ns, {}, &Sighting::seen_ns);
    for (Sighting& each : std::ranges::subrange(first, all_.end())) {
      if (each.copy && !each.copy->is(operation) && fits(each)) each.is_excused = true;
    }
  }

  void follow_user_event(const Operation& operation) {
    if (!operation.has(Word::kCompletes)) return;
    const bool cancels =
        operation.value_of(operation.clause(Word::kCompletes)[Word::kWith]).signed_number() < 0;
    excuse(operation, [&](Sighting& each) {
      if (each.is_held && !cancels && !model_.order().is_still_held(each.copy->start_ns)) {
        each.is_held = false;
        each.let_go_ns = operation.start_ns;
      }
      return each.is_held && cancels;
    });
  }

  void add_writer(const Operation& operation, Span memory) {
    if (!is_of_changes_) return;
    excuse(operation, [&](const Sighting& each) { return each.memory.overlaps(memory); });
    const Order& order = model_.order();
    if (writers_.size() == kMostWriters)
      std::erase_if(writers_, [&](const auto& each) { return order.is_revealed(each.second); });
    lost_writers_ = lost_writers_ || writers_.size() == kMostWriters;
    if (lost_writers_) writers_.clear();
    writers_.emplace_back(memory, order.place());
  }

  // What else than the program can change or free host memory.
  void follow_memory(const Operation& operation) {
    if (operation.host_address != 0 && is_of_changes_) {
      // Any command may write to the memory behind a buffer.
      const Span memory = Span::at(operation.host_address, operation.size_bytes);
      for (Sighting& each : all_)
        each.is_excused |= each.seen_ns > operation.start_ns && each.memory.overlaps(memory);
    }
    if (operation.role() != model::Role::kCopies) return;
    if (operation.has(Word::kMaps)) {
      const uint64_t pointer = operation["result"].bits;
      const bool is_linear = !operation.ranges.empty() && operation["size"];
      const Span memory = is_linear ? Span::at(pointer, operation["size"].number()) : Span{pointer};
      if (mappings_.size() < kMostWriters) mappings_[pointer] = memory;
      return add_writer(operation, memory);
    }
    if (operation.has(Word::kUnmaps)) {
      // The memory is the driver's again once the commands before this have run.
      const uint64_t pointer =
          operation.value_of(operation.clause(Word::kUnmaps)[Word::kValue]).bits;
      const auto known = mappings_.extract(pointer);
      const Span memory = known ? known.mapped() : Span{pointer};
      return excuse(operation, [&](const Sighting& each) { return each.memory.overlaps(memory); });
    }
    if (operation.ranges.empty()) add_writer(operation, {});
    for (const Range& range : operation.ranges) {
      if (!range.is_written || (*range.memory && !range.is_at_pointer()) ||
          is_on_device(range.base))
        continue;
      // A device's address that is not known may be a second one for the host's memory.
      const bool is_anywhere =
          range.base == 0 ||
          (range.side == Range::Side::kDevice && model_.objects().memory_at(range.base) == nullptr);
      add_writer(operation, is_anywhere             ? Span{}
                            : range.is_extent_known ? Span::at(range.base, range.reach_bytes())
                                                    : Span{range.base});
    }
  }

  model::Model model_;
  bool is_of_changes_;
  std::vector<Sighting> all_;  // In the order seen.
  size_t judged_ = 0;
  std::multimap<CallId, Sighting*> by_copy_;
  std::map<CallId, std::optional<read::Call>> calls_;
  std::vector<std::pair<Span, model::Place>> writers_;  // Commands that write to the host's memory.
  bool lost_writers_ = false;
  std::map<uint64_t, Span> mappings_;
  std::map<uint32_t, std::pair<uint64_t, uint64_t>> threads_;  // Next number, and latest time.
  std::vector<Span> gaps_;                                     // In time.
};

}  // namespace

std::vector<SpoiltCopy> spoilt_copies(const read::Process& process, Spoilt how) {
  const std::vector<read::Value>& facts =
      process.facts(how == Spoilt::kChanged ? "host_memory_changed" : "host_memory_freed");
  // A call that is not in the trace may have been the wait.
  if (facts.empty() || process.may_lack_any_call() || process.fact("unwrapped")) return {};
  Judge judge(process, how, facts);
  read::for_each_call(std::array{&process}, read::Order::kEffect,
                      [&](const read::Call& call) { judge.take(call); });
  return judge.finish();
}

}  // namespace gputrace::diagnose
