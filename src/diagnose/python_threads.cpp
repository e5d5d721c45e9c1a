#include "diagnose/python_threads.h"

#include "diagnose/thresholds.h"
#include "read/call_stream.h"

namespace gputrace::diagnose {
namespace {

constexpr size_t kMostThreads = 8;

symbols::Frames frames_of(const read::Value& thread) {
  symbols::Frames frames;
  for (const read::Value& given : thread.all("frame")) {
    symbols::Frame& frame = frames.emplace_back();
    frame.function = given["function"].text();
    frame.file = given["file"].text();
    frame.line = static_cast<int>(given["line"].number());
    frame.is_python = true;
  }
  return frames;
}

std::vector<std::string> lines_now(const read::Process& process) {
  std::vector<std::string> lines;
  for (const read::Value& thread : process.facts(kPythonThreadTopic)) {
    if (const symbols::Frames frames = frames_of(thread); !frames.empty())
      lines.push_back(fmt::format("{} is at {}", in_quotes(thread["name"].text(), 40),
                                  describe_place(process, frames)));
  }
  return lines;
}

// Only some calls are recorded with their Python line.
std::vector<std::string> lines_of_last_calls(const read::Process& process,
                                             symbols::Symbolizer& symbols) {
  std::unordered_map<uint32_t, bool> has_line;  // By stack.
  std::map<uint32_t, read::Call> last;
  read::for_each_call(std::array{&process}, read::Order::kEntry, [&](const read::Call& call) {
    const auto [known, is_new] = has_line.try_emplace(call.stack_id);
    if (is_new)
      known->second = std::ranges::any_of(symbols.frames(call), &symbols::Frame::is_python);
    if (known->second && call.depth == 0) last[call.thread] = call;
  });
  std::vector<std::string> lines;
  lines.reserve(last.size());
  for (const auto& [thread, call] : last)
    lines.push_back(fmt::format("thread {} was last seen in {}", thread, describe(call, symbols)));
  return lines;
}

std::string describe_threads(const read::Process& process, symbols::Symbolizer& symbols,
                             bool is_one_of_many) {
  const std::string where = !is_one_of_many  ? "In Python"
                            : process.rank() ? fmt::format("In rank {}", *process.rank())
                                             : fmt::format("In process {}", process.pid());
  if (const std::vector<std::string> now = lines_now(process); !now.empty())
    return fmt::format("{}, py-spy finds that {}.", where, listed(now, kMostThreads));
  const std::vector<std::string> last = lines_of_last_calls(process, symbols);
  if (last.empty()) return {};
  const read::Value failure = process.fact(kPythonThreadTopic)["failure"];
  return fmt::format("{}, {}.{}", where, listed(last, kMostThreads),
                     !failure ? ""
                     : failure.number() == 0
                         ? " With py-spy installed, report gives each thread's line now."
                         : " py-spy could not read the process, as it often needs sudo to.");
}

}  // namespace

symbols::Frames python_frames_now(const read::Process& process) {
  const std::vector<read::Value>& threads = process.facts(kPythonThreadTopic);
  return threads.empty() ? symbols::Frames() : frames_of(threads.front());
}

std::string describe_place(const read::Process& process, const symbols::Frames& frames) {
  const symbols::Frame* own = symbols::users_frame(frames);
  if (own == nullptr) return {};
  std::string place = symbols::describe_location(*own, process.fact("process")["folder"].text());
  if (own != frames.data() && own[-1].is_python) place += ", inside " + own[-1].function;
  return place;
}

void note_python_threads(symbols::Symbolizer& symbols, Diagnosis& diagnosis) {
  std::map<const read::Process*, Job::Part> parts;
  for (const Job::Rank& rank : diagnosis.job.ranks) parts[rank.process] = rank.part;
  std::vector<const read::Process*> live;
  for (const read::Ending& ending : diagnosis.endings) {
    if (ending.kind == read::Ending::Kind::kRunning && ending.process->fact("python") &&
        (parts.empty() || parts.contains(ending.process)))
      live.push_back(ending.process);
  }
  std::ranges::stable_sort(live, {}, [&](const read::Process* each) { return parts[each]; });
  live.resize(std::min(live.size(), kMostLeads));
  for (const read::Process* process : live) {
    std::string text = describe_threads(*process, symbols, diagnosis.endings.size() > 1);
    if (!text.empty()) diagnosis.notes.push_back(std::move(text));
  }
}

}  // namespace gputrace::diagnose
