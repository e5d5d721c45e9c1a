#pragma once

#include "diagnose/incident.h"

// From a symptom back to the earlier failure whose result it tripped over.
namespace gputrace::diagnose {

using FindLink = Link (*)(const Case& symptom, Incidents& earlier);

// One of these at namespace scope adds a family's own links, which are tried in order, and first.
struct LinkSet {
  LinkSet(api::Family family, std::initializer_list<FindLink> links);
};

// The latest incident before `symptom` that fits, preferring one that was never put right.
Incident* latest_where(Incidents& incidents, const read::Call& symptom,
                       const std::function<bool(const Incident&)>& fits);
// Whether the call would have made an object of this type; for null, memory.
bool would_make(const read::Call& failure, const api::Type* type);

// For a call that failed or crashed.
Link find_cause(const Case& symptom, Incidents& earlier);
// For a failure whose `reason` is an argument of zero: the query that left it so.
Link find_source_of_zero(const Case& symptom, const Reason& reason, uint64_t since_ns,
                         Incidents& earlier);
// For a launch that was accepted and then crashed: the failed creation behind a null buffer.
Link find_cause_of_null_argument(const read::Call& launch, const model::Objects& objects,
                                 Incidents& earlier);
bool passes_null_buffer(const read::Call& setter, const model::Objects& objects);

}  // namespace gputrace::diagnose
