#pragma once

#include "diagnose/diagnosis.h"

// Where the threads of a Python process that is still running are now.
namespace gputrace::diagnose {

// The viewer adds a fact for each thread, or one with the `failure` that kept it from looking.
inline constexpr std::string_view kPythonThreadTopic = "python_thread";

// Those of its first thread; empty if they are not known.
symbols::Frames python_frames_now(const read::Process& process);
// "data.py:40 in load", and the installed code that it has gone into.
std::string describe_place(const read::Process& process, const symbols::Frames& frames);

void note_python_threads(symbols::Symbolizer& symbols, Diagnosis& diagnosis);

}  // namespace gputrace::diagnose
