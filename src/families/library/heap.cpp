#include "families/library/heap.h"

#include <csignal>

#include "diagnose/launch_words.h"
#include "diagnose/oddities.h"
#include "installation/cpu_devices.h"
#include "installation/gpu_drivers.h"
#include "read/call_stream.h"

namespace gputrace::library {
namespace {

using namespace diagnose;
using model::Launch;
using model::Operation;
using Weight = Oddity::Weight;

constexpr size_t kMostSites = 4096;
constexpr size_t kMostSuspects = 8;
constexpr size_t kMostNamed = 4;

bool is_in_allocator(const read::Ending& ending, symbols::Symbolizer& symbols) {
  for (const symbols::Frame& frame : frames_of_ending(ending, symbols)) {
    if (contains_any(base_name(frame.module), {"malloc", "libhoard"})) return true;
    if (!symbols::is_language_runtime(frame.module)) return false;
    if (contains_any(frame.function, {"malloc", "calloc", "realloc", "free", "memalign",
                                      "aligned_alloc", "operator new", "operator delete"}))
      return true;
  }
  return false;
}

// Work from one call site that wrote to the host's memory.
struct Writer {
  Operation call;
  uint64_t copied_bytes = 0;
  Oddity oddity = {};
  std::shared_ptr<const Launch> launch = {};

