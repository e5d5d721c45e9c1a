#include <fmt/format.h>
#include <unistd.h>

#include <csignal>

#include "format/byte_size.h"
#include "read/input_error.h"
#include "repro/uploads.h"
#include "viewer/new_file.h"
#include "viewer/privacy_options.h"
#include "viewer/python_threads.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

namespace fs = std::filesystem;

// Under 8 MB however a site counts a megabyte.
constexpr uint64_t kDefaultMostBytes = 7'900'000;

struct Settings {
  std::string trace;
  std::vector<std::string> dumps;
  std::string output = "gputrace-report.zip";
  std::string max_size;
  bool force = false;
  bool has_reproducer = false;
  bool keeps_data = false;
  PrivacyOptions privacy;
};

uint64_t most_bytes(const Settings& settings) {
  if (settings.max_size.empty()) return kDefaultMostBytes;
  if (const auto size = format::parse_byte_size(settings.max_size)) return *size;
  throw read::InputError(
      fmt::format("--max-size {} is not a size. Give one such as 25M or 500K.", settings.max_size));
}

[[noreturn]] void refuse_output(const Settings& settings, std::string_view reason) {
  throw read::InputError(fmt::format("cannot write {}: {}.", settings.output, reason));
}

// Called first, since making the zip can take long.
void check_output(const Settings& settings) {
  if (settings.output.empty() || settings.output == "-")
    throw read::InputError(
        "-o needs a file's name, as in -o report.zip: the text to paste takes stdout.");
  std::error_code error;
  const fs::file_status status = fs::symlink_status(settings.output, error);
  if (!fs::exists(status)) return;
  if (!fs::is_regular_file(status) && !fs::is_symlink(status))
    refuse_output(settings, "it is not a regular file. Give -o a name such as report.zip");
  if (!settings.force)
    refuse_output(settings, "it already exists. Give another name, or --force to replace it");
}

// A link is replaced, never followed, so no other file can change.
void write_output(const Settings& settings, std::string_view bytes) {
  if (settings.force) unlink(settings.output.c_str());
  if (const std::error_code error = write_new_file(settings.output, bytes))
    refuse_output(settings, error.message() + ". Give -o another path");
}

// Kinds and counts only: this line gets pasted too.
std::string describe(const share::Removed& removed) {
  constexpr auto kNames = std::to_array<std::pair<const char*, const char*>>({
      {"text given to --redact", "texts given to --redact"},
      {"password or token", "passwords or tokens"},
      {"UUID or serial number", "UUIDs or serial numbers"},
      {"home folder", "home folders"},
      {"user name", "user names"},
      {"host name", "host names"},
      {"line of kernel source", "lines of kernel source"},
  });
  std::vector<std::string> parts;
  for (const auto& [kind, count] : removed) {
    const auto& [singular, plural] = kNames.at(static_cast<size_t>(kind));
    parts.push_back(fmt::format("{} {}", grouped(count), count == 1 ? singular : plural));
  }
  return parts.empty() ? "nothing" : listed(parts);
}

std::string describe(const std::map<share::Piece, size_t>& withheld) {
  constexpr std::array<std::string_view, share::kKindsOfPiece> kNames = {
      "argument",     "text",      "cited line",    "folder name",
      "library name", "file name", "function name", "other name"};
  std::vector<std::string> parts;
  parts.reserve(withheld.size());
  for (const auto& [kind, count] : withheld)
    parts.push_back(counted(count, kNames.at(static_cast<size_t>(kind))));
  return listed(parts);
}

int run_share(const Settings& settings) {
  // Neither a closed pipe nor `ulimit -f` may leave half a zip.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  share::PrivacySettings privacy = settings.privacy.settings();
  privacy.keeps_data = settings.keeps_data;
  const uint64_t limit = most_bytes(settings);
  check_output(settings);
  read::Run original = open_trace(settings.trace, settings.dumps);
  attach_python_threads(original);
  const share::Bundle bundle = share::make_bundle(
      original, privacy,
      settings.max_size.empty() ? share::usual_amount(original) : share::kGreatestAmount, limit,
      share::WithReproducer{settings.has_reproducer});
  write_output(settings, bundle.zip);

  std::fwrite(bundle.post.data(), 1, bundle.post.size(), stdout);
  flush_output();
  const read::Run& run = bundle.copy->run;
  say(fmt::format("wrote {} ({}, {}). Read the text, paste it, and attach the zip.",
                  settings.output, rounded_bytes(bundle.zip.size()),
                  counted(run.call_count(), "call")));
  say("removed " + describe(bundle.copy->removed) + ".");
  if (const auto withheld = bundle.copy->allow_list.withheld(); !withheld.empty())
    say(fmt::format("left out {}; --keep-text keeps them.", describe(withheld)));
  if (settings.privacy.has_redactions() && !bundle.copy->removed.contains(share::Private::kAsked))
    say("warning: no text given to --redact was found by itself.");
  if (run.trimmed_calls() != 0)
    say(fmt::format("trimmed {}{}; --max-size keeps as many as fit.",
                    counted(run.trimmed_calls(), "routine call"),
                    run.processes.size() == original.processes.size()
                        ? ""
                        : fmt::format(" and {} of the processes that ended well",
                                      grouped(original.processes.size() - run.processes.size()))));
  for (const std::string& lack : bundle.reproducer_lacks)
    say("warning: no working reproducer is in it. " + lack);
  if (settings.keeps_data) {
    say(std::ranges::any_of(run.processes,
                            [](const read::Process* each) { return repro::keeps_uploads(*each); })
            ? "warning: as asked, the zip holds the program's uploads. Nothing in them is hidden, "
              "even by --redact."
            : "warning: this trace has no data to keep. Make one with gputrace run --keep-data.");
  }
  warn_if_diagnosis_differs(*bundle.copy);
  show_unseen("the zip", bundle.copy->allow_list.unseen(bundle.post), privacy);
  return 0;
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  options.texts("--core", settings.dumps, kCoreHelp);
  options.text("-o,--output", settings.output, "The zip to write (default: gputrace-report.zip)");
  options.flag("--force", settings.force, "Replace it if it exists");
  options.text("--max-size", settings.max_size,
               "Keep as many calls as fit in this size, such as 25M (default: under 8 MB)");
  options.flag(
      "--repro", settings.has_reproducer,
      "Also include a small program that fails the same way; a kernel needs --keep-source");
  options.flag("--keep-data", settings.keeps_data,
               "Keep the uploads that run --keep-data recorded");
  settings.privacy.declare(options);
}

const Command kCommand(25, "share",
                       "Write a redacted zip to attach to a post, and print the text to paste",
                       "gputrace share gputrace-4242-1234567 -o report.zip", declare, run_share);

}  // namespace
}  // namespace gputrace::viewer
