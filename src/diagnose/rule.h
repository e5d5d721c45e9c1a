#pragma once

#include <optional>
#include <span>

#include "model/model.h"
#include "model/wording.h"
#include "read/ending.h"
#include "symbols/symbolizer.h"

namespace gputrace::diagnose {

enum class Confidence { kConfirmed, kLikely };

// A rule's answer to "why?".
struct Reason {
  Confidence confidence = Confidence::kConfirmed;
  std::string why = {};  // Whole by itself: it holds the values, names and limits that it rests on.
  std::string help = {};                     // The next step.
  std::string_view marked = {};              // The parameter to underline,
  std::string label = {};                    // and what to write under it.
  std::vector<std::string_view> shown = {};  // The parameters worth showing; all, if empty.
  std::vector<std::string> excerpt = {};     // Lines to quote, such as a compiler's.
  std::optional<read::Call> blames = {};     // If the call that failed is only the messenger.
  std::vector<read::Call> suspects = {};     // If one of several calls is to blame.
  bool is_always_a_fault = false;            // Even if no work was lost and the program went on.
  bool is_only_a_messenger = false;  // The call that failed is no culprit, even if none is known.
};

// What a rule may look at. The model is as it stood just before the call.
struct Case {
  const read::Call& call;
  const model::Model& model;
  const read::Ending& ending;
  symbols::Symbolizer& symbols;
  // Of the calls made inside it. It is explained again as each comes, with the model as it then is.
  std::span<const read::Call> inner_failures = {};

  [[nodiscard]] const read::Process& process() const { return model.process(); }
  [[nodiscard]] read::Value operator[](std::string_view parameter) const { return call[parameter]; }
  [[nodiscard]] bool is(std::string_view function) const { return call.name() == function; }
  [[nodiscard]] bool is_any(std::initializer_list<std::string_view> functions) const;
  [[nodiscard]] bool status_is(std::initializer_list<std::string_view> names) const;

  // "kernel "xgemm"", or "the kernel" if its name is not known.
  [[nodiscard]] std::string kernel() const;
  // "clReleaseMemObject at main.c:40 in close"
  [[nodiscard]] std::string describe(const read::Call& other) const;
};

// What a rule about a whole process may look at. The model is as it stood at the end.
struct Outcome {
  const model::Model& model;
  const read::Ending& ending;
  symbols::Symbolizer& symbols;
  const read::Call* last_call;  // Null if there was none.
  uint64_t last_progress_ns;    // Of the last success that was more than a question or a clean-up.

  [[nodiscard]] const read::Process& process() const { return model.process(); }
};

using Verdict = std::optional<Reason>;

// A rule explains a call that failed, one that never returned, or a process in which no call is to
// blame.
struct Rule {
  std::string_view id;           // Stable: programs may depend on it.
  std::string_view explanation;  // For `gputrace explain`.
  Verdict (*failed)(const Case&) = nullptr;
  Verdict (*never_returned)(const Case&) = nullptr;
  Verdict (*ended)(const Outcome&) = nullptr;
};

// Rules are tried in this order, and within one file from top to bottom. The first to answer wins.
enum class Priority { kLateErrors, kInstallation, kHandles, kArguments, kResources, kLastResort };

// One of these at namespace scope adds a file's rules to the program.
struct RuleSet {
  RuleSet(Priority priority, std::initializer_list<Rule> rules);
};

std::span<const Rule> all_rules();

struct Explained {
  std::string rule;
  Reason reason;
};

// A call that no rule explains still gets its status's name and meaning.
Explained explain_failure(const Case& failure);
std::optional<Explained> explain_unreturned(const Case& unreturned);
std::optional<Explained> explain_outcome(const Outcome& outcome);

// "CL_INVALID_VALUE (-30)"
std::string status_text(const read::Call& call);
std::string status_text(std::string_view status_type, int64_t code);
// The id for a status that no rule explained: "status-cl-invalid-value".
std::string status_rule_id(std::string_view status_name);

}  // namespace gputrace::diagnose
