#pragma once

#include <map>

#include "diagnose/diagnosis.h"

// What a family knows about advice, whichever rule answered.
namespace gputrace::diagnose {

struct Adviser {
  // For a failure that no rule explained: what its status alone implies.
  void (*explain_status)(const Case&, Reason&);
  // Rewrites help that the finding's reader could not follow.
  void (*fit_to_reader)(Finding&, const read::Run&, symbols::Symbolizer&);

  // One of these at namespace scope adds a family's.
  struct Registration {
    Registration(api::Family family, const Adviser& adviser) { all().emplace(family, adviser); }
  };

  // Null if the call's family has none.
  static const Adviser* of(const read::Call& call) {
    const auto found = all().find(call.signature->family);
    return found == all().end() ? nullptr : &found->second;
  }

  static const Adviser* of(const Finding& finding) {
    if (finding.culprit) return of(finding.culprit->call);
    return finding.suspects.empty() ? nullptr : of(finding.suspects.front().call);
  }

  static std::map<api::Family, Adviser>& all() {
    static std::map<api::Family, Adviser> advisers;
    return advisers;
  }
};

// Evidence from outside the processes, which may overrule or support what the rules found. One of
// these at namespace scope adds such a step.
struct SecondOpinion {
  using Step = void (*)(const read::Run&, symbols::Symbolizer&, Diagnosis&);

  // The narrower comes first.
  enum class Scope { kProcess, kJob };

  SecondOpinion(Scope scope, Step step) { all().emplace(scope, step); }

  static std::multimap<Scope, Step>& all() {
    static std::multimap<Scope, Step> steps;
    return steps;
  }
};

}  // namespace gputrace::diagnose
