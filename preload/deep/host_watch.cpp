#include "preload/deep/host_watch.h"

#include "preload/deep/replacement.h"
#include "preload/deep/sorted_table.h"
#include "preload/python/stacks.h"
#include "record/id_table.h"
#include "record/process/clock.h"

namespace gputrace::preload::deep {
namespace {

using namespace record;
using Outcome = Reading::Outcome;

constexpr size_t kMostWatches = 512;
// A legal change after a wait that only the viewer can follow costs a fact too.
constexpr uint32_t kMostFacts = 1024;
// Of a call site's, twice this many are recorded, and then this many each time that their number
// doubles. Only the latest may still have their calls in a full trace.
constexpr uint32_t kFactsOfADoubling = 16;

struct CallId {
  uint32_t thread = 0;
  uint64_t number = 0;
};

struct Watch {
  size_t key = 0;  // Its place in `starts`.
  HostCopy copy;
  CallId call;
  uint64_t site_hash = 0;
  uint64_t ticks = 0;
  bool is_on_stack = false;

  // Of the latest reading.
  uint64_t digest = 0;
  CallId read_at = {};
  uint64_t launches_finished = 0;
  bool was_looked_at = false;
  bool missed_a_look = false;
};

// Time for reading: some at first, and then a share of the run's.
struct Allowance {
  uint64_t first_ns;
  uint64_t share_divisor;
  uint64_t spent_ns = 0;
};

using Watches = SortedTable<Watch>;

constinit Watches watches;
constinit std::array<std::atomic<uintptr_t>, kMostWatches> starts{};
constinit std::atomic<size_t> end_of_keys{0};
// The rest is guarded by `watches`. These are in the order of Look.
constinit std::array<Allowance, 2> allowances = {{{250'000'000, 8}, {2'000'000'000, 2}}};
constinit uint64_t first_reading_ns = 0;
constinit uint32_t fact_count = 0;
constinit std::array<uint32_t, 1024> facts_by_site{};

Reading read(const HostRange& range, Look look) {
  Allowance& allowance = allowances[static_cast<size_t>(look)];
  const uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
  if (first_reading_ns == 0) first_reading_ns = now_ns;
  const uint64_t earned_ns =
      allowance.first_ns + (now_ns - first_reading_ns) / allowance.share_divisor;
  if (earned_ns <= allowance.spent_ns) return {Outcome::kOutOfTime};
  const Reading reading = read_digest(range, now_ns + earned_ns - allowance.spent_ns);
  allowance.spent_ns += clock_ns(CLOCK_MONOTONIC) - now_ns;
  return reading;
}

void end_where(Watches::Access& table, FunctionRef<bool(Watch&)> ends) {
  size_t kept = 0;
  for (Watch& each : table.all()) {
    if (ends(each)) {
      starts[each.key] = 0;
    } else {
      table.all()[kept++] = each;
    }
  }
  table.erase(table.all().subspan(kept));
  end_of_keys = kept == 0 ? 0 : table.all().back().key + 1;
}

bool takes_a_fact(const Watch& watch) {
  const uint32_t earlier = facts_by_site[(mix(1, watch.site_hash) >> 32U) % facts_by_site.size()]++;
  const uint32_t step = std::max(1U, std::bit_floor(earlier) / kFactsOfADoubling);
  if (earlier % step != 0 || fact_count == kMostFacts) return record_gap(Gap::kUnwatched), false;
  ++fact_count;
  return true;
}

void note(std::string_view topic, const Watch& watch, uint64_t ticks, FillRecord more) {
  const auto fill = [&](format::Encoder& values) {
    values.pair("ticks", ticks);
    values.pair("thread", watch.call.thread);
    values.pair("call", watch.call.number);
    values.pair("address", watch.copy.range.start);
    values.pair("reach_bytes", watch.copy.range.last() - watch.copy.range.start + 1);
    if (!watch.copy.is_source) values.pair("is_destination", 1U);
    if (watch.is_on_stack) values.pair("on_stack", 1U);
    more(values);
  };
  if (!add_fact(topic, fill, Need::kBulky)) record_gap(Gap::kUnwatched);
}

void note_between_calls(std::string_view topic, const Watch& watch, CallId now) {
  if (!takes_a_fact(watch)) return;
  note(topic, watch, read_ticks(), [&](format::Encoder& values) {
    values.pair("after_thread", watch.read_at.thread);
    values.pair("after_call", watch.read_at.number);
    values.pair("before_thread", now.thread);
    values.pair("before_call", now.number);
  });
}

// Returns whether the watch is over.
bool look_at(Watch& watch, CallId now, Look look) {
  const uint64_t finished = launches_finished;
  Reading reading;
  if (watch.copy.is_source) {
    reading = read(watch.copy.range, watch.was_looked_at ? look : Look::kLastChance);
  } else if (!ends_are_readable(watch.copy.range)) {
    reading.outcome = Outcome::kUnreadable;
  }
  watch.was_looked_at = true;
  if (reading.outcome == Outcome::kOutOfTime) return watch.missed_a_look = true, false;
  if (reading.outcome == Outcome::kUnreadable)
    return note_between_calls("host_memory_freed", watch, now), true;
  if (reading.digest != watch.digest) {
    const bool may_be_a_kernels =
        (watch.copy.is_cuda || kernels_have_pointers) && launches_begun != watch.launches_finished;
    if (!may_be_a_kernels) {
      note_between_calls("host_memory_changed", watch, now);
    } else if (watch.missed_a_look || launches_begun != finished) {
      record_gap(Gap::kUnwatched);
    }
  }
  watch.digest = reading.digest;
  watch.read_at = now;
  watch.launches_finished = finished;
  watch.missed_a_look = false;
  return false;
}

struct FreeingStack {
  Stack native;
  StackTrail trail;
  LocatedStack located;
  PythonStack python;
};

}  // namespace

void watch(const Call& call, const HostCopy& copy) {
  const CallId id{call.log->number, call.number};
  Watch added{.copy = copy,
              .call = id,
              .site_hash = call.site_hash,
              .ticks = call.start_ticks,
              .is_on_stack = call.log->own_stack.contains(copy.range.start),
              .read_at = id,
              .launches_finished = launches_finished};
  if (!ends_are_readable(copy.range)) return;
  Watches::Access table(watches);
  if (copy.is_source) {
    const Reading reading = read(copy.range, Look::kLastChance);
    if (reading.outcome == Outcome::kOutOfTime) record_gap(Gap::kUnwatched);
    if (reading.outcome != Outcome::kRead) return;
    added.digest = reading.digest;
  }
  // The later copy needs the memory for at least as long.
  end_where(table, [&](const Watch& each) {
    return each.copy.range == copy.range && each.copy.lane == copy.lane &&
           each.copy.is_source == copy.is_source;
  });
  if (table.all().size() == kMostWatches) {
    record_gap(Gap::kUnwatched);
    const size_t oldest = std::ranges::min_element(table.all(), {}, &Watch::ticks)->key;
    end_where(table, [&](const Watch& each) { return each.key == oldest; });
  }
  while (starts[added.key] != 0) ++added.key;
  if (!table.put(added)) return record_gap(Gap::kUnwatched);
  starts[added.key] = copy.range.start;
  end_of_keys = table.all().back().key + 1;
}

bool is_watching() { return end_of_keys.load(std::memory_order_relaxed) != 0; }

void look_at_watches(const ThreadLog& log, uint64_t call, Look look) {
  if (!is_watching()) return;
  Watches::Access table(watches);
  end_where(table, [&](Watch& each) { return look_at(each, {log.number, call}, look); });
}

void end_watches(uint64_t until_ticks, FunctionRef<bool(const HostCopy&)> has_finished) {
  if (!is_watching()) return;
  Watches::Access table(watches);
  end_where(table, [&](const Watch& each) {
    if (each.ticks > until_ticks || !has_finished(each.copy)) return false;
    if (each.missed_a_look) record_gap(Gap::kUnwatched);
    return true;
  });
}

bool is_watched(AddressRange memory) {
  return std::ranges::any_of(std::span(starts).first(end_of_keys), [&](const auto& start) {
    return memory.contains(start.load(std::memory_order_relaxed));
  });
}

void note_freed(AddressRange memory, std::string_view function, uint64_t ticks,
                const Registers& caller) {
  const KeepErrno keep_errno;
  if (inside_tracer || !this_process_is_traced()) return;
  const InsideTracer inside;
  // Taken first: the loader's lock must not be asked for while the watches are held.
  const Mapped<FreeingStack> stack;
  const bool is_drivers = innermost_function() != nullptr;
  if (stack && !is_drivers) {
    walk_stack(caller, {}, stack->native, stack->trail);
    stack->located.locate(stack->native);
    python::read_stack_safely(stack->python);
  }
  const auto add_place = [&](format::Encoder& values) {
    values.pair("function", function);
    if (!stack) return;
    values.text("stack");
    stack->located.encode(values, stack->python.frames());
  };
  Watches::Access table(watches);
  end_where(table, [&](const Watch& each) {
    if (!memory.contains(each.copy.range.start) || each.ticks > ticks) return false;
    if (!is_drivers && takes_a_fact(each)) note("host_memory_freed", each, ticks, add_place);
    return true;
  });
}

void forget_watches() {
  watches.forget_holder();
  if (is_watching()) {
    Watches::Access table(watches);
    table.erase(table.all());
  }
  end_of_keys = 0;
  discard_memory(&starts, sizeof starts);
  discard_memory(&facts_by_site, sizeof facts_by_site);
  fact_count = 0;
}

}  // namespace gputrace::preload::deep
