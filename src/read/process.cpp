#include "read/process.h"

#include <fmt/format.h>

#include <set>

#include "read/input_error.h"
#include "read/opened_traces.h"
#include "read/process_indexer.h"

namespace gputrace::read {
namespace {

format::FileHeader read_header(const FileBytes& file) {
  format::FileHeader header{};
  const std::string_view bytes = file.view();
  std::memcpy(static_cast<void*>(&header), bytes.data(), std::min(bytes.size(), sizeof header));
  if (header.version == 1)
    header.limits = header.state = header.own_system_calls = header.given_up_processes = 0;
  const auto refuse = [&](const std::string& reason) {
    return InputError(fmt::format("cannot read {}: {}", file.name(), reason));
  };
  if (bytes.empty()) throw refuse("it is empty, so it is not a gputrace trace.");
  if (header.magic != format::kMagic)
    throw refuse(
        "it is not a gputrace trace. Give the trace's folder, or a .gputrace file from it.");
  if (bytes.size() < header.size_bytes())
    throw refuse("it ends inside its header, as a broken download would. Fetch it again.");
  if (header.version > format::kVersion) {
    throw refuse(fmt::format(
        "it has format version {}, which is newer than this viewer's {}. Use a newer gputrace.",
        header.version, format::kVersion));
  }
  if (header.version == 0 || (header.pointer_bytes != 4 && header.pointer_bytes != 8))
    throw refuse("its header is damaged.");
  return header;
}

std::optional<uint64_t> rank_of(const Process& process) {
  if (const Value given = process.fact("process")["rank"]) return given.number();
  uint64_t size = 1;
  std::string_view digest;
  std::set<uint64_t> ranks;
  for (const Value& fact : process.facts("communicator")) {
    if (!fact["rank"] || !fact["made_by"] || fact["size"].number() < size) continue;
    // Of two that are as large, the first is the world's.
    if (fact["size"].number() > size) ranks.clear();
    if (ranks.empty()) digest = fact["digest"].text();
    if (fact["digest"].text() == digest) ranks.insert(fact["rank"].number());
    size = fact["size"].number();
  }
  return size > 1 && ranks.size() == 1 ? std::optional(*ranks.begin()) : std::nullopt;
}

}  // namespace

Process::Process(std::unique_ptr<FileBytes> bytes)
    : bytes_(std::move(bytes)), header_(read_header(*bytes_)) {
  ++opened_trace_count;
  ProcessIndexer(*this).index();
  const Value facts = fact("process");
  identity_ = {facts["host"].text(), facts["pid"].number(), facts["start_time"].number()};
  rank_ = rank_of(*this);
}

const Module* Process::module(uint64_t id) const {
  const auto found = modules_.find(id);
  return found == modules_.end() ? nullptr : &found->second;
}

const Signature* Process::signature(uint64_t id) const {
  const auto found = signatures_by_id_.find(id);
  return found == signatures_by_id_.end() ? nullptr : found->second;
}

Value Process::stack(uint64_t id) const {
  const auto found = stacks_.find(id);
  return found == stacks_.end()
             ? Value{}
             : Value{Value::Kind::kList, found->second.first, 0, found->second.second, &texts_};
}

std::string_view Process::from_argument(std::string_view entry, size_t position) const {
  if (entry.data() != located_entry_.data() || entry.size() != located_entry_.size()) {
    located_entry_ = entry;
    argument_offsets_.clear();
  }
  if (position < argument_offsets_.size()) return entry.substr(argument_offsets_[position]);
  ValueReader reader(entry.substr(argument_offsets_.empty() ? 0 : argument_offsets_.back()),
                     &texts_);
  while (argument_offsets_.size() <= position) {
    reader.skip();
    argument_offsets_.push_back(static_cast<uint32_t>(entry.size() - reader.rest().size()));
  }
  return reader.rest();
}

const std::vector<Value>& Process::facts(std::string_view topic) const {
  static const std::vector<Value> kNone;
  const auto found = facts_.find(topic);
  return found == facts_.end() ? kNone : found->second;
}

Value Process::fact(std::string_view topic) const {
  return facts(topic).empty() ? Value{} : facts(topic).back();
}

std::map<std::string_view, std::string_view> Process::variables() const {
  std::map<std::string_view, std::string_view> set;
  for (const Value& variable : facts("variable")) {
    set[variable["name"].text()] = variable["value"].text();
    if (variable["value"].is_null()) set.erase(variable["name"].text());
  }
  return set;
}

std::optional<std::string_view> Process::variable(std::string_view name) const {
  const auto set = variables();
  return set.contains(name) ? std::optional(set.at(name)) : std::nullopt;
}

std::vector<std::string_view> Process::command() const {
  std::vector<std::string_view> words;
  for (std::string_view rest = fact("process")["command"].text(); !rest.empty();)
    words.push_back(take_until(rest, '\0'));
  return words;
}

}  // namespace gputrace::read
