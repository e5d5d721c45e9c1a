// A kernel's fault, which is reported by whichever call comes next.
#include <fmt/format.h>

#include <algorithm>

#include "diagnose/rule.h"
#include "diagnose/walk_back.h"
#include "model/kernel_pointers.h"
#include "symbols/names.h"

namespace gputrace::diagnose {
namespace {

using model::Unfinished;
using read::Call;

enum class Fault {
  kFreedPointer,
  kIllegalAddress,
  kMisaligned,
  kAssertion,
  kTimeout,
  kOutside,
  kOther
};

struct Wording {
  std::string_view deed;
  std::string_view help;
};

Fault fault_of(int32_t code) {
  switch (code) {
    case 700:
      return Fault::kIllegalAddress;
    case 716:
      return Fault::kMisaligned;
    case 710:
      return Fault::kAssertion;
    case 702:
      return Fault::kTimeout;
    case 214:
    case 220:
    case 810:
    case 911:
      return Fault::kOutside;
    default:
      return Fault::kOther;
  }
}

Wording wording_of(Fault fault) {
  switch (fault) {
    case Fault::kIllegalAddress:
      return {"read or wrote an illegal address",
              "check its indices against the sizes of its buffers, and that it was given device "
              "pointers; compute-sanitizer finds the line"};
    case Fault::kMisaligned:
      return {"used a misaligned address",
              "check casts to wider types, such as float4, at offsets that are no multiple of "
              "their size"};
    case Fault::kAssertion:
      return {"failed an assertion on the device",
              "read the assertion that it printed on stderr (run --keep-stderr keeps it); in a "
              "framework, it is most often an index or a label out of range"};
    case Fault::kTimeout:
      return {"ran for too long, and the display's watchdog stopped it",
              "split the work into shorter launches, or use a GPU that drives no display"};
    default:
      return {"faulted", "run the program under compute-sanitizer, which finds the instruction"};
  }
}

// The news of a fault, and what is needed to find whose it was.
struct News {
  int32_t code;  // In the driver's numbering.
  std::string status;
  std::string bearer;  // "cudaMemcpy at main.cu:40"
  std::vector<Unfinished> suspects;
  const model::Model& model;
  symbols::Symbolizer& symbols;

