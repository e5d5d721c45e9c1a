#include "support/trace_builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <stdexcept>

#include "format/encoder.h"
#include "installation/libraries.h"

namespace gputrace::testing {
namespace {

using format::Tag;

constexpr uint64_t kStartNs = 1'700'000'000'000'000'000;
constexpr uint64_t kFirstSystemThread = 5000;
constexpr uint64_t kCode = 0xca1100000;

template <class Fill>
std::string encoded(size_t size, Fill fill) {
  std::vector<uint8_t> buffer(size + 32);
  format::Encoder values(buffer.data(), buffer.data() + buffer.size());
  fill(values);
  return {buffer.data(), buffer.data() + values.size()};
}

std::string joined(const std::vector<Field>& items) {
  std::string bytes;
  for (const Field& item : items) bytes += item.bytes;
  return bytes;
}

std::string pairs(const Fields& fields) {
  std::string bytes;
  for (const auto& [key, value] : fields) bytes += Field(key).bytes + value.bytes;
  return bytes;
}

Field marked(format::Marker marker, const std::string& rest) {
  Field field(0);
  field.bytes = static_cast<char>(marker) + rest;
  return field;
}

std::string record(Tag tag, const std::string& values) {
  return std::string{static_cast<char>(tag), static_cast<char>(values.size() & 0xffU),
                     static_cast<char>(values.size() >> 8U)} +
         values;
}

template <class T>
std::string bytes_of(const T& header) {
  return {reinterpret_cast<const char*>(&header), sizeof header};
}

size_t room_in_chunk(const std::string& file) {
  return (format::kBlockBytes - file.size() % format::kBlockBytes) % format::kBlockBytes;
}

void start_chunk(std::string& file, format::ChunkKind kind) {
  if (file.size() > sizeof(format::FileHeader)) file.append(room_in_chunk(file), '\0');
  file += bytes_of(format::ChunkHeader{kind, 0, 0, 0, file.size()});
}

// The fuzzers start from every trace that a test makes.
void save_if_asked(const std::string& file) {
  static int count = 0;
  if (const char* folder = std::getenv("GPUTRACE_TEST_TRACES"))
    std::ofstream(fmt::format("{}/{:05}.gputrace", folder, ++count), std::ios::binary) << file;
}

}  // namespace

Field Field::from_number(uint64_t bits, bool negative) {
  Field field;
  field.bytes = encoded(0, [&](format::Encoder& values) {
    negative ? values.signed_number(static_cast<int64_t>(bits)) : values.number(bits);
  });
  return field;
}

Field::Field(const std::string& text)
    : bytes(encoded(text.size(), [&](format::Encoder& values) { values.text(text); })) {}

Field::Field(std::nullptr_t) : bytes(1, static_cast<char>(format::kNull)) {}

Field list(const std::vector<Field>& items) {
  return marked(format::kList, Field(items.size()).bytes + joined(items));
}

Field group(const Fields& fields) {
  return marked(format::kGroup, pairs(fields) + static_cast<char>(format::kGroupEnd));
}

Field raw(uint64_t number, size_t size) {
  return marked(format::kBytes, Field(size).bytes + bytes_of(number).substr(0, size));
}

Field unreadable(uint64_t address) { return marked(format::kUnreadable, Field(address).bytes); }

TraceBuilder::TraceBuilder(uint64_t pid) {
  fact("process", {{"pid", pid}, {"host", "made-up"}, {"run", "made-up"}, {"command", "program"}});
}

TraceBuilder& TraceBuilder::release(const std::string& api, int number) {
  releases_[api] = number;
  return *this;
}

TraceBuilder& TraceBuilder::on_thread(uint32_t thread) {
  thread_ = thread;
  return *this;
}

TraceBuilder& TraceBuilder::from_site(uint32_t site) {
  site_ = site;
  return *this;
}

TraceBuilder& TraceBuilder::in_function(uint32_t function) {
  function_ = function;
  return *this;
}

Field TraceBuilder::stack_at(uint32_t site) const {
  return function_ == 0 ? list({0, kCode + site, 0, kCode})
                        : list({0, kCode + site, 0, kCode - function_, 0, kCode});
}

TraceBuilder& TraceBuilder::wait_ms(uint64_t milliseconds) {
  ticks_ += milliseconds * 1'000'000;
  return *this;
}

TraceBuilder& TraceBuilder::dropped(uint64_t calls) {
  dropped_ = calls;
  return *this;
}

TraceBuilder& TraceBuilder::overwritten() {
  Thread& thread = threads_[thread_];
  thread.records.emplace_back();
  ++thread.next_call;
  ++overwritten_;
  return *this;
}

std::pair<uint64_t, api::Declaration> TraceBuilder::signature_for(const std::string& symbol) {
  for (const std::string_view line : api::built_in_catalog().lines_for(symbol)) {
    const api::Library& library =
        *std::ranges::find_if(api::built_in_catalog().libraries(), [&](const api::Library& each) {
          return std::ranges::count(each.function_lines, line) != 0;
        });
    const int newest = library.releases.empty()
                           ? 0
                           : std::ranges::max(library.releases, {}, &api::Release::number).number;
    const int number = releases_.try_emplace(library.name, newest).first->second;
    const api::Declaration declaration = api::parse_declaration(line);
    if (!declaration.annotations.releases().contains(number)) continue;
    const auto [entry, is_new] = signatures_.try_emplace({symbol, number}, signatures_.size() + 1);
    if (is_new)
      dictionary_.push_back(record(
          Tag::kSignature, joined({entry->second, library.name, number,
                                   modules_by_stem_["lib" + library.name], std::string(line)})));
    return {entry->second, declaration};
  }
  throw std::invalid_argument(symbol + " has no line for this release");
}

Field TraceBuilder::elapsed(Thread& thread) {
  ticks_ += 1000;
  return ticks_ - std::exchange(thread.last_ticks, ticks_);
}

TraceBuilder& TraceBuilder::enter(const std::string& symbol, const Fields& fields) {
  const auto [id, declaration] = signature_for(symbol);
  std::vector<Field> inputs;
  inputs.reserve(declaration.parameters.size());
  for (const api::Parameter& parameter : declaration.parameters)
    inputs.push_back(parameter.direction == api::Direction::kValue ? Field(0) : Field(nullptr));
  std::string outputs;
  for (const auto& [name, value] : fields) {
    if (name.starts_with('&')) {
      inputs.at(static_cast<size_t>(declaration.index_of(name.substr(1)))) =
          marked(format::kAddress, value.bytes);
      continue;
    }
    const int position = declaration.index_of(name);
    const auto index = static_cast<size_t>(position);
    if (index < inputs.size() && declaration.parameters[index].direction != api::Direction::kOut) {
      inputs[index] = value;
    } else {
      outputs += (position < 0 ? Field(name) : Field(position)).bytes + value.bytes;
    }
  }
  Thread& thread = threads_[thread_];
  const uint32_t site = site_ != 0 ? site_ : ++own_sites_;
  if (stacks_.insert(site).second)
    dictionary_.push_back(record(Tag::kStack, joined({site, stack_at(site)})));
  const uint64_t since_parent =
      thread.open.empty() ? 0 : thread.next_call - thread.open.back().first;
  thread.records.push_back(
      record(Tag::kEntry, joined({id, elapsed(thread), since_parent, site}) + joined(inputs)));
  thread.open.emplace_back(thread.next_call++, outputs);
  return *this;
}

TraceBuilder& TraceBuilder::leave(int status) {
  Thread& thread = threads_[thread_];
  const auto [number, outputs] = thread.open.back();
  thread.open.pop_back();
  thread.records.push_back(record(
      Tag::kReturn, joined({thread.next_call - 1 - number, elapsed(thread), status}) + outputs));
  return *this;
}

TraceBuilder& TraceBuilder::call(const std::string& symbol, const Fields& fields, int status) {
  return enter(symbol, fields).leave(status);
}

TraceBuilder& TraceBuilder::activity(format::ActivityKind kind, const std::string& name,
                                     uint64_t duration_ns, uint64_t bytes) {
  if (activity_.empty()) fact("cupti", {{"state", "recording"}, {"detail", "made-up"}});
  const Thread& thread = threads_[thread_];
  const uint64_t call = thread.next_call - 1;
  constexpr int kDevice = 0;
  constexpr int kStream = 7;
  activity_.push_back(
      record(Tag::kActivity,
             joined({static_cast<int>(kind), ticks_, duration_ns, kDevice, kStream, bytes, thread_,
                     call, thread.open.empty() ? call : thread.open.front().first, name})));
  return *this;
}

TraceBuilder& TraceBuilder::fact(const std::string& topic, const Fields& fields) {
  dictionary_.push_back(
      record(Tag::kFact, Field(topic).bytes + pairs(fields) + pairs({{"ticks", ticks_ += 1000}})));
  return *this;
}

TraceBuilder& TraceBuilder::module(const std::string& path, const std::string& soname,
                                   const std::string& version) {
  fact("module", {{"id", ++modules_}, {"path", path}, {"soname", soname}});
  modules_by_stem_[std::string(model::stem_of(path))] = modules_;
  return version.empty() ? *this
                         : fact("library_version", {{"module", modules_}, {"version", version}});
}

TraceBuilder& TraceBuilder::ending(const std::string& topic, Fields fields) {
  fields.emplace_back("stack", stack_at(++own_sites_));
  fields.emplace_back("system_thread", kFirstSystemThread + thread_);
  return fact(topic, fields);
}

std::string TraceBuilder::bytes() const {
  std::string file(sizeof(format::FileHeader), '\0');
  start_chunk(file, format::ChunkKind::kDictionary);
  for (const std::string& entry : dictionary_) {
    if (entry.size() > room_in_chunk(file)) start_chunk(file, format::ChunkKind::kDictionary);
    file += entry;
  }
  for (const auto& [number, thread] : threads_) {
    uint64_t next_call = 1;
    uint64_t ticks = 0;
    bool follows_on = false;
    for (const std::string& entry : thread.records) {
      const bool is_in_same_run = std::exchange(follows_on, !entry.empty());
      if (entry.empty()) {
        ++next_call;
        continue;
      }
      if (!is_in_same_run || entry.size() > room_in_chunk(file)) {
        start_chunk(file, format::ChunkKind::kCalls);
        file +=
            record(Tag::kThread, joined({number, kFirstSystemThread + number, next_call, ticks}));
      }
      file += entry;
      read::ValueReader values(std::string_view(entry).substr(format::kRecordHeaderBytes), nullptr);
      values.number();
      ticks += values.number();
      next_call += entry.front() == static_cast<char>(Tag::kEntry) ? 1 : 0;
    }
  }
  for (const std::string& entry : activity_) {
    if (&entry == activity_.data() || entry.size() > room_in_chunk(file))
      start_chunk(file, format::ChunkKind::kActivity);
    file += entry;
  }
  const format::FileHeader header{
      format::kMagic,     format::kVersion, 8,       file.size(), 0, kStartNs,
      uint64_t{1} << 32U, overwritten_,     dropped_};
  return file.replace(0, sizeof header, bytes_of(header));
}

read::Run open_bytes(const std::vector<std::string>& files) {
  std::vector<std::unique_ptr<read::Process>> processes;
  processes.reserve(files.size());
  std::ranges::for_each(files, save_if_asked);
  for (const std::string& bytes : files)
    processes.push_back(std::make_unique<read::Process>(
        std::make_unique<read::FileBytes>("made-up.gputrace", bytes)));
  return read::assemble_run("made-up", std::move(processes));
}

Diagnosed::Diagnosed(const std::vector<std::string>& files)
    : run(open_bytes(files)), diagnosis(diagnose::diagnose(run, symbols)) {}

std::string Diagnosed::rule() const {
  return diagnosis.findings.empty() ? "" : diagnosis.findings.front().rule;
}

std::string Diagnosed::message() const {
  static const std::regex kCallSite(R"( \(set at 0xca11\w+\)| at 0xca11\w+)");
  return diagnosis.findings.empty()
             ? ""
             : std::regex_replace(diagnosis.findings.front().message(), kCallSite, "");
}

std::string Diagnosed::culprit() const {
  return diagnosis.culprit() == nullptr ? "" : diagnosis.culprit()->call.name();
}

bool Diagnosed::is_confirmed() const {
  return !diagnosis.findings.empty() &&
         diagnosis.findings.front().reason.confidence == diagnose::Confidence::kConfirmed;
}

}  // namespace gputrace::testing
