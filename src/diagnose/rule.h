#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>

#include "diagnose/ties.h"
#include "model/memory.h"

namespace gputrace::dump {
struct Fault;
}

namespace gputrace::model {
struct Hazard;
class Hazards;
}  // namespace gputrace::model

namespace gputrace::diagnose {

enum class Confidence { kConfirmed, kLikely };
// How much is made of something that a rule found. One that is listed shows only under --all.
enum class Standing { kFinding, kLead, kNote, kListed, kNone };

// A rule's answer to "why?".
struct Reason {
  Confidence confidence = Confidence::kConfirmed;
  std::string why = {};  // Whole by itself: it holds the values, names and limits that it rests on.
  std::string help = {};                  // The next step.
  api::Key marked = {};                   // The parameter to underline,
  std::string label = {};                 // and what to write under it.
  std::vector<api::Key> shown = {};       // The parameters worth showing; all, if empty.
  std::vector<std::string> excerpt = {};  // Lines to quote, such as a compiler's.
  std::optional<read::Call> blames = {};  // If the call that failed only reported the error.
  std::vector<read::Call> suspects = {};  // If one of several calls is to blame.
  bool is_always_a_fault = false;         // Even if no work was lost and the program went on.
  bool is_a_mistake = false;              // No program does this to see what is there.
  bool call_is_innocent = false;  // The call that failed is no culprit, even if none is known.
  // A GPU is there, and this keeps it from the program: a fault, unless another way to it worked.
  bool denies_gpu = false;
  // What the kernel of the launch that is blamed, or of one of the suspects, did wrong. Its
  // arguments are then looked into.
  std::string_view kernels_deed = {};  // "faulted"
  std::optional<uint64_t> faulting_address = {};

  std::optional<read::Call> awaited_launch = {};  // The first that a hang may be stuck in.

  std::shared_ptr<const model::Launch> launch = {};  // The one whose arguments are shown.
  std::shared_ptr<const dump::Fault> dump = {};

  std::string headline = {};             // In place of the usual one about the call that is blamed.
  std::optional<read::Call> other = {};  // The call that the blamed one races with.
  std::shared_ptr<const model::Hazard> hazard = {};
  // For a fault in which every call succeeded. What is a finding only after a bad ending needs that
  // ending to have no other cause.
  Standing if_ended_well = Standing::kFinding;
  Standing if_ended_badly = Standing::kFinding;
};

inline Confidence confirmed_if(bool is_proved) {
  return is_proved ? Confidence::kConfirmed : Confidence::kLikely;
}
// A confirmed reason that underlines one parameter.
Reason wrong(api::Key parameter, std::string label, std::string why, std::string help);
Reason likely(Reason reason);
Reason mistake(Reason reason);

// A function and its call site: "NAME at main.c:40 in close".
std::string describe(const read::Call& call, symbols::Symbolizer& symbols);
// "kernel "xgemm"", or "the kernel" if its name is not known.
std::string describe_kernel(std::string_view symbol);

// What a rule may look at. The model is as it stood just before the call.
struct Case {
  const model::Operation& call;
  const model::Model& model;
  const read::Ending& ending;
  symbols::Symbolizer& symbols;
  // Of the calls made inside it. It is explained again as each comes, with the model as it then is.
  std::span<const read::Call> inner_failures = {};

