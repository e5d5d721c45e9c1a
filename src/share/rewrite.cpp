#include "share/rewrite.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/activity.h"
#include "read/ending.h"
#include "read/progress.h"
#include "report/environment.h"
#include "share/trace_writer.h"

namespace gputrace::share {
namespace {

using format::Tag;
using read::Call;
using read::Value;
using read::ValueReader;
using Kind = Value::Kind;

constexpr size_t kMostStoredFrames = 150'000;
constexpr size_t kMostOpenCalls = 64;

// Every value is decoded and written anew, so that nothing gets through unseen: no spare bytes, no
// overwritten calls, no text that nothing refers to.
class Rewriter {
 public:
  Rewriter(const read::Process& process, symbols::Symbolizer& symbols, Privacy& privacy)
      : process_(process), symbols_(symbols), privacy_(privacy), out_(process.header()) {}

  void copy_facts() {
    for (const auto& [topic, facts] : process_.all_facts()) {
      if (topic.starts_with("shared")) continue;
      for (const Value& fact : facts) {
        values_.clear();
        values_.text(topic);
        copy_pairs(fact, topic);
        out_.add_to_dictionary(Tag::kFact, values_);
      }
    }
    for (const std::string_view record : process_.signature_records())
      out_.add_to_dictionary(Tag::kSignature, Values().raw(record));
  }

  // Returns how many calls it left out.
  uint64_t copy_calls(const Selection* selection, read::Progress& progress) {
    uint64_t trimmed = 0;
    for (const auto& [number, thread] : process_.threads()) {
      const ThreadSelection* chosen =
          selection == nullptr ? nullptr : &selection->of(process_, number);
      const auto keeps = [&](uint64_t call) { return chosen == nullptr || chosen->keeps(call); };
      open_.clear();
      for (const read::Segment& segment : thread.segments) {
        const uint64_t calls =
            copy_segment({number, thread.system_id, segment.first_call, segment.ticks},
                         segment.records, keeps, trimmed);
        process_.file().note_progress(segment.records.size());
        progress.advance(calls);
      }
      for (const auto& [call, kept] : thread.kept) copy_kept(number, thread.system_id, call, kept);
    }
    return trimmed;
  }

