#include "report/html/page_data.h"

#include <fmt/format.h>

#include <algorithm>

#include "diagnose/failure_kinds.h"
#include "model/launch.h"
#include "report/call_lines.h"
#include "report/html/device_data.h"
#include "report/html/selection.h"
#include "report/json.h"
#include "report/prose.h"
#include "report/steps.h"
#include "report/terminal.h"
#include "symbols/kernel_names.h"

// The page travels in a zip, so the layout is chosen to deflate well: columns rather than rows,
// differences rather than values, and whatever repeats stored once.
namespace gputrace::report::html {
namespace {

using read::Call;
using Role = read::Signature::Role;

constexpr uint64_t kMostCalls = 125'000;
constexpr uint64_t kMostCallsBesideTrace = 20'000;
constexpr uint64_t kFewestCalls = 500;
constexpr size_t kMostBytes = 12'000'000;
constexpr size_t kMostLevels = 8'000;
constexpr size_t kMostFrames = 64;
constexpr size_t kMostAlikeFrames = 8;
constexpr size_t kLongestValue = 160;
constexpr size_t kLongestNotes = 4'000;

// To the three digits that the page shows.
uint64_t rounded_down(uint64_t ticks) {
  uint64_t unit = 1;
  while (ticks / unit >= 1000) unit *= 10;
  return ticks - ticks % unit;
}

const char* kind_of(const Call& call) {
  switch (call.signature->role) {
    case Role::kLaunches:
      return "launch";
    case Role::kCopies:
      return "copy";
    case Role::kBuilds:
      return "build";
    case Role::kWaits:
      return "wait";
    default:
      return "other";
  }
}

std::string notes_text(const Call& call) {
  std::string text;
  for (const model::Decoded& note : model::decode_notes(call))
    text += fmt::format("{}: {}\n", note.name, model::to_text(note, kLongestNotes));
  text.resize(std::min(text.size(), kLongestNotes));
  std::string safe;
  for (const std::string_view line : split(text, "\n")) safe += printable(line) + "\n";
  return safe;
}

class Packer {
 public:
  explicit Packer(const Report& report)
      : report_(report), names_(report.symbols), clock_{report.run.started_ns()} {
    for (const read::Process* process : report.run.processes) {
      positions_.emplace(process, positions_.size());
      last_moments_[process] = last_moment_ns(report.run, *process);
    }
    for (size_t index = 0; index < report.diagnosis.findings.size(); ++index) {
      const diagnose::Finding& finding = report.diagnosis.findings[index];
      if (finding.culprit) mark(finding.culprit->call, index == 0 ? "culprit" : "cause", index);
      for (const model::CallInContext& suspect : finding.suspects)
        mark(suspect.call, "suspect", index);
      for (const diagnose::Consequence& consequence : finding.consequences)
        mark(consequence.call, "consequence", index);
    }
    for (const size_t index : paired_findings()) {
      const diagnose::Finding& finding = report.diagnosis.findings[index];
      mark(*finding.reason.other, "other call", index);
      paired_rows_[id_of(finding.culprit->call)] = paired_rows_[id_of(*finding.reason.other)] = 0;
    }
    for (const diagnose::SetAside& failure : report.diagnosis.harmless)
      excuses_.try_emplace(failure_of(failure.first.call), failure.why);
  }

  PageData pack(const Selection& selection, uint64_t most_calls) {
    uint64_t position = 0;
    for_each_step(report_.run, [&](const Step& step) {
      selection.keeps(position++, most_calls) ? add(step) : leave_out(step.call);
    });
    PackedWork work = pack_gpu_work(report_.run, rows_, paired_rows_, names_, most_calls);
    // The largest come last, as the object copies its members each time it grows.
    const Json json = {{"tickNs", Clock::kTickNs},
                       {"activities", std::move(work.lanes)},
                       {"works", std::move(work.names)},
                       {"processes", processes()},
                       {"functions", std::move(functions_.items)},
                       {"frames", std::move(frames_.items)},
                       {"threads", std::move(threads_.items)},
                       {"streams", std::move(streams_.items)},
                       {"marks", std::move(marks_)},
                       {"pairs", pairs()},
                       {"notes", std::move(notes_)},
                       {"gaps", gaps_},
                       {"shape", shape_},
                       {"skipped", skipped_},
                       {"start", start_},
                       {"duration", duration_},
                       {"values", values_},
                       {"shapes", std::move(shapes_.items)},
                       {"stacks", std::move(stacks_.items)}};
    PageData data{{}, shape_.size(), position - shape_.size(), work.left_out};
    for (const char c : serialize(json)) {
      c == '<' ? data.json.append("\\u003c") : data.json.append(1, c);
    }
    return data;
  }

 private:
  using ThreadId = std::pair<const read::Process*, uint32_t>;
  using Failure = std::tuple<const read::Signature*, int32_t, std::string_view>;

  struct KnownFrame {
    const read::Process* process;
    symbols::Frame frame;
    size_t position;
  };