  [[nodiscard]] const read::Process& process() const { return model.process(); }
  [[nodiscard]] read::Value operator[](api::Key parameter) const { return call[parameter]; }
  [[nodiscard]] bool is(api::FunctionName function) const { return call.is_any({function}); }
  [[nodiscard]] bool is_any(api::Functions functions) const { return call.is_any(functions); }
  [[nodiscard]] bool status_is(api::Statuses names) const { return call.status_is(names); }
  // The call, or else one inside it, that failed so; null if there is none.
  [[nodiscard]] const read::Call* failure_with(api::Statuses names) const;
  [[nodiscard]] const read::Call* failure_with(Word status_class) const;
  [[nodiscard]] bool died_inside() const {
    return !call.failed() && ending.thread == call.thread && ending.is_own_doing();
  }
  // For a reason that rests on what the trace does not have.
  [[nodiscard]] Confidence if_nothing_was_missed() const {
    return confirmed_if(model.saw_everything());
  }
  [[nodiscard]] std::string kernel() const { return describe_kernel(call.kernel); }
  [[nodiscard]] std::string describe(const read::Call& other) const {
    return diagnose::describe(other, symbols);
  }
  // The live memory of the call's family that fits, less what lies in pools.
  [[nodiscard]] model::DeviceMemory memory_held(
      const std::function<bool(const model::Object&)>& fits) const;
  // "a = 1 and b = 2"
  enum class Addresses { kShown, kLeftOut };
  [[nodiscard]] std::string arguments(Addresses addresses = Addresses::kShown) const;
};

// What a rule about a whole process may look at. The model is as it stood at the end.
struct Outcome {
  const model::Model& model;
  const read::Ending& ending;
  symbols::Symbolizer& symbols;
  const Ties& ties;
  const read::Call* last_call;  // Null if there was none.
  uint64_t last_progress_ns;    // Of the last success that was more than a query or a clean-up.
  std::span<const read::Call> searches =
      {};                 // The first calls that looked for a driver or a device.
  bool did_work = false;  // A kernel or a copy ran, if only on a device that is the CPU.
  const model::Hazards* hazards = nullptr;  // Null if they were not looked for.

  [[nodiscard]] const read::Process& process() const { return model.process(); }
};

using Verdict = std::optional<Reason>;

// Rules are tried in this order, and within one file from top to bottom. The first to answer wins.
enum class Priority {
  kOwnHarm,
  kLateErrors,
  kInstallation,
  kHandles,
  kArguments,
  kResources,
  kLastResort
};

// A rule explains a call that failed, one that never returned, or a process in which no call is to
// blame.
struct Rule {
  std::string_view id;           // Stable: programs may depend on it.
  std::string_view explanation;  // For `gputrace explain`.
  Verdict (*failed)(const Case&) = nullptr;
  Verdict (*never_returned)(const Case&) = nullptr;
  Verdict (*ended)(const Outcome&) = nullptr;
  // Faults in which every call succeeded. These stand beside any other finding.
  std::vector<Reason> (*found)(const Outcome&) = nullptr;
  // Why a process did no work on a GPU; and for one with no finding, anything else worth knowing.
  Verdict (*unused)(const Outcome&) = nullptr;
  std::vector<std::string> (*notes)(const Outcome&) = nullptr;
  // What may have happened in any process without the trace showing it.
  std::vector<std::string> (*not_seen)(const read::Process&) = nullptr;
  // For an ending that is gputrace's own doing, or a driver's after a core dump. It is asked before
  // all the others.
  Verdict (*harmed)(const Outcome&) = nullptr;
  api::Family family = {};  // These two are its set's.
  Priority priority = {};
};

// One of these at namespace scope adds a file's rules to the program. They see only the calls of
// their family; with none, every call.
struct RuleSet {
  RuleSet(api::Family family, Priority priority, std::initializer_list<Rule> rules);
};

std::span<const Rule> all_rules();

struct Explained {
  std::string rule;
  Reason reason;
  Priority priority = Priority::kLastResort;
  bool is_only_the_status = false;
};

// A call that no rule explains still gets its status's name and meaning.
Explained explain_failure(const Case& failure);
std::optional<Explained> explain_unreturned(const Case& unreturned);
std::optional<Explained> explain_outcome(const Outcome& outcome);
std::vector<Explained> explain_silent_faults(const Outcome& outcome);
// Every answer to why it did no work on a GPU, the best first.
std::vector<Explained> explain_unused(const Outcome& outcome);
// For an ending that is gputrace's own doing.
std::optional<Explained> explain_own_harm(const Outcome& outcome);

// Its name and number: "NAME (-30)".
std::string status_text(const read::Call& call);
std::string status_text(std::string_view status_type, int64_t code);
// The id for a status that no rule explained: "status-cl-invalid-value".
std::string status_rule_id(std::string_view status_name);

}  // namespace gputrace::diagnose