  [[nodiscard]] std::string name_of(const Call& launch) const {
    const std::string_view symbol = model.kernel_symbol(launch);
    if (!symbol.empty())
      return "kernel " + model::quoted(symbols::without_signature(symbols::demangle(symbol)));
    return (launch.signature->kernel_parameter < 0 ? "the work of " : "the kernel of ") +
           launch.name();
  }
};

std::optional<Reason> freed_pointer_in(const News& news, const Call& launch) {
  for (const auto [index, address] :
       model::kernel_pointers(launch, news.model.kernel_symbol(launch))) {
    const model::Object* memory = news.model.objects().memory_at(address);
    if (memory == nullptr || !memory->released || memory->released->start_ns > launch.start_ns)
      continue;
    const auto describe = [&](const Call& call) {
      const std::string place = news.symbols.place(call);
      return place.empty() ? call.name() : call.name() + " at " + place;
    };
    return Reason{
        .confidence = news.suspects.size() == 1 ? Confidence::kConfirmed : Confidence::kLikely,
        .why = fmt::format(
            "argument {} of {} is {:#x}, which lies in freed memory: {} that {} allocated, and {} "
            "freed before the launch. The fault, {}, was reported by {}",
            index, news.name_of(launch), address, model::exact_bytes(memory->size_bytes),
            describe(memory->created), describe(*memory->released), news.status, news.bearer),
        .help = "free the memory only after its last use, or pass the pointer that replaced it",
        .blames = launch};
  }
  return std::nullopt;
}

std::string how_long(const News& news, const Call& launch, uint64_t noticed_ns) {
  if (news.code != 702 || noticed_ns <= launch.end_ns) return {};
  return fmt::format(", {} after the launch", model::duration(noticed_ns - launch.start_ns));
}

Reason blame_one(const News& news, const Wording& wording, uint64_t noticed_ns) {
  const auto& [launch, count] = news.suspects.front();
  const bool was_awaited = launch.notes()["sync_status"].number() != 0;
  const std::string proof =
      was_awaited
          ? "gputrace waited for it, and got " + news.status
          : fmt::format("{} reported {}{}, and {} the only work not known to have finished",
                        news.bearer, news.status, how_long(news, launch, noticed_ns),
                        count == 1
                            ? "this launch was"
                            : fmt::format("its {} launches from here were", model::grouped(count)));
  return {.confidence = was_awaited || news.model.saw_everything() ? Confidence::kConfirmed
                                                                   : Confidence::kLikely,
          .why = fmt::format("{} {}: {}", news.name_of(launch), wording.deed, proof),
          .help = std::string(wording.help),
          .blames = launch};
}

Reason list_several(const News& news, const Wording& wording) {
  Reason reason{.confidence = Confidence::kLikely};
  std::vector<std::string> names;
  for (const Unfinished& suspect : news.suspects) {
    reason.suspects.push_back(suspect.latest);
    if (const std::string name = news.name_of(suspect.latest); std::ranges::count(names, name) == 0)
      names.push_back(name);
  }
  reason.why = fmt::format(
      "a kernel {}, and {} only reported it, as {}. {}", wording.deed, news.bearer, news.status,
      names.empty() ? "The trace has no launch since the last clean synchronisation, so it was a "
                      "copy, or work that was not seen"
                    : fmt::format("Launches from {} places were not known to have finished: {}",
                                  news.suspects.size(), model::listed(names, 12)));
  reason.help =
      "rerun with `gputrace run --sync` (or GPUTRACE_SYNC=1), which waits after each launch and so "
      "names the one";
  return reason;
}

Verdict explain(Fault wanted, const News& news, uint64_t noticed_ns) {
  const Fault fault = fault_of(news.code);
  Verdict reason;
  if (wanted == Fault::kFreedPointer &&
      (fault == Fault::kIllegalAddress || fault == Fault::kOther)) {
    for (auto suspect = news.suspects.begin(); !reason && suspect != news.suspects.end(); ++suspect)
      reason = freed_pointer_in(news, suspect->latest);
  } else if (wanted == fault && fault == Fault::kOutside) {
    reason = Reason{
        .why = fmt::format("{} reported {}, which comes from the hardware or from outside the "
                           "program, and ends all work in the context",
                           news.bearer, news.status),
        .help = "look for Xid lines in dmesg and for errors in nvidia-smi -q, and try another GPU"};
  } else if (wanted == fault) {
    reason = news.suspects.size() == 1 ? blame_one(news, wording_of(fault), noticed_ns)
                                       : list_several(news, wording_of(fault));
  }
  if (reason) reason->is_always_a_fault = reason->is_only_a_messenger = true;
  return reason;
}

template <Fault kFault>
Verdict when_reported(const Case& c) {
  const int32_t code = sticky_status(c.call);
  if (code == 0) return std::nullopt;
  const bool is_disguised = static_cast<bool>(c.call.notes()["context_error"]);
  const News news{code,
                  is_disguised ? fmt::format("{} in place of {}", status_text(c.call),
                                             status_text("CUresult", code))
                               : status_text(c.call),
                  c.describe(c.call),
                  c.model.in_flight().suspects(false, c.call.thread),
                  c.model,
                  c.symbols};
  if (c.call.signature->role != read::Signature::Role::kLaunches ||
      !model::launches_block(c.process()) || !news.suspects.empty())
    return explain(kFault, news, c.call.end_ns);
  if (kFault != fault_of(code) || kFault == Fault::kOutside) return std::nullopt;
  return Reason{
      .why = fmt::format("{} {}; with CUDA_LAUNCH_BLOCKING set, a launch reports its own fault",
                         news.name_of(c.call), wording_of(kFault).deed),
      .help = std::string(wording_of(kFault).help)};
}

// Under --sync, a fault is known even if the program never asks.
template <Fault kFault>
Verdict when_awaited(const Outcome& outcome) {
  const auto& failed = outcome.model.in_flight().failed_work();
  if (!failed || failed->call.signature->is_opencl() ||
      outcome.model.in_flight().fault_was_reported())
    return std::nullopt;
  const auto code = static_cast<int32_t>(failed->status);
  return explain(kFault,
                 {code, status_text("CUresult", code), "gputrace's own wait",
                  outcome.model.in_flight().suspects(false, failed->call.thread), outcome.model,
                  outcome.symbols},
                 0);
}

template <Fault kFault>
Rule rule(std::string_view id, std::string_view explanation) {
  return {.id = id,
          .explanation = explanation,
          .failed = when_reported<kFault>,
          .ended = when_awaited<kFault>};
}

const RuleSet kRules(
    Priority::kLateErrors,
    {
        rule<Fault::kFreedPointer>(
            "cuda-kernel-freed-pointer",
            "A kernel faulted, and one of its pointer arguments lay in an allocation that had been "
            "freed before the launch. Which arguments are pointers is known from the kernel's C++ "
            "name, or from a driver of CUDA 12.4 or later."),
        rule<Fault::kIllegalAddress>(
            "cuda-kernel-illegal-address",
            "A kernel read or wrote memory that is not its own. A launch returns before its kernel "
            "runs, so a later and innocent call reports the fault, and so does every call after "
            "it. The suspects are the launches since the last clean synchronisation that covers "
            "them, less those that CUPTI saw finish."),
        rule<Fault::kMisaligned>("cuda-kernel-misaligned-address",
                                 "A kernel read or wrote a value at an address that is no multiple "
                                 "of its size. A later and innocent call reports the fault."),
        rule<Fault::kAssertion>("cuda-kernel-assertion",
                                "An assert in device code failed. Its text goes to stderr, and a "
                                "later and innocent call reports the fault."),
        rule<Fault::kTimeout>("cuda-kernel-timeout",
                              "A GPU that drives a display stops any kernel that runs for more "
                              "than a few seconds, and the context is lost with it."),
        rule<Fault::kOutside>(
            "cuda-device-failure",
            "An uncorrectable memory or NVLink error, an external device, or the MPS server ended "
            "the context. No call of the program's is to blame."),
        rule<Fault::kOther>(
            "cuda-kernel-fault",
            "A kernel faulted: by a bad instruction, a stack overflow, a trap, or in a way that "
            "the GPU does not specify. A later and innocent call reports it."),
    });

}  // namespace
}  // namespace gputrace::diagnose
