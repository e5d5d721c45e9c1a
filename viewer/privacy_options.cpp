#include "viewer/privacy_options.h"

#include "read/input_error.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {

void PrivacyOptions::declare(Options& options) {
  options.texts("--redact", redactions_, "Also hide this text, in either case; may be repeated");
  options.flag("--keep-source", keeps_source_,
               "Keep all kernel source, not only the lines that a compiler error cites");
  options.flag("--no-redact", no_redaction_, "Keep names, home folders, secrets and source");
}

share::PrivacySettings PrivacyOptions::settings() const {
  for (const std::string& text : redactions_) {
    if (text.find_first_not_of(" \t\r\n") == std::string::npos)
      throw read::InputError(
          "--redact was given no text, as an unset variable would. Give the text to hide.");
  }
  return {!no_redaction_, keeps_source_, redactions_};
}

void warn_if_diagnosis_differs(const share::PublicCopy& copy) {
  if (copy.differs_from_original)
    say("warning: the diagnosis rests on something that was hidden, so this one differs from that "
        "of gputrace report. Try a narrower --redact, or --keep-source.");
}

}  // namespace gputrace::viewer
