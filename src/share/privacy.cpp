#include "share/privacy.h"

#include <pwd.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "format/kept_stderr.h"
#include "format/uploads.h"
#include "model/activity.h"
#include "read/call_stream.h"
#include "report/text_report.h"
#include "share/characters.h"
#include "share/kept_events.h"
#include "symbols/names.h"

namespace gputrace::share {
namespace {

using read::Value;

constexpr size_t kMostRemembered = 200'000;

bool identifies_hardware(std::string_view name) {
  const std::string lower = lower_case(name);
  return lower == "boot" || any_word("uuid uuid_khr luid luid_khr serial serial_number",
                                     [&](std::string_view word) { return lower.ends_with(word); });
}

// It passes for a number, unless it is a name or a secret that is known.
bool is_short_word(std::string_view bytes) {
  const size_t end = end_of_run(bytes, 0, is_in_name);
  return end >= 3 && bytes.find_first_not_of('\0', end) == std::string_view::npos;
}

bool holds_only_numbers(const api::Enumerator& query) {
  const api::Type* type = api::built_in_catalog().type(query.answer_type);
  return type != nullptr ? type->kind != api::Type::Kind::kStruct
                         : is_one_of(query.answer_type, "i32 u32 i64 u64 isize usize ptr");
}

std::string messages_of(const diagnose::Diagnosis& diagnosis) {
  std::string messages;
  for (const diagnose::Finding& finding : diagnosis.findings)
    messages += finding.message() + "\n" + joined(finding.reason.excerpt, "\n");
  messages += joined(diagnosis.notes, "\n") + joined(diagnosis.leads, "\n");
  return messages;
}

// What a post would show, and the messages that programs read.
std::string text_of(const report::Report& report) {
  // Pieces are searched for in it.
  constexpr size_t kLongestPart = 20'000;
  return report::to_string(report, report::write_diagnosis_text).substr(0, kLongestPart) +
         report::to_string(report, report::write_environment_text).substr(0, kLongestPart) +
         messages_of(report.diagnosis).substr(0, kLongestPart);
}

}  // namespace

Privacy::Privacy(const report::Report& report, PrivacySettings settings)
    : run_(report.run),
      symbols_(report.symbols),
      report_(text_of(report)),
      settings_(std::move(settings)),
      redactor_(settings_.redacts),
      source_(messages_of(report.diagnosis)) {
  for (const std::string& text : settings_.also_hidden) redactor_.add_asked(text);
  settings_.asked.all_text = settings_.asked.all_text || !settings_.redacts;
  if (!settings_.redacts) return;
  learn_identities();
  if (!std::ranges::all_of(run_.files, &read::Process::is_shared)) learn_this_account();
  for (const auto& file : run_.files) {
    for (const auto& [topic, facts] : file->all_facts()) {
      for (const Value& fact : facts) learn(fact);
    }
    const auto gives_source = [](const read::Signature& each) { return each.has(Word::kSource); };
    if (hides_source() && std::ranges::any_of(file->signatures(), gives_source)) {
      read::for_each_call(std::array<const read::Process*, 1>{file.get()}, read::Order::kEntry,
                          [&](const read::Call& call) { source_.note(call); });
    }
  }
}

void Privacy::start_copy(const Selection* selection, AllowList::Room room) {
  for (const auto& file : run_.files) {
    if (!settings_.redacts) break;
    if (selection != nullptr && selection->left_out.contains(file.get())) continue;
    learn_calls(*file, selection);
    model::for_each_activity(*file, [&](const model::Activity& activity) {
      if (selection == nullptr || selection->keeps(*file, activity)) learn_text(activity.name);
    });
  }
  // The filter meets texts that are already redacted. A copy of the redactor does no counting.
  filter_.emplace(report_ + Redactor(redactor_).redact(report_), room, settings_.asked);
  results_.clear();
}

void Privacy::favour(bool is_evidence) {
  filter_->list().favour(is_evidence);
  // A log that was met before its source may now keep the lines that it quotes.
  results_.clear();
}

void Privacy::learn_calls(const read::Process& process, const Selection* selection) {
  std::unordered_set<uint64_t> stacks;
  std::unordered_set<Address, HashAddress> addresses;
  const auto learn_entry = [&](read::ValueReader reader) {
    Value stack = reader.next();
    learn_values(reader);
    if (stack.is_integer() && !stacks.insert(stack.number()).second) return;
    if (stack.is_integer()) stack = process.stack(stack.number());
    learn(stack);
    // Whoever built a binary is named by the paths of its source.
    for_each_address(stack, [&](const Address& address) {
      const read::Module* module =
          addresses.insert(address).second ? process.module(address.first) : nullptr;
      if (module == nullptr) return;
      for (const symbols::Frame& frame : symbols_.frames_at(process, *module, address.second))
        learn_text(frame.file);
    });
  };
  for (const auto& [number, thread] : process.threads()) {
    const ThreadSelection* chosen =
        selection == nullptr ? nullptr : &selection->of(process, number);
    for_each_kept_event(process, number, chosen, [&](Event event) {
      if (event.tag != format::Tag::kEntry) return learn_values(event.rest);
      event.rest.skip();
      learn_entry(event.rest);
    });
    for (const auto& [call, kept] : thread.kept) {
      read::ValueReader entry(kept.entry, &process.texts());
      for (int unused = 0; unused < 3; ++unused) entry.skip();
      learn_entry(entry);
      learn_values({kept.returned, &process.texts()});
    }
  }
}

void Privacy::learn_identities() {
  for (const auto& file : run_.files) {
    const Value process = file->fact("process");
    redactor_.add_user(process["user"].text());
    redactor_.add_user(process["login"].text());
    redactor_.add_home(process["home"].text());
    redactor_.add_host(file->host());
  }
}

// The trace may have been made with no USER or HOME, and a token may have been given to the
// program with nothing to label it.
void Privacy::learn_this_account() {
  std::set<uid_t> accounts = {getuid()};
  for (const auto& file : run_.files) {
    if (struct stat status{}; stat(file->file().name().c_str(), &status) == 0)
      accounts.insert(status.st_uid);
  }
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const std::string_view name = setting.substr(0, setting.find('='));
    const std::string_view value = setting.substr(std::min(setting.size(), name.size() + 1));
    if (is_one_of(name, "USER LOGNAME SUDO_USER")) redactor_.add_user(value);
    if (name == "HOME") redactor_.add_home(value);
    if (name == "HOSTNAME") redactor_.add_host(value);
    if (labels_a_secret(name) && !value.starts_with('/')) redactor_.add_secret(value);
  }
  for (const uid_t id : accounts) {
    if (const passwd* account = getpwuid(id)) {
      redactor_.add_user(account->pw_name);
      redactor_.add_home(account->pw_dir);
    }
  }
  if (utsname system{}; uname(&system) == 0) redactor_.add_host(system.nodename);
}

