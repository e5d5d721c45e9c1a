#include <fcntl.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include "doctor/system.h"
#include "dump/attach.h"
#include "read/input_error.h"
#include "report/report.h"
#include "viewer/command.h"
#include "viewer/installation.h"
#include "viewer/memory_cap.h"
#include "viewer/run/child_process.h"
#include "viewer/run/descriptors.h"
#include "viewer/run/exit_status.h"
#include "viewer/run/launch_record.h"
#include "viewer/run/program_check.h"
#include "viewer/run/stderr_relay.h"
#include "viewer/run/untraced_notices.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

namespace fs = std::filesystem;
using doctor::variable;

// The exit statuses that a shell uses.
constexpr int kCannotExecute = 126;
constexpr int kNotFound = 127;

struct Settings {
  std::string output;
  bool sync = false;
  bool is_deep = false;
  bool keeps_stderr = false;
  bool keeps_data = false;
  bool is_quiet = false;
  std::vector<std::string> command;
};

std::string choose_folder(const Settings& settings) {
  if (!settings.output.empty()) return settings.output;
  if (!variable("GPUTRACE_OUTPUT").empty()) return variable("GPUTRACE_OUTPUT");
  return fmt::format("gputrace-{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), getpid());
}

// Ours goes first, but for AddressSanitizer's runtime, which insists on that place.
std::string preloads_with(const std::string& library) {
  const std::string others = variable("LD_PRELOAD");
  const size_t start = others.find_first_not_of(": ");
  if (start == std::string::npos) return library;
  const size_t end = std::min(others.find_first_of(": ", start), others.size());
  const std::string first = fs::path(others.substr(start, end - start)).filename();
  return first.starts_with("libasan.") || first.starts_with("libclang_rt.asan")
             ? others.substr(0, end) + ":" + library + others.substr(end)
             : library + ":" + others;
}

// Returns false, having said why, if the program must run untraced.
bool prepare_tracing(const std::string& folder, const std::string& run_name) {
  const std::string library = preloadable_path();
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error.assign(errno, std::generic_category());
  if (error) {
    say(fmt::format(
        "cannot write a trace in {}: {}. The program runs untraced; give -o another folder.",
        folder, error.message()));
    return false;
  }
  setenv("LD_PRELOAD", preloads_with(library).c_str(), 1);
  setenv("GPUTRACE_OUTPUT", fs::absolute(folder).c_str(), 1);
  setenv("GPUTRACE_RUN", run_name.c_str(), 1);
  return true;
}

void keep_xids(KernelLog& log, int status, pid_t program, const std::string& folder,
               const std::string& run_name, LaunchRecord& record) {
  const std::optional<KernelLog::Reading> reading =
      log.read_since_start(status != 0 || access("/dev/nvidiactl", F_OK) == 0);
  if (!reading) return;
  record.keep_xids(reading->lines.empty()
                       ? Xids{{}, reading->lost_lines}
                       : xids_of_run(*reading, read::open_run(folder, run_name), program));
}

void print_report(const std::string& folder, const std::string& run_name) {
  cap_memory();
  read::Run run = read::open_run(folder, run_name);
  run.others.clear();
  dump::attach_dumps(run, folder);
  symbols::Symbolizer symbols;
  const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols);
  if (diagnosis.verdict == diagnose::Diagnosis::Verdict::kNoGpuFault) {
    for (const std::string& lead : diagnosis.leads) say(lead);
    // Whoever asked for a deep run wants to hear what it saw.
    if (std::ranges::any_of(run.processes, [](const read::Process* each) {
          return static_cast<bool>(each->fact("settings")["deep"]);
        })) {
      for (const std::string& note : diagnosis.notes) say(note);
    }

    return;
  }
  std::fputc('\n', stderr);
  report::formats().at("text")->write({run, diagnosis, symbols, false}, stderr);
  say("the trace is in " + folder);
}