  [[nodiscard]] std::string describe(symbols::Symbolizer& symbols) const {
    if (call.role() != model::Role::kLaunches)
      return fmt::format("{}, which copied {} into the program's memory",
                         diagnose::describe(call, symbols), exact_bytes(copied_bytes));
    const std::string location = symbols.location(call);
    return describe_launched(call) + (location.empty() ? "" : ", launched at " + location);
  }
};

// Memory that a driver allocated, pinned or not, is no part of the heap.
uint64_t bytes_into_heap(const Operation& copy, const model::Objects& objects) {
  for (const model::Range& range : copy.ranges) {
    if (range.is_written && range.is_at_pointer() && range.side != model::Range::Side::kDevice &&
        objects.memory_at(range.base) == nullptr)
      return range.reach_bytes();
  }
  return 0;
}

void weigh(Writer& writer, const Operation& call, const model::Objects& objects,
           symbols::Symbolizer& symbols) {
  if (writer.oddity.weight == Weight::kStrong) return;
  Launch launch = Launch::of(call, objects, Launch::Search::kQuick);
  for (Oddity& oddity : oddities_of(launch, {}, std::nullopt, symbols)) {
    if (oddity.kind != Oddity::Kind::kOverrun || oddity.weight <= writer.oddity.weight) continue;
    writer = {call, 0, std::move(oddity), std::make_shared<Launch>(std::move(launch))};
    return;
  }
  if (!writer.launch) writer.call = call;
}

// The oddest first, and then the latest.
std::vector<Writer> writers_in(const read::Process& process, symbols::Symbolizer& symbols) {
  std::map<std::tuple<size_t, uint32_t, std::string_view>, Writer> sites;
  model::Model model(process);
  read::for_each_call(std::array{&process}, read::Order::kEffect, [&](const read::Call& each) {
    const Operation& call = model.lower(each);
    const bool is_work = call.depth == 0 && call.signature->is_work() && !call.failed();
    const uint64_t copied_bytes = is_work ? bytes_into_heap(call, model.objects()) : 0;
    const bool is_kernel = is_work && call.role() == model::Role::kLaunches &&
                           model::runs_on_cpu(call, model.objects()) && !call.notes()["guarded"];
    const std::tuple site(call.signature->index, call.stack_id, call.kernel);
    if ((copied_bytes != 0 || is_kernel) && (sites.size() < kMostSites || sites.contains(site))) {
      Writer& writer = sites[site];
      if (is_kernel) weigh(writer, call, model.objects(), symbols);
      if (!is_kernel && copied_bytes >= writer.copied_bytes) writer = {call, copied_bytes};
    }
    model.apply(call);
  });
  std::vector<Writer> writers;
  writers.reserve(sites.size());
  for (auto& [site, writer] : sites) writers.push_back(std::move(writer));
  std::ranges::sort(writers, std::greater(), [](const Writer& each) {
    return std::pair(each.oddity.weight, each.call.start_ns);
  });
  return writers;
}

std::string how_to_find(const std::vector<Writer>& writers) {
  const bool has_kernel = std::ranges::count(writers, 0U, &Writer::copied_bytes) != 0;
  const bool has_copy = std::ranges::any_of(writers, &Writer::copied_bytes);
  std::vector<std::string> steps;
  if (has_copy)
    steps.emplace_back("check that the memory which each copy fills is as large as the copy");
  if (has_kernel)
    steps.emplace_back(
        "rerun with `gputrace run --deep`, which names a kernel that writes outside a buffer");
  steps.emplace_back("valgrind or AddressSanitizer finds a bad write or a double free on the host");
  return joined(steps, "; ");
}

// `tripped` is where the process died.
Verdict explain(const std::string& sign, const std::string& tripped, bool is_in_call,
                bool was_copying, const read::Process& process, symbols::Symbolizer& symbols) {
  const std::vector<Writer> writers = writers_in(process, symbols);
  const Weight weight = writers.empty() ? Weight::kNone : writers.front().oddity.weight;
  if (sign.empty() ? weight < Weight::kStrong && (!was_copying || writers.empty())
                   : writers.empty() && !is_in_call)
    return std::nullopt;
  Reason reason{.confidence = Confidence::kLikely,
                .why = fmt::format("{} {}, which {} tripped over earlier damage",
                                   sign.empty() ? "the process crashed" : sign, tripped,
                                   sign.empty() ? "likely" : "only"),
                .help = how_to_find(writers),
                .is_always_a_fault = true,
                .call_is_innocent = true};
  if (weight >= Weight::kFair) {
    const Writer& first = writers.front();
    reason.why += fmt::format(
        ". This driver runs kernels in the program's own memory, and the likely cause is {}: {}",
        describe_launched(first.call), first.oddity.text);
    reason.help = first.oddity.help + ". `gputrace run --deep` shows whether it writes outside";
    reason.blames = first.call;
    reason.kernels_deed = "likely corrupted the heap";
    reason.launch = first.launch;
    return reason;
  }
  std::vector<std::string> names;
  for (const Writer& writer : std::span(writers).first(std::min(writers.size(), kMostSuspects))) {
    reason.suspects.push_back(writer.call);
    if (names.size() < kMostNamed) names.push_back(writer.describe(symbols));
  }
  if (writers.size() > names.size())
    names.push_back(counted(writers.size() - names.size(), "more call site"));
  reason.why += names.empty() ? ". No kernel or copy in the trace is suspected, which leaves the "
                                "program's own code and its libraries'"
                              : fmt::format(
                                    ". The suspects are the work that wrote to the host's memory: "
                                    "{}. The program's own code may as well have done it",
                                    joined(names, "; "));
  if (weight == Weight::kSlight) reason.why += ". In the first, " + writers.front().oddity.text;
  return reason;
}

// With no word from the allocator, a driver may still have tripped over its own objects.
bool may_be_damage(const read::Ending& ending, symbols::Symbolizer& symbols) {
  if (!ending.crashed() || ending.details["exception"] || ending.signal == SIGFPE ||
      !model::has_only_cpu_devices(*ending.process))
    return false;
  const std::string file = module_that_ended(ending, symbols);
  return model::is_driver_library(file) || model::is_kernel_compiler(file);
}

}  // namespace

std::string sign_of_damaged_heap(const read::Ending& ending, symbols::Symbolizer& symbols) {
  if (!ending.crashed() || ending.details["exception"]) return {};
  const std::string_view said = trimmed(ending.details["libc_message"].text());
  // These are proof of a second free, and of no stray write.
  if (contains_any(said, {"double free detected", "(fasttop)"})) return {};
  if (contains(said, "Assertion `")
          ? contains(said, "malloc.c")
          : contains_any(said, {"malloc", "free", "realloc", "corrupt", "chunk"}))
    return "glibc found the heap corrupt (" + in_quotes(said) + ")";
  if (!said.empty() || ending.kind == read::Ending::Kind::kAssertion ||
      !is_in_allocator(ending, symbols))
    return {};
  return fmt::format("the heap's allocator died of {}", read::signal_name(ending.signal));
}

Verdict heap_damaged_during(const Case& c) {
  const std::string sign = sign_of_damaged_heap(c.ending, c.symbols);
  if (!c.died_inside() || (sign.empty() && !may_be_damage(c.ending, c.symbols)))
    return std::nullopt;
  for (size_t position = 0; position < c.call.signature->result_index(); ++position) {
    if (c.call.input(position).kind == read::Value::Kind::kUnreadable) return std::nullopt;
  }
  return explain(sign, "inside " + c.describe(c.call), true, false, c.process(), c.symbols);
}

Verdict heap_damaged(const Outcome& outcome) {
  const read::Ending& ending = outcome.ending;
  const std::string sign = sign_of_damaged_heap(ending, outcome.symbols);
  if (sign.empty() && !may_be_damage(ending, outcome.symbols)) return std::nullopt;
  // The driver's thread comes to its own objects as soon as it has made the copy.
  const read::Call* last = outcome.last_call;
  const bool was_copying = last != nullptr && last->state == read::Call::State::kNeverReturned &&
                           last->clause(Word::kWrites)[Word::kSide].text == "host";
  const std::string location = outcome.symbols.location(outcome.process(), ending.stack);
  return explain(sign, location.empty() ? "in some later code" : "at " + location, false,
                 was_copying, outcome.process(), outcome.symbols);
}

}  // namespace gputrace::library
