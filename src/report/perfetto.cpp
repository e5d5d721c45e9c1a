#include "report/perfetto.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "model/activity.h"
#include "model/memory.h"
#include "report/call_lines.h"
#include "report/gpu_lanes.h"
#include "report/json.h"
#include "report/json_text.h"
#include "report/prose.h"
#include "report/steps.h"

namespace gputrace::report {
namespace {

using read::Call;

constexpr size_t kLongestValue = 200;
// Beyond Linux's largest pid, so that a made-up id is never taken for a real one.
constexpr uint64_t kFirstMadeUpId = 5'000'000;
constexpr size_t kBufferBytes = size_t{64} << 10U;

// As a JSON string. Perfetto shows control characters as they are, so they are spelt out.
struct Quoted {
  std::string_view text;
};

TextBuffer& operator<<(TextBuffer& out, Quoted quoted) {
  if (needs_no_escapes(quoted.text)) return out << '"' << quoted.text << '"';
  append_json(out, printable(quoted.text));
  return out;
}

void append_argument(TextBuffer& out, const model::Decoded& argument) {
  const size_t start = (out << ',' << Quoted{argument.name} << ':').size();
  if (argument.kind == model::Decoded::Kind::kText) {
    out << Quoted{std::string_view(argument.text).substr(0, kLongestValue)};
    return;
  }
  model::append_text(out << '"', argument);
  const std::string_view text = out.view().substr(start + 1);
  if (needs_no_escapes(text)) {
    out << '"';
  } else {
    const std::string copy(text);
    out.truncate(start);
    out << Quoted{copy};
  }
}

struct Track {
  uint64_t pid = 0;
  uint64_t tid = 0;
};

class Exporter {
 public:
  Exporter(const Report& report, std::FILE* stream)
      : report_(report),
        stream_(stream),
        names_(report.symbols),
        origin_ns_(report.run.started_ns()) {}

  void write() {
    out_ << R"({"displayTimeUnit":"ns","traceEvents":[)";
    for (const read::Process* process : report_.run.processes) {
      write_process(*process);
      write_memory(*process);
      write_activity(*process);
    }
    for_each_step(report_.run, [&](const Step& step) {
      if (is_writable_) write_call(step);
    });
    write_findings();
    out_ << "\n]}\n";
    flush();
  }

 private:
  struct ProcessTracks {
    uint64_t pid = 0;
    uint64_t last_moment_ns = 0;
    std::map<uint32_t, Track> threads;
    // By thread and call: where and when its work began.
    std::multimap<std::pair<uint32_t, uint64_t>, std::pair<Track, uint64_t>> arrivals;
    bool has_activity = false;
  };

  void flush() {
    std::fwrite(out_.view().data(), 1, out_.size(), stream_);
    out_.truncate(0);
    is_writable_ = std::ferror(stream_) == 0;
  }

  // The caller adds its own fields, and closes it.
  TextBuffer& event(char phase, std::string_view name, const Track& track, uint64_t time_ns) {
    if (out_.size() >= kBufferBytes) flush();
    out_ << std::exchange(separator_, ",\n") << R"({"ph":")" << phase << R"(","name":)"
         << Quoted{name} << R"(,"pid":)" << track.pid << R"(,"tid":)" << track.tid << R"(,"ts":)";
    return out_.decimal(std::max(time_ns, origin_ns_) - origin_ns_, 3) << ',';
  }

  // The caller adds the arguments, and closes them and the event.
  TextBuffer& slice(std::string_view name, std::string_view category, const Track& track,
                    uint64_t start_ns, uint64_t end_ns) {
    event('X', name, track, start_ns) << R"("dur":)";
    return out_.decimal(std::max(start_ns, end_ns) - start_ns, 3)
           << R"(,"cat":)" << Quoted{category} << R"(,"args":{)";
  }

  // Each end binds to the slice around it. A device's clock can run a little behind the host's, and
  // an arrow that ends before it starts would be dropped.
  void arrow(const Track& from, uint64_t from_ns, const Track& to, uint64_t to_ns) {
    event('s', "launch", from, from_ns) << R"("cat":"launch","id":)" << ++arrows_ << '}';
    event('f', "launch", to, std::max(from_ns, to_ns))
        << R"("cat":"launch","id":)" << arrows_ << R"(,"bp":"e"})";
  }

  // Ids come round again after an exec, and on another host.
  uint64_t unique(std::set<uint64_t>& used, uint64_t id) {
    return id != 0 && id < kFirstMadeUpId && used.insert(id).second ? id : next_id_++;
  }

  Track new_track(uint64_t pid, uint64_t system_id, std::string_view name) {
    const Track track{pid, unique(used_tids_, system_id)};
    event('M', "thread_name", track, 0) << R"("args":{"name":)" << Quoted{name} << "}}";
    return track;
  }

  void write_process(const read::Process& process) {
    ProcessTracks& tracks = processes_[&process];
    tracks.pid = unique(used_pids_, process.pid());
    tracks.last_moment_ns = last_moment_ns(report_.run, process);
    event('M', "process_name", {tracks.pid, tracks.pid}, 0)
        << R"("args":{"name":)" << Quoted{describe_process(process)} << "}}";
    for (const auto& [number, thread] : process.threads())
      tracks.threads[number] =
          new_track(tracks.pid, thread.system_id, fmt::format("thread {}", number));
  }

