#include "share/privacy.h"

#include <pwd.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "format/kept_stderr.h"
#include "model/activity.h"
#include "read/call_stream.h"
#include "share/characters.h"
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

// Most small values are numbers and handles, which must stay as they are.
bool may_be_text(std::string_view bytes) {
  const auto is_printable = [](char c) { return c >= ' ' && c < 0x7f; };
  if (bytes.size() > sizeof(uint64_t))
    return !std::ranges::search_n(bytes, 3, true, {}, is_printable).empty();
  const size_t end = end_of_run(bytes, 0, is_printable);
  return end >= 3 && bytes.find_first_not_of('\0', end) == std::string_view::npos;
}

std::string messages_of(const diagnose::Diagnosis& diagnosis) {
  std::string messages;
  for (const diagnose::Finding& finding : diagnosis.findings) messages += finding.message();
  return messages;
}

}  // namespace

Privacy::Privacy(const read::Run& run, const diagnose::Diagnosis& diagnosis,
                 symbols::Symbolizer& symbols, PrivacySettings settings)
    : settings_(std::move(settings)),
      redactor_(settings_.redacts),
      source_(messages_of(diagnosis)) {
  for (const std::string& text : settings_.also_hidden) redactor_.add_asked(text);
  if (!settings_.redacts) return;
  learn_identities(run);
  if (!std::ranges::all_of(run.files, &read::Process::is_shared)) learn_this_account(run);
  for (const auto& file : run.files) {
    for (const auto& [topic, facts] : file->all_facts()) {
      for (const Value& fact : facts) learn(fact);
    }
    model::for_each_activity(*file,
                             [&](const model::Activity& activity) { learn_text(activity.name); });
  }
  std::set<std::pair<const read::Process*, uint32_t>> stacks;
  read::for_each_call(run.processes, read::Order::kEntry, [&](const read::Call& call) {
    if (hides_source()) source_.note(call);
    for (const std::string_view values : {call.entry, call.returned}) {
      for (read::ValueReader reader(values, &call.process->texts()); !reader.at_end();)
        learn(reader.next());
    }
    // Whoever built a binary is named by the paths of its source.
    if (!stacks.insert({call.process, call.stack_id}).second) return;
    for (const symbols::Frame& frame : symbols.frames(call)) learn_text(frame.file);
  });
}

void Privacy::learn_identities(const read::Run& run) {
  for (const auto& file : run.files) {
    const Value process = file->fact("process");
    redactor_.add_user(process["user"].text());
    redactor_.add_user(process["login"].text());
    redactor_.add_home(process["home"].text());
    redactor_.add_host(file->host());
  }
}

// The trace may have been made with no USER or HOME, and a token may have been given to the
// program with nothing to label it.
void Privacy::learn_this_account(const read::Run& run) {
  std::set<uid_t> accounts = {getuid()};
  for (const auto& file : run.files) {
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

void Privacy::learn(const Value& value) {
  if (value.kind == Value::Kind::kText) return learn_text(value.data);
  if (value.kind != Value::Kind::kList && value.kind != Value::Kind::kGroup) return;
  for (read::ValueReader reader(value.data, value.texts); !reader.at_end();) learn(reader.next());
}

void Privacy::learn_text(std::string_view text) {
  if (learnt_.size() == kMostRemembered) learnt_.clear();
  if (learnt_.insert(std::hash<std::string_view>()(text)).second) redactor_.learn(text);
}

std::string Privacy::redact(std::string_view text) {
  if (!text.starts_with("_Z"))
    return redactor_.redact(hides_source() ? source_.without_quotations(text) : text);
  // A mangled name spells out the length of each part, so it cannot be changed as it stands.
  const std::string plain = symbols::demangle(text);
  if (plain == text) return redactor_.redact(text);
  const std::string redacted = redactor_.redact_code(plain);
  return redacted == plain ? redactor_.redact_code(text) : redacted;
}

std::string Privacy::text(std::string_view key, std::string_view text) {
  if (settings_.redacts && !key.empty()) {
    // What is left of a first line may be the end of a secret, without its label.
    if (key == "stderr" && text.size() == format::kKeptStderrBytes)
      text.remove_prefix(std::min(text.find('\n'), text.size()));
    if (key == "host") return redactor_.replace(text, Private::kHost);
    if (key == "user" || key == "login") return redactor_.replace(text, Private::kUser);
    if (identifies_hardware(key)) return redactor_.replace(text, Private::kDeviceId);
    if (labels_a_secret(key)) return redactor_.replace(text, Private::kSecret);
  }
  if (key == "function") return redactor_.redact_code(text);
  if (redacted_.size() == kMostRemembered) redacted_.clear();
  const auto [entry, is_new] = redacted_.try_emplace(std::string(text));
  if (is_new) entry->second = redact(text);
  return entry->second;
}

std::string Privacy::bytes(std::string_view key, std::string_view bytes) {
  if (settings_.redacts && !key.empty() && identifies_hardware(key)) {
    std::ignore = redactor_.replace(bytes, Private::kDeviceId);
    return std::string(bytes.size(), '\0');
  }
  return may_be_text(bytes) ? redactor_.overwrite(bytes) : std::string(bytes);
}

std::string Privacy::answer(const api::Enumerator* query, std::string_view bytes) {
  // What a vendor's own query returns could be anything.
  if (query == nullptr && settings_.redacts && bytes.size() > sizeof(uint64_t))
    return std::string(bytes.size(), '\0');
  if (query == nullptr) return this->bytes({}, bytes);
  if (hides_source() && is_one_of(query->name, "CL_PROGRAM_SOURCE CL_PROGRAM_IL"))
    return std::string("<source>") + '\0';
  if (query->answer_type != "char") return this->bytes(query->name, bytes);
  // Past the terminator lies whatever the program's buffer held before.
  return text(query->name, bytes.substr(0, bytes.find('\0'))) + '\0';
}

Removed Privacy::removed() const {
  Removed removed = redactor_.removed();
  if (source_.removed_lines() != 0) removed[Private::kSource] = source_.removed_lines();
  return removed;
}

}  // namespace gputrace::share
