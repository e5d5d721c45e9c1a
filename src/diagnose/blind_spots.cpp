#include "diagnose/blind_spots.h"

#include <fmt/format.h>

#include <algorithm>

#include "diagnose/limits.h"
#include "installation/libraries.h"
#include "installation/library_copies.h"
#include "symbols/python_frames.h"

namespace gputrace::diagnose {
namespace {

using Sentences = std::vector<std::string>;

// A library whose family we trace, in a release that we have no signatures for.
bool is_unknown_release(const model::Library& library) {
  bool family_is_traced = false;
  for (const api::Library& traced : api::built_in_catalog().libraries()) {
    for (const api::Release& release : traced.releases) {
      if (release.soname == library.module->soname) return false;
      family_is_traced = family_is_traced || model::stem_of(release.soname) == library.stem;
    }
  }
  return family_is_traced;
}

void add_library_gaps(const read::Process& process, Sentences& sentences) {
  const std::vector<model::Library> libraries = model::gpu_libraries(process);
  bool has_unknown_release = false;
  for (const model::Library& library : libraries) {
    if (!is_unknown_release(library)) continue;
    has_unknown_release = true;
    sentences.push_back(
        fmt::format("{} is a version that this gputrace does not know, so its calls were passed "
                    "through unrecorded.",
                    library.module->soname));
  }
  Sentences unwrapped;
  for (const read::Value& fact : process.facts("unwrapped"))
    unwrapped.emplace_back(fact["symbol"].text());
  if (!unwrapped.empty() && !has_unknown_release) {
    sentences.push_back(
        fmt::format("Calls to {} were passed through unrecorded, as gputrace does not know their "
                    "signatures in this version.",
                    listed(unwrapped, 4)));
  }
}

void add_python_gap(const read::Process& process, Sentences& sentences) {
  const read::Value python = process.fact("python");
  if (!python || python["readable"].number() != 0) return;
  sentences.push_back(
      fmt::format("The stacks have no Python lines: this program runs Python {}, and gputrace "
                  "reads those of CPython's releases 3.8 to 3.14.",
                  python["version"].text().substr(0, 32)));
}

// The frames of a traced library, and of CUPTI as it announces a call, are not the caller's.
bool is_traced(const symbols::Frame& frame) {
  return std::ranges::any_of(api::built_in_catalog().libraries(), [&](const api::Library& library) {
    return model::stem_of(frame.module).starts_with(library.annotations.argument("file"));
  });
}

// An interpreter's extensions are not named lib*, and libffi only passes on what a script asked.
bool may_be_an_sdk(std::string_view file_name) {
  return file_name.starts_with("lib") && contains(file_name, ".so") &&
         !file_name.starts_with("libffi") && !file_name.starts_with("libc.") &&
         !file_name.starts_with("libc-");
}

}  // namespace

bool may_wait_unseen(const read::Process& process) {
  // Nothing but its name is known of a function that the tables lack.
  const auto may_wait = [](const read::Value& fact) {
    return contains_any(fact["symbol"].text(), {"Synchronize", "Wait", "Finish", "Event", "Stream",
                                                "Memcpy", "Enqueue", "Free"});
  };
  return process.header().reached(format::Limit::kFunctions) ||
         process.header().reached(format::Limit::kModules) ||
         std::ranges::any_of(process.facts("unwrapped"), may_wait) ||
         std::ranges::any_of(model::gpu_libraries(process), is_unknown_release);
}

Sentences blind_spots(const read::Run& run) {
  Sentences sentences = recorders_limits(run);
  if (const uint64_t trimmed = run.trimmed_calls()) {
    sentences.push_back(
        fmt::format("This copy was trimmed to fit: it lacks {} of {}, the oldest routine ones. The "
                    "findings are those of the whole trace.",
                    grouped(trimmed), counted(trimmed + run.call_count(), "call")));
  }
  for (const read::Process* process : run.processes) {
    add_library_gaps(*process, sentences);
    add_python_gap(*process, sentences);
    for (const Rule& rule : all_rules()) {
      if (rule.not_seen != nullptr)
        std::ranges::move(rule.not_seen(*process), std::back_inserter(sentences));
    }
  }

  return sentences;
}

void note_missing_python_line(symbols::Symbolizer& symbols, Diagnosis& diagnosis) {
  if (diagnosis.findings.empty()) return;
  const Finding& finding = diagnosis.findings.front();
  if (!finding.culprit && finding.suspects.empty()) return;
  const auto lacks_line = [&](const read::Call& call) {
    return !call.failed() && call.process->fact("python")["readable"].number() != 0 &&
           std::ranges::none_of(symbols.frames(call), &symbols::Frame::is_python);
  };
  const read::Call& call = finding.culprit ? finding.culprit->call : finding.suspects.front().call;
  const read::Value settings = call.process->fact("settings");
  if (finding.reason.hazard) {
    if (settings["deep"].number() == 0 &&
        (lacks_line(call) || (finding.other && lacks_line(finding.other->call))))
      diagnosis.not_seen.emplace_back(
          "The Python lines of launches and copies that succeed are recorded under gputrace run "
          "--deep, which finds the same races.");
  } else if (call.signature->role == read::Signature::Role::kLaunches &&
             settings["sync"].number() == 0 && lacks_line(call)) {
    diagnosis.not_seen.emplace_back(
        "The Python line of a launch that was not refused is recorded only under gputrace run "
        "--sync or --deep.");
  }
}

void name_untraced_caller(Finding& finding, symbols::Symbolizer& symbols) {
  if (!finding.culprit) return;
  const read::Call& call = finding.culprit->call;
  const symbols::Frames frames = symbols.frames(call);
  const auto caller = std::ranges::find_if_not(frames, is_traced);
  if (caller == frames.end()) return;
  const model::LibraryCopies copies = model::loaded_copies(*call.process);
  if (const auto copy = std::ranges::find(copies, caller->module, &model::LibraryCopy::path);
      copy != copies.end()) {
    finding.reason.why +=
        fmt::format(". The call was made by {}, whose own calls are not traced", copy->title());
  } else if (caller->file.empty() && may_be_an_sdk(base_name(caller->module)) &&
             !symbols::is_python_program(*call.process)) {
    finding.reason.why +=
        fmt::format(". The call was made by {}, a library that has no source lines here",
                    base_name(caller->module));
  }
}

}  // namespace gputrace::diagnose
