#include "share/rewrite.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "dump/fault.h"
#include "installation/wheels.h"
#include "model/activity.h"
#include "model/hazards/hazard_list.h"
#include "read/ending.h"
#include "read/progress.h"
#include "report/environment.h"
#include "report/prose.h"
#include "share/kept_events.h"
#include "share/value_copier.h"
#include "symbols/python_frames.h"

namespace gputrace::share {
namespace {

using format::Tag;
using read::Call;
using read::Value;
using read::ValueReader;
using Origin = Privacy::Origin;

constexpr size_t kMostStoredFrames = 150'000;
constexpr size_t kMostOpenCalls = 64;
constexpr std::string_view kWereTrimmed =
    "of the processes that ended well were trimmed from this copy.";
// Enough to cover what a post shows.
constexpr size_t kFavouredFindings = 4;
constexpr size_t kFavouredSuspects = 8;
constexpr uint64_t kFavouredCallsBefore = 16;

// What is known of the run and belongs to no process that is copied. The first process carries it.
struct Remainder {
  std::vector<std::string> warnings;
  uint64_t processes = 0;
  uint64_t calls = 0;
};

// What the filter is to take a native function's name for. A report folds the native frames of a
// Python program, and their names would be most of what its sender had to read.
std::string_view key_for(const symbols::Frame& frame, bool unfolds_packages) {
  constexpr size_t kLongestUnfolded = 80;
  if (symbols::is_python_machinery(frame) && !symbols::is_cythons(frame)) return "python_function";
  const bool is_folded = symbols::package_of(frame.module).empty()
                             ? symbols::is_language_runtime(frame.module)
                             : !unfolds_packages || frame.function.size() > kLongestUnfolded;
  return is_folded ? "folded_function" : "function";
}

// Every value is decoded and written anew, so that nothing gets through unseen: no spare bytes, no
// overwritten calls, no text that nothing refers to.
class Rewriter {
 public:
  Rewriter(const read::Process& process, symbols::Symbolizer& symbols, Privacy& privacy,
           read::Progress& progress)
      : process_(process),
        symbols_(symbols),
        privacy_(privacy),
        progress_(progress),
        out_(process.header()) {}

  // Most modules made no call, so their names come last.
  void copy_facts(bool of_modules) {
    for (const auto& [topic, facts] : process_.all_facts()) {
      if (topic.starts_with("shared") || topic == "python_packages" ||
          (topic == "module") != of_modules)
        continue;
      for (const Value& fact : facts) {
        values_.clear();
        values_.text(topic);
        copier_.copy_fact(fact, topic);
        out_.add_to_dictionary(Tag::kFact, values_);
      }
    }
  }

  // What else is installed is nobody's business.
  void copy_wheels_in_use() {
    for (const model::Wheel& wheel : model::wheels_in_use(process_)) {
      start_fact("python_packages");
      add_pair("package", wheel.title());
      out_.add_to_dictionary(Tag::kFact, values_);
    }
  }

  void copy_signatures() {
    for (const std::string_view record : process_.signature_records())
      out_.add_to_dictionary(Tag::kSignature, Values().raw(record));
  }

  void copy_calls(const Selection* selection) {
    for (const auto& [number, thread] : process_.threads()) {
      copy_thread(number, selection == nullptr ? nullptr : &selection->of(process_, number));
      for (const auto& [call, kept] : thread.kept) copy_kept(number, thread.system_id, call, kept);
    }
  }

  // These four only show the evidence to `privacy_`, ahead of everything else.
  void meet(const Call& call) {
    copier_.copy_entry(call);
    copier_.copy_outputs(call, {call.returned, &process_.texts()});
  }
  void meet(const read::Ending& ending) {
    copier_.copy_fact(ending.details,
                      ending.kind == read::Ending::Kind::kAssertion ? "assertion" : "");
  }
  void meet_dumps() {
    for (const Value& fact : process_.facts(dump::kTopic)) copier_.copy_fact(fact, dump::kTopic);
  }
  void meet_calls_before(uint32_t thread, uint64_t end) {
    ThreadSelection chosen;
    chosen.runs[end - std::min(end, kFavouredCallsBefore)] = end;
    copy_thread(thread, &chosen);
  }

