#pragma once

#include "format/uploads.h"
#include "read/call.h"
#include "read/process.h"

// What `run --keep-data` kept.
namespace gputrace::repro {

inline bool keeps_uploads(const read::Process& process) {
  return process.fact("settings")["keep_data"].number() != 0;
}

// Absent if none of it is in the trace. Its `full_length` is set if only its start is.
inline read::Value upload_of(const read::Call& call) {
  const read::Value kept = call.notes()[format::kUploadNote];
  return kept.text().empty() || kept.text() == read::kLostText ? read::Value{} : kept;
}

}  // namespace gputrace::repro
