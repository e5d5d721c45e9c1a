#include <fmt/format.h>

#include <csignal>

#include "read/call_stream.h"
#include "read/input_error.h"
#include "repro/reproducer.h"
#include "viewer/call_name.h"
#include "viewer/command.h"
#include "viewer/new_file.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

namespace fs = std::filesystem;

struct Settings {
  std::string trace;
  std::string output = "repro";
  std::string until;
  uint64_t pid = 0;
};

read::Call last_call(const Settings& settings, const read::Run& run, symbols::Symbolizer& symbols) {
  std::vector<const read::Process*> processes = run.processes;
  std::erase_if(processes, [&](const read::Process* each) {
    return settings.pid != 0 && each->pid() != settings.pid;
  });
  std::ranges::stable_sort(processes, std::greater(), &read::Process::call_count);
  const bool is_end = settings.until == "end";
  const CallName name =
      is_end ? CallName() : CallName::parse("--until", settings.until, 1, run, symbols);
  for (const read::Process* process : processes) {
    std::optional<read::Call> found;
    read::for_each_call(std::array{process}, read::Order::kEntry, [&](const read::Call& call) {
      if (is_end ? call.depth == 0 && call.signature->is_work() : name.is(call)) found = call;
    });
    if (found) return *found;
  }
  throw read::InputError(
      is_end ? fmt::format("{} has no launch or copy to replay.", run.name)
             : fmt::format("{} has no call {} on thread {}. gputrace calls lists them.", run.name,
                           name.number, name.thread));
}

// All or nothing, and never over a file or through a link.
void write_files(const fs::path& folder, const std::vector<repro::File>& files) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error)
    throw read::InputError(fmt::format("cannot make the folder {}: {}. Give -o another path.",
                                       folder.string(), error.message()));
  for (auto file = files.begin(); file != files.end(); ++file) {
    const std::error_code refusal = write_new_file(folder / file->name, file->contents);
    if (!refusal) continue;
    std::for_each(files.begin(), file,
                  [&](const repro::File& written) { fs::remove(folder / written.name, error); });
    throw read::InputError(
        fmt::format("cannot write {}: {}. Give -o a new folder.", (folder / file->name).string(),
                    refusal == std::errc::file_exists ? "it already exists" : refusal.message()));
  }
}

int run_repro(const Settings& settings) {
  std::signal(SIGXFSZ, SIG_IGN);
  if (settings.output.empty() || settings.output == "-")
    throw read::InputError("-o needs a folder's name, as in -o repro.");
  if (settings.pid != 0 && settings.until.empty())
    throw read::InputError("--pid chooses the process for --until, so give that too.");
  const read::Run run = open_trace(settings.trace);
  symbols::Symbolizer symbols;
  const diagnose::Diagnosis diagnosis =
      settings.until.empty() ? diagnose::diagnose(run, symbols) : diagnose::Diagnosis();
  const repro::Aim aim = settings.until.empty()
                             ? repro::aim_at(diagnosis)
                             : repro::aim_until(last_call(settings, run, symbols));
  const repro::Reproducer made = repro::make_reproducer(aim, symbols);
  const fs::path folder = settings.output;
  write_files(folder, made.files);

  const repro::File& program = made.files.front();
  say(fmt::format(
      "wrote {}: {}, with {} of the trace's {}.", (folder / program.name).string(),
      counted(static_cast<uint64_t>(std::ranges::count(program.contents, '\n')), "line"),
      grouped(made.call_count), counted(run.call_count(), "call")));
  for (const std::string& caveat : made.caveats) say("note: " + caveat);
  for (const std::string& lack : made.missing) say("missing: " + lack);
  if (!made.missing.empty()) {
    say("it will not compile without what is missing, since it would do something else.");
    return 1;
  }
  say(
      fmt::format("read it first if the trace is not yours: its kernels and options are the "
                  "sender's code. Then run make in {}, and ./repro.",
                  folder.string()));
  return 0;
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  options.text("-o,--output", settings.output, "The folder to write it in (default: repro)");
  options.text("--until", settings.until,
               "Instead, replay all work up to a call, and print a digest of each result: NUMBER, "
               "THREAD:NUMBER, culprit or end");
  options.number("--pid", settings.pid, "The process for --until (default: the busiest)");
}

const Command kCommand(27, "repro", "Write a small C program that fails the same way",
                       "gputrace repro report.zip -o repro", declare, run_repro);

}  // namespace
}  // namespace gputrace::viewer