  // What is left out counts as dropped.
  void copy_activity(const Selection* selection) {
    uint64_t dropped = model::summarise_activity(process_).dropped;
    model::for_each_activity(process_, [&](const model::Activity& activity) {
      if (selection != nullptr && !selection->keeps(process_, activity)) {
        ++dropped;
        return;
      }
      values_.clear();
      values_.number(static_cast<uint64_t>(activity.kind))
          .signed_number(static_cast<int64_t>(activity.start_ns - process_.header().start_unix_ns));
      for (const uint64_t field : {activity.end_ns - activity.start_ns, uint64_t{activity.device},
                                   activity.stream, activity.bytes, uint64_t{activity.thread},
                                   activity.call_number, activity.outermost_call})
        values_.number(field);
      out_.add_text(privacy_.text(Origin::kCall, "kernel", activity.name), values_);
      out_.add_activity(Tag::kActivity, values_);
    });
    if (dropped != 0) out_.add_activity(Tag::kActivityDropped, Values().number(dropped));
  }

  void store_frames(bool is_of_culprit = false) {
    const bool is_python = symbols::is_python_program(process_);
    const bool unfolds = is_of_culprit || process_.fact("signal") || process_.fact("abort");
    size_t stored = 0;
    for (const auto& [module, offset] : copier_.addresses()) {
      privacy_.text(Origin::kFact, "path", process_.module(module)->path);
      symbols::Frames frames = symbols_.frames_at(process_, *process_.module(module), offset);
      symbols::mark_interpreter(process_, frames);
      for (const symbols::Frame& frame : frames) {
        if ((frame.function.empty() && frame.file.empty()) || ++stored > kMostStoredFrames)
          continue;
        start_fact("shared_frame").pair("module", module).pair("offset", offset).text("function");
        out_.add_text(privacy_.text(Origin::kFact, is_python ? key_for(frame, unfolds) : "function",
                                    frame.function),
                      values_);
        add_pair("file", is_python && symbols::is_language_runtime(frame.module) ? "" : frame.file);
        values_.pair("line", static_cast<uint64_t>(frame.line))
            .pair("inlined", frame.inlined ? 1 : 0);
        out_.add_to_dictionary(Tag::kFact, values_);
      }
    }
  }

  void store_modules() {
    report::gpu_code(process_, symbols_);
    for (const auto& [id, module] : process_.modules()) {
      const std::set<symbols::GpuTarget> targets = symbols_.known_gpu_targets(process_, module);
      const bool rebuilt = symbols_.rebuilt().contains(std::string(module.path));
      if (targets.empty() && !rebuilt) continue;
      start_fact("shared_module").pair("module", id).pair("rebuilt", rebuilt ? 1 : 0);
      for (const symbols::GpuTarget& target : targets) {
        values_.text("gpu_target").marker(format::kGroup).pair("ptx", target.is_ptx ? 1 : 0);
        values_.pair("capability", target.capability)
            .pair("suffix", static_cast<uint8_t>(target.suffix))
            .pair("ptx_version", target.ptx_version);
        values_.marker(format::kGroupEnd);
      }
      out_.add_to_dictionary(Tag::kFact, values_);
    }
  }

  void store_hazards(const diagnose::Diagnosis& diagnosis) {
    for (const auto& hazard : diagnosis.hazards) {
      if (hazard->later.command->call.process != &process_) continue;
      const model::HazardId id = model::id_of(hazard->kind, hazard->earlier, hazard->later);
      start_fact(model::HazardList::kTopic)
          .pair("conflict", static_cast<uint64_t>(hazard->conflict))
          .pair("count", hazard->count)
          .pair("earlier_use", static_cast<uint64_t>(hazard->earlier.use))
          .pair("later_use", static_cast<uint64_t>(hazard->later.use))
          .pair("usually_waited_for", hazard->is_usually_waited_for ? 1 : 0);
      values_.text("id").marker(format::kList).number(id.size());
      for (const uint64_t number : id) values_.number(number);
      out_.add_to_dictionary(Tag::kFact, values_);
    }
  }