void Privacy::learn_values(read::ValueReader reader) {
  while (!reader.at_end()) {
    const Value value = reader.next();
    if (value.data.empty()) continue;
    learn(value);
    if (value.text() == format::kUploadNote &&
        reader.rest().starts_with(static_cast<char>(format::kTextId)))
      reader.skip();
  }
}

void Privacy::learn(const Value& value) {
  if (value.kind == Value::Kind::kText) learn_text(value.data);
  if (value.kind == Value::Kind::kList || value.kind == Value::Kind::kGroup)
    learn_values({value.data, value.texts});
}

void Privacy::learn_text(std::string_view text) {
  if (learnt_.size() == kMostRemembered) learnt_.clear();
  if (learnt_.insert(std::hash<std::string_view>()(text)).second) redactor_.learn(text);
}

std::string Privacy::redact(std::string_view key, std::string_view text) {
  if (settings_.redacts && !key.empty()) {
    // What is left of a first line may be the end of a secret, without its label.
    if (key == "stderr" && text.size() == format::kKeptStderrBytes)
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    if (key == "host") return redactor_.replace(text, Private::kHost);
    if (key == "user" || key == "login") return redactor_.replace(text, Private::kUser);
    if (identifies_hardware(key)) return redactor_.replace(text, Private::kDeviceId);
    if (labels_a_secret(key)) return redactor_.replace(text, Private::kSecret);
  }
  if (key.ends_with("function")) return redactor_.redact_code(text);
  if (!text.starts_with("_Z"))
    return redactor_.redact(hides_source() ? source_.without_quotations(text) : text);
  // A mangled name spells out the length of each part, so it cannot be changed as it stands.
  const std::string plain = symbols::demangle(text);
  if (plain == text) return redactor_.redact(text);
  const std::string redacted = redactor_.redact_code(plain);
  return redacted == plain ? redactor_.redact_code(text) : redacted;
}

