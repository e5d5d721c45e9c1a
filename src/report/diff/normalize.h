#pragma once

#include <set>

#include "model/model.h"

// Strips from a call whatever varies between healthy runs.
namespace gputrace::report::diff {

struct Argument {
  std::string name;
  std::string text;
};

// What both traces have as the program gave it. A shared one has placeholders for some texts.
struct Comparable {
  bool source = true;
  std::set<std::string_view> changed;  // Names of parameters; "kernel" stands for any kernel's.
};

// The call's inputs. An address is only "an address", and a handle only its kind, size and state.
std::vector<Argument> normalized_arguments(const read::Call& call, const model::Model& model,
                                           const Comparable& comparable);

// How a call counts in a comparison.
enum class Category : uint8_t {
  kIgnored,  // How often it is made depends on timing: a poll, a flush, an event's release.
  kProbe,    // Only a failure counts.
  kWait,     // Several in a row count as one.
  kCleanUp,  // Garbage collectors and callbacks do these in any order, or never.
  kProgram,  // A cache of compiled programs changes these.
  kWork,
};

Category category_of(const read::Call& call);

}  // namespace gputrace::report::diff