  // Adds what could only be known on this machine, or from the original files.
  std::string finish(const read::Run& run, const std::string& name, const Remainder& remainder) {
    const uint64_t trimmed = report::recorded_calls(process_) - copied_calls_;
    start_fact("shared").pair("trimmed_calls", trimmed + remainder.calls).pair("lists_hazards", 1);
    // Of an older copy, it is not known.
    if (const Value had = process_.fact("shared")["has_source"];
        had || !process_.is_shared() || privacy_.hides_source())
      values_.pair("has_source", privacy_.hides_source() || had.is_null() ? 0 : 1);
    if (remainder.processes != 0) {
      values_.pair("trimmed_processes", remainder.processes)
          .pair("calls_of_trimmed_processes", remainder.calls);
      values_.text("run_warning")
          .text(fmt::format("{} {}", grouped(remainder.processes), kWereTrimmed));
    }
    if (const read::Ending ending = read::ending_of(run, process_);
        ending.kind == read::Ending::Kind::kRunning)
      values_.pair("running_at_ns", ending.time_ns);
    const std::string& old_name = process_.file().name();
    for (const std::string& damage : process_.warnings())
      add_pair("damage",
               damage.starts_with(old_name) ? name + damage.substr(old_name.size()) : damage);
    for (const std::string& warning : remainder.warnings) add_pair("run_warning", warning);
    std::set<std::string_view> changed = copier_.changed();
    for (const Value& parameter : process_.fact("shared").all("changed"))
      changed.insert(parameter.text());
    for (const std::string_view parameter : changed) values_.text("changed").text(parameter);
    out_.add_to_dictionary(Tag::kFact, values_);
    return out_.finish();
  }

 private:
  Values& start_fact(std::string_view topic) {
    values_.clear();
    return values_.text(topic);
  }

  void add_pair(std::string_view key, std::string_view text) {
    values_.text(key);
    out_.add_text(privacy_.text(Origin::kFact, key, text), values_);
  }

  void copy_thread(uint32_t thread, const ThreadSelection* chosen) {
    open_.clear();
    for_each_kept_event(process_, thread, chosen, [&](Event event) {
      values_.clear();
      values_.number(event.first).number(event.elapsed);
      if (event.tag == Tag::kEntry) {
        ++copied_calls_;
        progress_.advance();
        values_.number(event.rest.number());
        if (open_.size() == kMostOpenCalls) open_.erase(open_.begin());
        copier_.copy_entry(
            open_.emplace_back(call_for(thread, event.number, event.first, event.rest.rest())));
      } else {
        // The entry may have been overwritten.
        const auto open = std::ranges::find(open_, event.number, &Call::number);
        if (event.tag == Tag::kReturn)
          copier_.copy_return(open == open_.end() ? Call() : *open, event.rest);
        open_.erase(open, open_.end());
      }
      out_.add_event(event.tag, values_, event.before, event.after);
    });
  }

  void copy_kept(uint32_t thread, uint64_t system_id, uint64_t number, const read::KeptCall& kept) {
    ++copied_calls_;
    Values record;
    record.number(thread)
        .number(system_id)
        .number(number)
        .number(kept.start_ticks)
        .number(kept.end_ticks);
    ValueReader entry(kept.entry, &process_.texts());
    ValueReader returned(kept.returned, &process_.texts());
    const uint64_t signature = entry.number();
    for (ValueReader* reader : {&entry, &entry, &returned, &returned}) reader->number();
    const Call call = call_for(thread, number, signature, entry.rest());
    values_.clear();
    values_.number(signature).number(0).number(0);
    copier_.copy_entry(call);
    record.bytes(values_.view());
    values_.clear();
    values_.number(0).number(0);
    copier_.copy_return(call, returned);
    record.bytes(values_.view());
    out_.add_to_dictionary(Tag::kKept, kept.is_sample ? record.number(1) : record);
  }

  [[nodiscard]] Call call_for(uint32_t thread, uint64_t number, uint64_t signature,
                              std::string_view entry) const {
    Call call;
    call.process = &process_;
    call.signature = process_.signature(signature);
    call.thread = thread;
    call.number = number;
    call.entry = entry;
    return call;
  }