  void write_memory(const read::Process& process) {
    const uint64_t pid = processes_[&process].pid;
    const model::MemoryHistory history(process, [&](const model::MemoryLevel& level) {
      event('C', "device memory", {pid, pid}, level.time_ns)
          << R"("args":{"bytes":)" << level.size_bytes << "}}";
    });
  }

  void write_activity(const read::Process& process) {
    ProcessTracks& tracks = processes_[&process];
    std::vector<model::Activity> work;
    model::for_each_activity(process, [&](const model::Activity& each) { work.push_back(each); });
    tracks.has_activity = !work.empty();
    for (const GpuLane& lane : gpu_lanes(std::move(work))) {
      const Track track = new_track(tracks.pid, 0, lane.name);
      for (const model::Activity& activity : lane.work) {
        slice(names_.work(activity), "gpu", track, activity.start_ns, activity.end_ns);
        if (activity.kind != model::Activity::Kind::kKernel)
          out_ << R"("bytes":)" << activity.bytes;
        out_ << "}}";
        if (activity.call_number == 0) continue;
        tracks.arrivals.emplace(std::pair(activity.thread, activity.call_number),
                                std::pair(track, activity.start_ns));
      }
    }
  }

  void write_arguments(const Step& step) {
    const Call& call = step.call;
    // No parameter's name has a space, so these cannot clash with one.
    out_ << R"("call number":)" << call.number << R"(,"call outcome":)"
         << Quoted{outcome_text(call)} << R"(,"call site":)" << call_sites_.of(call, [&] {
              TextBuffer site;
              return std::string((site << Quoted{report_.symbols.location(call)}).view());
            });
    arguments_.append(out_, step.model.in_context(call), "", append_argument);
  }

  void write_call(const Step& step) {
    const Call& call = step.call;
    ProcessTracks& tracks = processes_[call.process];
    const Track& track = tracks.threads[call.thread];
    const bool is_open = call.state == Call::State::kNeverReturned;
    const std::string& api = call.signature->api;
    slice(call.name(), call.failed() ? api + ",failed" : api, track, call.start_ns,
          is_open ? tracks.last_moment_ns : call.end_ns);
    write_arguments(step);
    out_ << "}}";
    const auto [first, last] = tracks.arrivals.equal_range({call.thread, call.number});
    for (auto each = first; each != last; ++each)
      arrow(track, call.start_ns, each->second.first, each->second.second);
    if (step.stream && call.succeeded() && (step.stream->is_opencl || !tracks.has_activity))
      write_enqueue(step, track);
  }

  // With no times from the device, a stream's track shows only when work was handed to it.
  void write_enqueue(const Step& step, const Track& caller) {
    const auto [queue, is_new] = queues_.try_emplace(*step.stream);
    if (is_new) queue->second = new_track(caller.pid, 0, step.stream->name() + " (enqueues)");
    const std::string& kernel = names_.kernel(step.model.objects().kernel_symbol(step.call));
    slice(kernel.empty() ? "enqueued" : kernel, "enqueue", queue->second, step.call.end_ns,
          step.call.end_ns)
        << "}}";
    arrow(caller, step.call.start_ns, queue->second, step.call.end_ns);
  }

  void write_findings() {
    for (const diagnose::Finding& finding : report_.diagnosis.findings) {
      if (!finding.culprit) continue;
      const Call& call = finding.culprit->call;
      event('i', &finding.culprit.value() == report_.diagnosis.culprit() ? "culprit" : "finding",
            {processes_[call.process].pid, processes_[call.process].pid}, call.start_ns)
          << R"("s":"p","cat":"diagnosis","args":{"rule":)" << Quoted{finding.rule}
          << R"(,"message":)" << Quoted{finding.message()} << "}}";
    }
    for (const read::Ending& ending : report_.diagnosis.endings) {
      const auto tracks = processes_.find(ending.process);
      if (tracks == processes_.end()) continue;
      event('i', "ending", {tracks->second.pid, tracks->second.pid}, tracks->second.last_moment_ns)
          << R"("s":"p","cat":"diagnosis","args":{"message":)"
          << Quoted{describe_ending(report_, ending)} << "}}";
    }
  }

  const Report& report_;
  std::FILE* stream_;
  TextBuffer out_;
  bool is_writable_ = true;
  Names names_;
  ArgumentTexts arguments_;
  StackTexts call_sites_;
  uint64_t origin_ns_;
  std::string_view separator_ = "\n";
  std::map<const read::Process*, ProcessTracks> processes_;
  std::map<Stream, Track> queues_;
  std::set<uint64_t> used_pids_;
  std::set<uint64_t> used_tids_;
  uint64_t next_id_ = kFirstMadeUpId;
  uint64_t arrows_ = 0;
};

}  // namespace

void write_perfetto(const Report& report, std::FILE* stream) { Exporter(report, stream).write(); }

}  // namespace gputrace::report