int run_program(const Settings& settings) {
  if (settings.command.empty())
    throw read::InputError("run needs a program, as in: gputrace run -- ./program");
  const std::string& name = settings.command.front();
  const std::optional<fs::path> program = find_program(name);
  if (!program) {
    say(fmt::format("cannot run {}: not found, as there is no such program{}.", name,
                    fs::exists(name) ? " in PATH. Did you mean ./" + name : ""));
    return kNotFound;
  }
  const std::string why_untraceable = why_preload_fails(*program);
  if (!why_untraceable.empty())
    say(fmt::format("warning: {} cannot be traced: {}.", name, why_untraceable));

  const std::string folder = choose_folder(settings);
  const std::string run_name = new_run_name();
  const bool is_traced = prepare_tracing(folder, run_name);
  if (settings.sync) setenv("GPUTRACE_SYNC", "1", 1);
  if (settings.is_deep) setenv("GPUTRACE_DEEP", "1", 1);
  if (settings.keeps_data) setenv("GPUTRACE_KEEP_DATA", "1", 1);
  LaunchRecord record(folder, run_name, settings.command);
  std::optional<StderrRelay> relay;
  std::optional<ChildProcess> child;
  const bool has_stderr = fcntl(STDERR_FILENO, F_GETFD) >= 0;
  reserve_standard_descriptors();
  const UntracedNotices notices(run_name);
  KernelLog kernel_log;
  try {
    if (settings.keeps_stderr && is_traced && has_stderr) relay.emplace();
    child.emplace(settings.command, relay ? std::optional(relay->descriptor()) : std::nullopt);
  } catch (const std::system_error& error) {
    const bool is_missing = error.code().value() == ENOENT;
    say(fmt::format("cannot run {}: {}.", name,
                    is_missing ? "the loader or interpreter that it names is not installed"
                               : error.code().message()));
    return is_missing ? kNotFound : kCannotExecute;
  }
  if (is_traced) record.started(child->pid());
  const int status = child->wait();
  if (!is_traced) exit_like_child(status);

  // Whatever goes wrong from here on, the exit status is still the program's.
  keep_exit_status(status);
  on_memory_cap_call(exit_with_kept_status);
  try {
    if (const auto refusal = doctor::find_refusal(
            settings.command, WIFEXITED(status) ? WEXITSTATUS(status) : 0, find_program))
      record.refused(*refusal);
    if (!why_untraceable.empty()) record.untraced({child->pid()}, why_untraceable);
    for (const auto& [why, pids] : notices.take()) record.untraced(pids, why);
    if (relay) record.keep_stderr(relay->finish());
    record.ended(status);
    keep_xids(kernel_log, status, child->pid(), folder, run_name, record);
    if (!settings.is_quiet) print_report(folder, run_name);
  } catch (const std::exception& error) {
    say(error.what());
  }
  std::fflush(nullptr);
  exit_like_child(status);
}

void declare(Options& options, Settings& settings) {
  options.text("-o,--output", settings.output, "The trace's folder (default: a new one here)");
  options.flag("--sync", settings.sync,
               "Wait after each launch, so that a kernel's fault names its own launch (slow)");
  options.flag("--deep", settings.is_deep,
               "As --sync, and look for writes outside buffers and for the first NaN, and have "
               "CUDA write a core dump (slower)");
  options.flag("--keep-stderr", settings.keeps_stderr,
               "Also keep the last 8 KiB of stderr, where device asserts print");
  options.flag("--keep-data", settings.keeps_data,
               "Also keep what the program uploads, up to 16 MiB of each, for repro");
  options.flag("--quiet", settings.is_quiet, "Print no report");
  options.command_line(settings.command);
}

const Command kCommand(
    10, "run", "Trace a program, report any GPU fault on stderr, and exit as the program did",
    "gputrace run -o trace -- ./darknet detect dog.jpg", declare, run_program);

}  // namespace
}  // namespace gputrace::viewer