const std::string& Privacy::text(Origin origin, std::string_view key, std::string_view text) {
  (lookup_.assign(key) += '\0') += text;
  if (results_.size() == kMostRemembered) results_.clear();
  const auto [entry, is_new] = results_.try_emplace(lookup_);
  if (!is_new) return entry->second;
  // With NCCL_COMM_ID, an id is only an address, which could be guessed from its digest.
  entry->second = key == "digest" ? filter_->list().placeholder(Piece::kName, text)
                                  : filter_->filter(origin, text.starts_with("_Z") ? "kernel" : key,
                                                    redact(key, text));
  return entry->second;
}

std::optional<std::string> Privacy::bytes(std::string_view key, std::string_view bytes) {
  if (settings_.redacts && !key.empty() && identifies_hardware(key)) {
    std::ignore = redactor_.replace(bytes, Private::kDeviceId);
    return std::string(bytes.size(), '\0');
  }
  if (key == "build_id") return std::string(bytes);
  if (!may_be_text(bytes))
    return is_short_word(bytes) ? redactor_.overwrite(bytes) : std::string(bytes);
  if (settings_.asked.all_text) return redactor_.overwrite(bytes);
  filter_->list().withhold(Piece::kText, bytes);
  return std::nullopt;
}

std::optional<std::string> Privacy::answer(const api::Enumerator* query, std::string_view bytes) {
  // What a vendor's own query returns could be anything.
  if (query == nullptr && settings_.redacts && bytes.size() > sizeof(uint64_t))
    return std::string(bytes.size(), '\0');
  if (query == nullptr) return this->bytes({}, bytes);
  const bool is_source = is_one_of(query->name, "CL_PROGRAM_SOURCE CL_PROGRAM_IL");
  if (is_source && hides_source()) return std::string("<source>") + '\0';
  if (query->answer_type != "char") {
    if (is_source) return redactor_.overwrite(bytes);
    return holds_only_numbers(*query) && !identifies_hardware(query->name)
               ? std::string(bytes)
               : this->bytes(query->name, bytes);
  }
  // Past the terminator lies whatever the program's buffer held before.
  bytes = bytes.substr(0, bytes.find('\0'));
  return (is_source ? redact({}, bytes) : text(Origin::kCall, query->name, bytes)) + '\0';
}

std::vector<std::string> Privacy::source(const read::Call& creation, size_t position) {
  if (hides_source()) {
    return source_.cited_only(
        creation, position,
        {[&](std::string_view line) { return filter_->source_line(redactor_.redact(line)); },
         [&](std::string_view name) { return text(Origin::kCall, "kernel", name); }});
  }
  std::vector<std::string> texts;
  for (const Value& piece : KernelSource::pieces_of(creation.input(position)))
    texts.push_back(redact({}, piece.text()));
  return texts;
}

Removed Privacy::removed() const {
  Removed removed = redactor_.removed();
  if (source_.removed_lines() != 0) removed[Private::kSource] = source_.removed_lines();
  return removed;
}

}  // namespace gputrace::share