  static Failure failure_of(const Call& call) {
    return {call.signature, call.status, call.stack().data};
  }

  // Why failures like this one are harmless; empty if they are not.
  [[nodiscard]] std::string excuse_for(const Call& call) const {
    if (!call.failed()) return "";
    const auto found = excuses_.find(failure_of(call));
    return printable(found != excuses_.end() ? found->second : diagnose::routine_reason(call));
  }

  void mark(const Call& call, const char* role, size_t finding) {
    wanted_marks_.try_emplace(id_of(call), role, finding);
    excuses_.try_emplace(failure_of(call));
  }

  [[nodiscard]] std::vector<size_t> paired_findings() const {
    const auto& findings = report_.diagnosis.findings;
    std::vector<size_t> indices;
    for (size_t index = 0; index < std::min(findings.size(), kMostFindings); ++index) {
      if (findings[index].culprit && findings[index].reason.other) indices.push_back(index);
    }
    return indices;
  }

  // Apart from the marks, since one call may be in several.
  [[nodiscard]] Json pairs() const {
    Json list = Json::array();
    for (const size_t index : paired_findings()) {
      const diagnose::Finding& finding = report_.diagnosis.findings[index];
      list.push_back({{"finding", index},
                      {"culprit", paired_rows_.at(id_of(finding.culprit->call))},
                      {"other", paired_rows_.at(id_of(*finding.reason.other))},
                      {"rule", finding.rule},
                      {"headline", printable(finding.headline().substr(0, kLongestNotes))}});
    }
    return list;
  }

  void add(const Step& step) {
    const Call& call = step.call;
    const size_t row = shape_.size();
    const ThreadId thread{call.process, call.thread};
    const size_t shape = shape_of(step);
    shape_.push_back(shape);
    if (!call.process->activity_chunks().empty()) rows_[thread][call.number] = row;
    uint64_t& last_number = last_numbers_[thread];
    skipped_.push_back(static_cast<int64_t>(call.number - last_number - 1));
    last_number = call.number;
    const uint64_t start = std::max(clock_.ticks(call.start_ns), last_start_);
    start_.push_back(start - last_start_);
    last_start_ = start;
    const bool is_open = call.state == Call::State::kNeverReturned;
    const uint64_t end = clock_.ticks(is_open ? last_moments_[call.process] : call.end_ns);
    duration_.push_back(rounded_down(std::max(end, start) - start));
    values_.push_back(changed_values(step, last_values_[shape]));
    if (!call.succeeded()) {
      if (const std::string text = notes_text(call); !text.empty()) notes_.push_back({row, text});
    }
    if (const auto found = paired_rows_.find(id_of(call)); found != paired_rows_.end())
      found->second = row;
    if (const auto found = wanted_marks_.find(id_of(call)); found != wanted_marks_.end())
      marks_.push_back(
          {{"row", row}, {"role", found->second.first}, {"finding", found->second.second}});
  }

  void leave_out(const Call& call) {
    if (gaps_.empty() || gaps_.back()[0] != shape_.size())
      gaps_.push_back({shape_.size(), 0, clock_.ticks(call.start_ns), 0});
    ++gaps_.back()[1];
    gaps_.back()[3] = clock_.ticks(call.start_ns);
  }

  // Separated by tabs. One that is the same as in the last call of this shape is left empty.
  static std::string changed_values(const Step& step, std::vector<std::string>& last) {
    std::vector<model::Decoded> values = step.model.in_context(step.call).arguments();
    if (const size_t result = values.size(); step.call.output(result))
      values.push_back(model::decode_argument(step.call, result));
    last.resize(step.call.signature->result_index() + 1);
    std::string line;
    for (size_t index = 0; index < values.size(); ++index) {
      std::string text = model::to_text(values[index], kLongestValue);
      if (text != last[index]) line += printable(text);
      last[index] = std::move(text);
      line += '\t';
    }
    line.resize(line.find_last_not_of('\t') + 1);
    return line;
  }

  // All that calls from one call site usually have in common.
  size_t shape_of(const Step& step) {
    const Call& call = step.call;
    const size_t function = functions_.position(call.signature, [&] {
      Json parameters = Json::array();
      for (const api::Parameter& parameter : call.signature->declaration.parameters)
        parameters.push_back(printable(parameter.name));
      return Json{
          {"name", printable(call.name())}, {"kind", kind_of(call)}, {"parameters", parameters}};
    });
    const size_t thread = threads_.position({call.process, call.thread}, [&] {
      return Json{{"process", positions_.at(call.process)}, {"number", call.thread}};
    });
    const size_t stack = stack_of(call);
    const auto stream = !step.stream || call.failed()
                            ? -1
                            : static_cast<int64_t>(streams_.position(*step.stream, [&] {
                                return Json{{"process", positions_.at(call.process)},
                                            {"name", step.stream->name()},
                                            {"isCuda", !step.stream->is_opencl}};
                              }));
    const std::string_view kernel = step.model.objects().kernel_symbol(call);
    const bool has_result = static_cast<bool>(call.output(call.signature->result_index()));
    return shapes_.position(
        {function, thread, stack, stream, kernel, call.depth, call.state, call.status, has_result},
        [&] {
          constexpr std::array kStates = {"failed", "open", "unknown", "unknown"};
          const std::string_view success = call.status_name().empty() ? "done" : call.status_name();
          return Json{function,
                      thread,
                      stack,
                      stream,
                      call.depth,
                      call.succeeded() ? "ok" : kStates.at(static_cast<size_t>(call.state)),
                      call.succeeded() ? std::string(success) : outcome_text(call),
                      printable(symbols::short_kernel_name(kernel).substr(0, kLongestValue)),
                      excuse_for(call)};
        });
  }

