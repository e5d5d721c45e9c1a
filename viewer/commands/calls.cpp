#include <fmt/format.h>
#include <fnmatch.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "diagnose/diagnosis.h"
#include "read/call_stream.h"
#include "read/input_error.h"
#include "report/call_lines.h"
#include "viewer/call_name.h"
#include "viewer/command.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

using read::Call;

constexpr uint64_t kEveryRank = UINT64_MAX;

struct Settings {
  std::string trace;
  std::string format = "text";
  std::vector<std::string> functions;
  std::string api;
  uint64_t thread = 0;
  uint64_t pid = 0;
  uint64_t rank = kEveryRank;
  bool failed = false;
  bool stacks = false;
  std::string around;
  uint64_t context = 10;
};

bool is_wanted(const Settings& settings, const Call& call) {
  const auto matches = [&](const std::string& pattern) {
    return fnmatch(pattern.c_str(), call.name().c_str(), FNM_CASEFOLD) == 0 ||
           fnmatch(pattern.c_str(), call.signature->declaration.symbol.c_str(), FNM_CASEFOLD) == 0;
  };
  return (!settings.failed || call.failed() || call.state == Call::State::kNeverReturned) &&
         (settings.thread == 0 || call.thread == settings.thread) &&
         (settings.api.empty() || call.signature->api == settings.api) &&
         (settings.functions.empty() || std::ranges::any_of(settings.functions, matches));
}

class Lister {
 public:
  Lister(const Settings& settings, const read::Run& run)
      : settings_(settings), listing_{run, symbols_, run.started_ns(), settings.stacks} {
    if (!settings.around.empty())
      centre_ = CallName::parse("--around", settings.around, std::max<uint64_t>(settings.thread, 1),
                                run, symbols_);
  }

  void list() {
    std::vector<const read::Process*> processes = listing_.run.processes;
    std::erase_if(processes, [&](const read::Process* process) {
      return (settings_.pid != 0 && process->pid() != settings_.pid) ||
             (settings_.rank != kEveryRank && process->rank() != settings_.rank);
    });
    if (processes.empty() && settings_.rank != kEveryRank && settings_.pid == 0)
      throw read::InputError(
          fmt::format("{} has no file of rank {}.", listing_.run.name, settings_.rank));
    read::for_each_call(processes, read::Order::kEntry, [&](const Call& call) {
      if ((passed_centre_ && left_after_centre_ == 0) || std::ferror(stdout) != 0) return;
      model::Model& model = models_.try_emplace(call.process, *call.process).first->second;
      const bool is_centre = centre_ && !passed_centre_ && centre_->is(call);
      if (is_centre || is_wanted(settings_, call)) take(model.in_context(call), is_centre);
      model.apply(model.lower(call));
    });
    std::fflush(stdout);  // Or a warning could land in the middle of a line.
    if (centre_ && !passed_centre_)
      throw read::InputError(fmt::format("{} has no call {} on thread {}.", listing_.run.name,
                                         centre_->number, centre_->thread));
    for (const std::string& path : symbols_.rebuilt())
      say(fmt::format(
          "warning: {} has been rebuilt or replaced since the run, so its symbols were not used.",
          path));
    if (const uint64_t lost = listing_.run.lost_calls() - listing_.run.trimmed_calls())
      say(fmt::format("warning: the trace lacks {}, dropped at its size bound.",
                      counted(lost, "call")));
  }

 private:
  void take(model::CallInContext&& seen, bool is_centre) {
    if (is_centre) {
      for (const model::CallInContext& earlier : before_centre_) write(earlier, false);
      passed_centre_ = true;
      left_after_centre_ = settings_.context;
    } else if (passed_centre_) {
      --left_after_centre_;
    } else if (centre_) {
      before_centre_.push_back(std::move(seen));
      if (before_centre_.size() > settings_.context) before_centre_.pop_front();
      return;
    }
    write(seen, is_centre);
  }

  void write(const model::CallInContext& seen, bool is_centre) {
    if (!std::exchange(has_begun_, true)) begin_output();
    if (is_json_) return report::write_call_json(listing_, seen, stdout);
    report::write_call_text(listing_, seen, is_centre, terminal_);
  }

  // No sooner, since the progress line gives way to a stream that has a buffer.
  void begin_output() {
    static std::array<char, size_t{64} << 10U> buffer;
    if (isatty(STDOUT_FILENO) == 0) std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size());
    if (!is_json_) report::write_call_heading(listing_, terminal_);
  }

  const Settings& settings_;
  symbols::Symbolizer symbols_;
  report::CallListing listing_;
  report::Terminal terminal_{stdout};
  std::map<const read::Process*, model::Model> models_;
  std::optional<CallName> centre_;
  std::deque<model::CallInContext> before_centre_;
  bool passed_centre_ = false;
  bool is_json_ = settings_.format == "jsonl";
  bool has_begun_ = false;
  uint64_t left_after_centre_ = 0;
};

int run_calls(const Settings& settings) {
  const read::Run run = open_trace(settings.trace);
  Lister(settings, run).list();
  return 0;
}

void declare(Options& options, Settings& settings) {
  options.trace(settings.trace);
  options.choice("--format", settings.format, {"text", "jsonl"},
                 "How to write them (default: text)");
  options.texts("--function", settings.functions,
                "Only this function; may have * and ?, and may be repeated");
  std::vector<std::string> apis;
  for (const api::Library& library : api::built_in_catalog().libraries())
    apis.push_back(library.name);
  options.choice("--api", settings.api, apis, "Only this API; cuda is the driver's");
  options.number("--thread", settings.thread, "Only this thread; they are numbered from 1");
  options.number("--pid", settings.pid, "Only this process");
  options.number("--rank", settings.rank, "Only this rank of a job");
  options.flag("--failed", settings.failed, "Only calls that failed or never returned");
  options.text("--around", settings.around,
               "Only the calls around one: NUMBER, THREAD:NUMBER or culprit");
  options.number("--context", settings.context, "How many on each side of --around (default: 10)");
  options.flag("--stacks", settings.stacks, "Show each call's whole stack");
}

const Command kCommand(30, "calls", "List the calls in time order",
                       "gputrace calls gputrace-4242-1234567 --around culprit --context 5", declare,
                       run_calls);

}  // namespace
}  // namespace gputrace::viewer
