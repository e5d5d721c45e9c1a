#include "viewer/privacy_options.h"

#include <fmt/format.h>

#include "read/input_error.h"
#include "report/terminal.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

// Names share lines, and no piece is broken across two.
void print_pieces(share::Piece kind, const std::vector<std::string>& pieces) {
  constexpr std::array<std::string_view, share::kKindsOfPiece> kLabels = {
      "command:", "text:", "source:", "folders:", "libraries:", "files:", "functions:", "names:"};
  report::Terminal out(stderr);
  std::string_view label = kLabels.at(static_cast<size_t>(kind));
  const bool are_names = kind >= share::Piece::kFolder;
  for (auto piece = pieces.begin(); piece != pieces.end();) {
    std::string line = fmt::format("  {:<11}{}", std::exchange(label, ""), *piece++);
    while (are_names && piece != pieces.end() &&
           line.size() + piece->size() + 2 <= report::Terminal::kWidth)
      line += "  " + *piece++;
    out.add(line).end_line();
  }
}

}  // namespace

void PrivacyOptions::declare(Options& options) {
  options.texts("--redact", redactions_, "Also hide this text, in either case; may be repeated");
  options.flag("--keep-source", keeps_source_,
               "Keep all kernel source, not only the lines that a compiler error cites");
  options.flag("--keep-command", asked_.command, "Keep every argument of each command line");
  options.flag("--keep-stderr", asked_.standard_error,
               "Keep all the stderr that was recorded, not only the lines that are quoted");
  options.flag("--keep-names", asked_.names,
               "Keep the name of every file, function and kernel, however many there are");
  options.flag("--keep-text", asked_.all_text,
               "Keep those three, and folders, build options, logs and all other text but source");
  options.flag("--no-redact", no_redaction_, "Keep names, home folders, secrets and source");
}

share::PrivacySettings PrivacyOptions::settings() const {
  for (const std::string& text : redactions_) {
    if (text.find_first_not_of(" \t\r\n") == std::string::npos)
      throw read::InputError(
          "--redact was given no text, as an unset variable would. Give the text to hide.");
  }
  return {!no_redaction_, keeps_source_, redactions_, asked_};
}

void warn_if_diagnosis_differs(const share::PublicCopy& copy) {
  if (copy.differs_from_original)
    say("warning: the diagnosis rests on something that was hidden, so this one differs from that "
        "of gputrace report. Try a narrower --redact, or --keep-source or --keep-text.");
}

void show_unseen(std::string_view holder, const share::Listing& unseen,
                 const share::PrivacySettings& settings) {
  if (!unseen.empty())
    say(fmt::format("{} may also show the following. Read it too; --redact TEXT hides any of it.",
                    holder));
  for (const auto& [kind, pieces] : unseen) print_pieces(kind, pieces);
  const share::Asked& asked = settings.asked;
  std::vector<std::string> unread;
  for (const auto& [is_asked, what] : {std::pair{asked.command || asked.all_text, "command lines"},
                                       {asked.standard_error || asked.all_text, "stderr"},
                                       {asked.names || asked.all_text, "names"},
                                       {asked.all_text, "other text"},
                                       {settings.keeps_source, "kernel source"}}) {
    if (is_asked) unread.emplace_back(what);
  }
  if (!settings.redacts) {
    say("warning: with --no-redact, names, secrets and source are all in it.");
  } else if (!unread.empty()) {
    say(
        fmt::format("warning: as asked, {} holds {} in full. Only the secrets that gputrace could "
                    "recognize are hidden there.",
                    holder, listed(unread)));
  }
}

}  // namespace gputrace::viewer
