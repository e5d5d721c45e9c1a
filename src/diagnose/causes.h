#pragma once

#include "diagnose/incident.h"

namespace gputrace::model {
struct LastError;
}

namespace gputrace::diagnose {

struct Link {
  Incident* cause = nullptr;
  std::string how;  // "it was given the null handle that was left"
};

// The earlier failure that explains why `symptom` failed or crashed, if there is one.
Link find_cause(const read::Call& symptom, const model::Model& model, Incidents& earlier);

// For a launch that was accepted and then crashed: the failed creation behind a null buffer of its
// kernel.
Link find_cause_of_null_argument(const read::Call& launch, const model::Model& model,
                                 Incidents& earlier);

// Null unless `call` reads the last error, and that is older than work which has since succeeded.
const model::LastError* stale_error_read_by(const read::Call& call, const model::Model& model);

// The driver's number for a status after which all work in the context keeps failing, if that is
// what the call returned or, in cuDNN and cuBLAS, disguised. Otherwise zero.
int32_t sticky_status(const read::Call& failure);
inline bool is_sticky(const read::Call& failure) { return sticky_status(failure) != 0; }

}  // namespace gputrace::diagnose
