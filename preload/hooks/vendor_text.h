#pragma once

#include "preload/forward.h"

// The libraries' own explanations of a failure, taken so that the program still gets them.
namespace gputrace::preload {

void note_vendor_text(std::string_view text, format::Encoder& notes);

// Adds what the driver has logged since the last failure.
void note_driver_log(format::Encoder& notes);
// After one of our own queries has failed.
void skip_driver_log();

void note_cudnn_error(const Invocation& invocation, int32_t status, format::Encoder& notes);
// After the program's own cudnnGetLastErrorString.
void hand_back_cudnn_error(const record::Call& call);

// cuDNN and cuBLAS have no status for a kernel's fault, so the driver is asked whether there was
// one.
void note_context_error(format::Encoder& notes);

// Before a context is created.
void listen_to_context(record::Call& call);

// Keeps `notes` for the outermost open call on this thread, which takes them if it fails.
void pass_notes_outward(record::ThreadLog& log, std::span<const uint8_t> notes);
void take_inner_notes(const record::Call& call, format::Encoder& notes);

}  // namespace gputrace::preload