  // The position of the user's own frame, then the frames.
  size_t stack_of(const Call& call) {
    return stacks_.position({call.process, call.stack().data}, [&] {
      symbols::Frames frames = report_.symbols.frames(call);
      if (!report_.shows_all) frames = abridged(*call.process, std::move(frames));
      const size_t own = own_position(frames);
      frames.resize(std::min(frames.size(), std::max(kMostFrames, own + 1)));
      Json stack = Json::array({own});
      for (const symbols::Frame& frame : frames) stack.push_back(frame_of(*call.process, frame));
      return stack;
    });
  }

  // Stacks may be many, but they share few frames, and to describe one is slow.
  size_t frame_of(const read::Process& process, const symbols::Frame& frame) {
    const auto describe = [&] {
      const std::string location =
          symbols::describe_location(frame, working_folder(process)).substr(0, 400);
      return frames_.position(location, [&] { return printable(location); });
    };
    auto& alike = known_frames_[frame.offset + static_cast<uint64_t>(frame.line)];
    const auto known = std::ranges::find_if(alike, [&](const KnownFrame& each) {
      return each.process == &process && each.frame.offset == frame.offset &&
             each.frame.folded == frame.folded && each.frame.function == frame.function &&
             each.frame.file == frame.file && each.frame.module == frame.module;
    });
    if (known != alike.end()) return known->position;
    if (alike.size() == kMostAlikeFrames) alike.erase(alike.begin());
    return alike.emplace_back(KnownFrame{&process, frame, describe()}).position;
  }

  Json processes() {
    Json list = Json::array();
    const size_t most_levels =
        std::max<size_t>(kMostLevels / std::max<size_t>(report_.run.processes.size(), 1), 64);
    for (const read::Process* process : report_.run.processes) {
      const read::Ending ending = read::ending_of(report_.run, *process);
      const std::optional<uint64_t> rank = process->rank();
      list.push_back(
          {{"name", rank ? fmt::format("rank {}", *rank) : fmt::format("pid {}", process->pid())},
           {"end", clock_.ticks(last_moments_[process])},
           {"ending", printable(describe_ending(report_, ending))},
           {"endedBadly", ending.is_bad()},
           {"memory", pack_memory(*process, clock_, most_levels)}});
    }
    return list;
  }

  const Report& report_;
  Names names_;
  Clock clock_;
  std::map<const read::Process*, size_t> positions_;
  std::map<const read::Process*, uint64_t> last_moments_;
  std::map<CallId, std::pair<const char*, size_t>> wanted_marks_;
  std::map<CallId, size_t> paired_rows_;
  std::map<Failure, std::string> excuses_;  // Empty for one that is part of a finding.

  Table<const read::Signature*> functions_;
  Table<std::string> frames_;
  std::unordered_map<uint64_t, std::vector<KnownFrame>> known_frames_;  // By offset plus line.
  Table<std::pair<const read::Process*, std::string_view>> stacks_;
  Table<ThreadId> threads_;
  Table<Stream> streams_;
  Table<std::tuple<size_t, size_t, size_t, int64_t, std::string_view, int, Call::State, int32_t,
                   bool>>
      shapes_;
  Json marks_ = Json::array();
  Json notes_ = Json::array();
  std::vector<std::array<uint64_t, 4>> gaps_;  // The next row, a count, and two times.

  std::vector<size_t> shape_;
  std::vector<int64_t> skipped_;
  std::vector<uint64_t> start_;
  std::vector<uint64_t> duration_;
  std::vector<std::string> values_;

  RowsByCall rows_;
  uint64_t last_start_ = 0;
  std::map<ThreadId, uint64_t> last_numbers_;
  std::map<size_t, std::vector<std::string>> last_values_;  // By shape.
};

}  // namespace

PageData PageData::of(const Report& report) {
  const Selection selection(report);
  for (uint64_t most_calls = report.comes_with_trace ? kMostCallsBesideTrace : kMostCalls;;) {
    PageData data = Packer(report).pack(selection, most_calls);
    if (data.json.size() <= kMostBytes || most_calls == kFewestCalls) return data;
    const uint64_t fitting = std::min(most_calls, data.shown_calls) * kMostBytes / data.json.size();
    most_calls = std::max(fitting * 4 / 5, kFewestCalls);
  }
}

}  // namespace gputrace::report::html
