#include "diagnose/untraced_caller.h"

#include <fmt/format.h>

#include <algorithm>

#include "installation/libraries.h"
#include "installation/library_copies.h"

namespace gputrace::diagnose {
namespace {

// The frames of a traced library, and of CUPTI as it announces a call, are not the caller's.
bool is_traced(const symbols::Frame& frame) {
  return std::ranges::any_of(api::built_in_catalog().libraries(), [&](const api::Library& library) {
    return model::stem_of(frame.module).starts_with(library.annotations.argument("file"));
  });
}

// An interpreter's extensions are not named lib*, and libffi only passes on what a script asked.
bool may_be_an_sdk(std::string_view file_name) {
  return file_name.starts_with("lib") && file_name.find(".so") != std::string_view::npos &&
         !file_name.starts_with("libffi") && !file_name.starts_with("libc.") &&
         !file_name.starts_with("libc-");
}

}  // namespace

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
  } else if (caller->file.empty() && may_be_an_sdk(model::base_name(caller->module))) {
    finding.reason.why += fmt::format(
        ". The call was made by {}, a library that is closed or has no source lines here",
        model::base_name(caller->module));
  }
}

}  // namespace gputrace::diagnose