  // What the GPU did goes with the call that started it. What is left out counts as dropped.
  void copy_activity(const Selection* selection) {
    uint64_t dropped = model::summarise_activity(process_).dropped;
    model::for_each_activity(process_, [&](const model::Activity& activity) {
      if (selection != nullptr && activity.start_ns < selection->latest_from_ns &&
          !selection->of(process_, activity.thread).keeps(activity.outermost_call)) {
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
      out_.add_text(privacy_.text({}, activity.name), values_);
      out_.add_activity(Tag::kActivity, values_);
    });
    if (dropped != 0) out_.add_activity(Tag::kActivityDropped, Values().number(dropped));
  }

  void store_symbols() {
    size_t stored = 0;
    for (const auto& [module, offset] : addresses_) {
      for (const symbols::Frame& frame :
           symbols_.frames_at(process_, *process_.module(module), offset)) {
        if ((frame.function.empty() && frame.file.empty()) || ++stored > kMostStoredFrames)
          continue;
        start_fact("shared_frame").pair("module", module).pair("offset", offset);
        add_pair("function", frame.function);
        add_pair("file", frame.file);
        values_.pair("line", static_cast<uint64_t>(frame.line))
            .pair("inlined", frame.inlined ? 1 : 0);
        out_.add_to_dictionary(Tag::kFact, values_);
      }
    }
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

  // Adds what could only be known on this machine, or from the original files.
  std::string finish(const read::Run& run, const std::string& name, uint64_t trimmed) {
    start_fact("shared").pair("trimmed_calls", process_.trimmed_calls() + trimmed);
    if (const read::Ending ending = read::ending_of(run, process_);
        ending.kind == read::Ending::Kind::kRunning)
      values_.pair("running_at_ns", ending.time_ns);
    const std::string& old_name = process_.file().name();
    for (const std::string& damage : process_.warnings())
      add_pair("damage",
               damage.starts_with(old_name) ? name + damage.substr(old_name.size()) : damage);
    for (const std::string& warning : run.warnings) {
      const auto is_about = [&](const auto& file) {
        return std::ranges::count(file->warnings(), warning) != 0;
      };
      if (&process_ == run.files.front().get() && std::ranges::none_of(run.files, is_about))
        add_pair("run_warning", warning);
    }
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
    out_.add_text(privacy_.text(key, text), values_);
  }

  template <class Keeps>
  uint64_t copy_segment(TraceWriter::Cursor cursor, std::string_view records, Keeps keeps,
                        uint64_t& trimmed) {
    const uint64_t first_call = cursor.next_call;
    while (const auto record = read::take_record(records)) {
      const bool is_entry = record->tag == Tag::kEntry;
      if (!is_entry && record->tag != Tag::kReturn && record->tag != Tag::kUnwound) continue;
      ValueReader reader(record->values, &process_.texts());
      const uint64_t first = reader.number();
      const uint64_t elapsed = reader.number();
      const TraceWriter::Cursor before = cursor;
      const uint64_t number = is_entry ? cursor.next_call++ : cursor.next_call - 1 - first;
      cursor.ticks += elapsed;
      if (!keeps(number)) {
        trimmed += is_entry ? 1 : 0;
        continue;
      }
      values_.clear();
      values_.number(first).number(elapsed);
      if (is_entry) {
        values_.number(reader.number());
        if (open_.size() == kMostOpenCalls) open_.erase(open_.begin());
        copy_entry(open_.emplace_back(call_for(cursor.thread, number, first, reader.rest())));
      } else {
        // The entry may have been overwritten.
        const auto open = std::ranges::find(open_, number, &Call::number);
        if (record->tag == Tag::kReturn) copy_return(open == open_.end() ? Call() : *open, reader);
        open_.erase(open, open_.end());
      }
      out_.add_event(record->tag, values_, before, cursor);
    }
    return cursor.next_call - first_call;
  }

  void copy_kept(uint32_t thread, uint64_t system_id, uint64_t number, const read::KeptCall& kept) {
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
    copy_entry(call);
    record.bytes(values_.view());
    values_.clear();
    values_.number(0).number(0);
    copy_return(call, returned);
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

  void copy_entry(const Call& call) {
    if (call.signature == nullptr) return;
    ValueReader reader(call.entry, &process_.texts());
    const Value stack = reader.next();
    if (stack.number() != 0 && stacks_.insert(stack.number()).second) store_stack(stack.number());
    copy(stack, "stack");
    for (size_t position = 0; !reader.at_end(); ++position) {
      const Value value = reader.next();
      if ((value.kind == Kind::kList || value.kind == Kind::kText) &&
          privacy_.source() != nullptr && KernelSource::is_source(*call.signature, position)) {
        copy_source(call, value, position);
      } else {
        copy(value, {});
      }
    }
  }

  void store_stack(uint64_t id) {
    if (!process_.stack(id)) return;
    Values record;
    std::swap(record, values_);
    values_.number(id);
    copy(process_.stack(id), "stack");
    out_.add_to_dictionary(Tag::kStack, values_);
    std::swap(record, values_);
  }

  void copy_source(const Call& call, const Value& source, size_t position) {
    const std::vector<Value> pieces = KernelSource::pieces_of(source);
    const std::vector<std::string> kept = privacy_.source()->cited_only(call, position);
    if (source.kind == Kind::kList) values_.marker(format::kList).number(pieces.size());
    for (size_t index = 0; index < pieces.size(); ++index) {
      const bool is_text = pieces[index].kind == Kind::kText;
      copy(is_text ? Value{Kind::kText, 0, 0, kept[index], nullptr} : pieces[index], {});
    }
  }

  // The status, then outputs by position and notes by name.
  void copy_return(const Call& call, ValueReader reader) {
    copy(reader.next(), {});
    while (call.signature != nullptr && !reader.at_end()) {
      const Value key = reader.next();
      const Value value = reader.next();
      copy_key(key);
      if (key.text() == format::kWholeStackNote && stacks_.insert(value.number()).second)
        store_stack(value.number());
      if (value.kind != Kind::kBytes || !key.is_integer() ||
          call.signature->declaration.type_at(key.bits) != "info") {
        copy(value, key.text());
        continue;
      }
      const int asked = call.signature->declaration.index_of("param_name");
      const api::Type* queries =
          asked < 0 ? nullptr : call.signature->types[static_cast<size_t>(asked)];
      if (value.full_length != 0) values_.marker(format::kCut).number(value.full_length);
      values_.bytes(privacy_.answer(
          queries == nullptr ? nullptr : queries->enumerator(call.at(asked).signed_number()),
          value.data));
    }
  }

  // Keys are the recorder's own words.
  void copy_key(const Value& key) {
    key.kind == Kind::kText ? values_.text(key.data) : values_.number(key.number());
  }

  void copy_pairs(const Value& group, std::string_view topic) {
    for (ValueReader reader(group.data, group.texts); !reader.at_end();) {
      const Value key = reader.next();
      const Value value = reader.next();
      copy_key(key);
      if (topic == "process" && key.text() == "run") {
        values_.text("shared");  // One name, so that the files stay one run.
      } else if (topic == "stderr") {
        copy(value, topic);
      } else {
        copy(value, key.text() == "value" ? group["name"].text() : key.text());
      }
    }
  }

  void copy(const Value& value, std::string_view key) {
    if (value.full_length != 0) values_.marker(format::kCut).number(value.full_length);
    switch (value.kind) {
      case Kind::kAbsent:
      case Kind::kNull:
        values_.marker(format::kNull);
        break;
      case Kind::kNumber:
        values_.number(value.bits);
        break;
      case Kind::kNegative:
        values_.signed_number(value.signed_number());
        break;
      case Kind::kReal:
        values_.marker(format::kReal)
            .raw({reinterpret_cast<const char*>(&value.bits), sizeof value.bits});
        break;
      case Kind::kAddress:
      case Kind::kUnreadable:
        values_.marker(value.kind == Kind::kAddress ? format::kAddress : format::kUnreadable)
            .number(value.bits);
        break;
      case Kind::kText:
        out_.add_text(privacy_.text(key, value.data), values_);
        break;
      case Kind::kBytes:
        values_.bytes(privacy_.bytes(key, value.data));
        break;
      case Kind::kList:
        if (key.ends_with("stack"))
          for_each_address(process_, value, [&](uint64_t module, uint64_t offset) {
            addresses_.emplace(module, offset);
          });
        values_.marker(format::kList).number(value.bits);
        for (ValueReader reader(value.data, value.texts); !reader.at_end();)
          copy(reader.next(), key);
        break;
      case Kind::kGroup:
        values_.marker(format::kGroup);
        copy_pairs(value, {});
        values_.marker(format::kGroupEnd);
    }
  }

  const read::Process& process_;
  symbols::Symbolizer& symbols_;
  Privacy& privacy_;
  TraceWriter out_;
  Values values_;
  std::vector<Call> open_;
  std::unordered_set<uint64_t> stacks_;
  std::set<std::pair<uint64_t, uint64_t>> addresses_;  // Module and offset.
};

}  // namespace

read::Run rewrite(const read::Run& run, symbols::Symbolizer& symbols, Privacy& privacy,
                  const Selection* selection) {
  read::Progress progress("redacting", run.call_count());
  std::vector<std::unique_ptr<read::Process>> files;
  for (const auto& file : run.files) {
    const std::string name = fmt::format("trace/{:04}{}", files.size() + 1, format::kFileExtension);
    Rewriter rewriter(*file, symbols, privacy);
    rewriter.copy_facts();
    const uint64_t trimmed = rewriter.copy_calls(selection, progress);
    rewriter.copy_activity(selection);
    rewriter.store_symbols();
    files.push_back(std::make_unique<read::Process>(
        std::make_unique<read::FileBytes>(name, rewriter.finish(run, name, trimmed))));
  }
  return read::assemble_run("trace", std::move(files));
}

}  // namespace gputrace::share