  const read::Process& process_;
  symbols::Symbolizer& symbols_;
  Privacy& privacy_;
  read::Progress& progress_;
  TraceWriter out_;
  uint64_t copied_calls_ = 0;
  Values values_;
  ValueCopier copier_{process_, privacy_, out_, values_};
  std::vector<Call> open_;
};

// There is room for only so many names, and those around the findings must not come too late.
void favour_evidence(const report::Report& original, Privacy& privacy, read::Progress& progress) {
  const auto meet = [&](const read::Process& process, const auto& show, bool is_culprit = false) {
    Rewriter rewriter(process, original.symbols, privacy, progress);
    show(rewriter);
    rewriter.store_frames(is_culprit);
  };
  const auto meet_call = [&](const model::CallInContext& seen) {
    privacy.text(Origin::kCall, "kernel", seen.kernel);
    meet(
        *seen.call.process, [&](Rewriter& rewriter) { rewriter.meet(seen.call); },
        &seen == original.diagnosis.culprit());
  };
  const diagnose::Diagnosis& diagnosis = original.diagnosis;
  privacy.favour(true);
  if (const model::CallInContext* culprit = diagnosis.culprit()) meet_call(*culprit);
  if (const read::Ending& ending = diagnosis.ending; ending.process != nullptr)
    meet(*ending.process, [&](Rewriter& rewriter) { rewriter.meet(ending); });
  for (const diagnose::Finding& finding :
       diagnosis.findings | std::views::take(kFavouredFindings)) {
    if (finding.culprit) meet_call(*finding.culprit);
    if (finding.other) meet_call(*finding.other);
    if (finding.reason.dump) meet(*finding.ending.process, std::mem_fn(&Rewriter::meet_dumps));
    std::ranges::for_each(finding.suspects | std::views::take(kFavouredSuspects), meet_call);
  }
  if (const model::CallInContext* culprit = diagnosis.culprit()) {
    const Call& call = culprit->call;
    Rewriter(*call.process, original.symbols, privacy, progress)
        .meet_calls_before(call.thread, call.number);
  } else if (const read::Ending& ending = diagnosis.ending; ending.thread != 0) {
    Rewriter(*ending.process, original.symbols, privacy, progress)
        .meet_calls_before(ending.thread, ending.process->threads().at(ending.thread).next_call);
  }
  privacy.favour(false);
}

Remainder remainder_of(const read::Run& run, const Selection* selection) {
  Remainder remainder{run.warnings, report::trimmed_processes(run)};
  std::unordered_set<std::string_view> of_files;
  for (const auto& file : run.files) {
    of_files.insert(file->warnings().begin(), file->warnings().end());
    remainder.calls += file->fact("shared")["calls_of_trimmed_processes"].number();
    if (selection == nullptr || !selection->left_out.contains(file.get())) continue;
    ++remainder.processes;
    remainder.calls += report::recorded_calls(*file);
  }
  std::erase_if(remainder.warnings, [&](const std::string& warning) {
    return of_files.contains(warning) || warning.ends_with(kWereTrimmed);
  });
  return remainder;
}

}  // namespace

read::Run rewrite(const report::Report& original, Privacy& privacy, const Selection* selection) {
  const read::Run& run = original.run;
  read::Progress progress("redacting", run.call_count());
  favour_evidence(original, privacy, progress);
  Remainder remainder = remainder_of(run, selection);
  std::vector<std::unique_ptr<read::Process>> files;
  for (const auto& file : run.files) {
    if (selection != nullptr && selection->left_out.contains(file.get())) continue;
    const std::string name = fmt::format("trace/{:04}{}", files.size() + 1, format::kFileExtension);
    Rewriter rewriter(*file, original.symbols, privacy, progress);
    rewriter.copy_facts(false);
    rewriter.copy_wheels_in_use();
    rewriter.copy_signatures();
    rewriter.copy_calls(selection);
    rewriter.copy_activity(selection);
    rewriter.store_frames();
    rewriter.copy_facts(true);
    rewriter.store_modules();
    rewriter.store_hazards(original.diagnosis);
    const bool carries_remainder = run.processes.empty() || !file->fact("launch");
    std::string bytes =
        rewriter.finish(run, name, carries_remainder ? std::exchange(remainder, {}) : Remainder());
    bytes.shrink_to_fit();
    files.push_back(
        std::make_unique<read::Process>(std::make_unique<read::FileBytes>(name, std::move(bytes))));
  }
  return read::assemble_run("trace", std::move(files));
}

}  // namespace gputrace::share
