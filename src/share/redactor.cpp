#include "share/redactor.h"

#include <array>

#include "share/characters.h"

namespace gputrace::share {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
// Every text is searched for every one of them.
constexpr size_t kMostLearnt = 512;
constexpr size_t kShortestSecret = 6;

// Default accounts and hosts, and words that paths and code are full of. They identify nobody, and
// hiding them would hide "nvidia" from a Jetson's report.
bool is_common(std::string_view lower) {
  return is_one_of(
      lower,
      "root user users admin guest nobody default home host localhost localdomain local ubuntu "
      "debian fedora centos arch archlinux linux nixos pi raspberrypi jetson tegra nano xavier "
      "orin nvidia geforce tesla quadro titan volta turing ampere pascal hopper amd radeon intel "
      "arm mali cuda cudnn cublas opencl pocl mesa llvm clang gnu gpu cpu x86 docker conda python "
      "torch pytorch tensorflow jovyan jupyter colab runner ec2-user vscode app main test tests "
      "build dev src lib bin usr opt tmp var etc data work workspace share shared server desktop "
      "master worker node kernel device driver buffer matrix tensor vector max min sum add run "
      "true false none null password secret token string");
}

std::string numbered(std::string_view word, size_t number) {
  return "<" + std::string(word) + (number > 1 ? std::to_string(number) : "") + ">";
}

template <class Visit>
void for_each_occurrence(std::string_view text, std::string_view part, Visit visit) {
  for (size_t at = text.find(part); at != kNowhere; at = text.find(part, at + part.size()))
    visit(at, at + part.size());
}

// The names in /home/NAME, /Users/NAME and C:\Users\NAME.
std::vector<Span> find_home_owners(std::string_view text) {
  std::vector<Span> owners;
  for (const std::string_view parent : {"/home/", "/Users/", "\\Users\\"}) {
    for_each_occurrence(text, parent, [&](size_t /*unused*/, size_t begin) {
      const auto belongs = [](char c) { return is_in_name(c) || c == '@' || (c & 0x80) != 0; };
      size_t end = end_of_run(text, begin, belongs);
      // Windows names a folder after its owner's full name.
      const size_t longer = end_of_run(text, end + 1, belongs);
      if (parent != "/home/" && char_at(text, end) == ' ' && char_at(text, longer) == parent[0])
        end = longer;
      while (end > begin && text[end - 1] == '.') --end;
      if (end > begin) owners.push_back({begin, end, Private::kHome});
    });
  }
  return owners;
}

// Colour codes would part a label from its value, and join their own letters to a name.
std::string without_colours(std::string_view text) {
  std::string plain;
  for (size_t begin = text.find("\x1b["); begin != kNowhere; begin = text.find("\x1b[")) {
    const size_t last = end_of_run(text, begin + 2, [](char c) { return is_digit(c) || c == ';'; });
    const bool is_code = is_letter(char_at(text, last));
    plain += text.substr(0, is_code ? begin : last);
    text.remove_prefix(is_code ? last + 1 : last);
  }
  return plain.append(text);
}

// As a repr or a URL writes a separator: \n, %2F.
bool follows_escape(std::string_view text, size_t index) {
  return (char_at(text, index - 2) == '\\' && is_one_of(text.substr(index - 1, 1), "n r t")) ||
         (char_at(text, index - 3) == '%' && is_hex(text[index - 2]) && is_hex(text[index - 1]));
}

bool words_part_at(std::string_view text, size_t index) {
  if (follows_escape(text, index)) return true;
  const char before = char_at(text, index - 1);
  const char after = char_at(text, index);
  return !is_alphanumeric(before) || !is_alphanumeric(after) ||
         is_digit(before) != is_digit(after) || (is_lower(before) && is_upper(after));
}

// The shorter a name, the likelier that it is there by chance, and the more its place must show.
bool is_meant_as_name(std::string_view text, size_t begin, size_t end, bool is_code) {
  const size_t size = end - begin;
  if (size >= 8) return true;
  if (!words_part_at(text, begin) || !words_part_at(text, end)) return false;
  if (size >= 6) return true;
  if (is_code) return false;
  const size_t start = start_of_run(text, begin, is_visible);
  const std::string_view word = text.substr(start, end + 1 - start);
  if (size <= 2) {
    return char_at(text, begin - 1) == '/' && char_at(text, end) == '/' &&
           !any_word("/usr/ /lib /etc/ /dev/ /proc/ /sys/",
                     [&](std::string_view folder) { return word.starts_with(folder); });
  }
  const auto continues = [](char c) { return is_letter(c) || c == '_'; };
  const bool is_in_identifier =
      (continues(char_at(text, begin - 1)) && !follows_escape(text, begin)) ||
      continues(char_at(text, end));
  return !is_in_identifier || contains(word, "/") || text.find('\0') != kNowhere;
}

// The recorder cuts long texts, perhaps in the middle of `part`. Returns where that starts.
size_t find_cut_off(std::string_view text, std::string_view part) {
  constexpr size_t kShortestCutText = 64;
  for (size_t size = std::min(part.size(), text.size());
       text.size() >= kShortestCutText && size >= kShortestSecret; --size) {
    if (text.ends_with(part.substr(0, size))) return text.size() - size;
  }
  return kNowhere;
}

}  // namespace

void Redactor::add_user(std::string_view name) {
  if (!name.empty() && !name.starts_with('<') && users_.size() < kMostLearnt)
    users_.try_emplace(lower_case(name), numbered("user", users_.size() + 1));
}

void Redactor::add_host(std::string_view name) {
  const std::string full = lower_case(name);
  if (full.empty() || full.starts_with('<') || hosts_.contains(full)) return;
  const std::string placeholder = hosts_[full] = numbered("host", ++host_count_);
  const size_t dot = full.find('.');
  if (dot == kNowhere || dot == 0 || is_digit(full.back())) return;
  hosts_.try_emplace(full.substr(0, dot), placeholder);
  if (full.find('.', dot + 1) != kNowhere) hosts_.try_emplace(full.substr(dot + 1), "<domain>");
}

void Redactor::add_home(std::string_view folder) {
  while (folder.ends_with('/')) folder.remove_suffix(1);
  // Containers and services make do with homes that are nobody's.
  const bool is_shallow = folder.rfind('/') == 0 && folder != "/root";
  if (!folder.starts_with('/') || contains(folder, "<") || homes_.size() >= kMostLearnt ||
      (is_shallow && is_common(folder.substr(1))) || folder.starts_with("/usr/"))
    return;
  const std::string_view owner = base_name(folder);
  add_user(owner);
  homes_.try_emplace(std::string(folder),
                     "/home/" + std::string(replacement(owner, Private::kUser)));
}

void Redactor::add_secret(std::string_view text) {
  if (text.size() >= kShortestSecret && !is_common(lower_case(text)) && !text.starts_with('<') &&
      secrets_.size() < kMostLearnt)
    secrets_.emplace(text);
}

void Redactor::add_asked(std::string_view text) {
  if (!text.empty()) asked_.insert(lower_case(text));
}

void Redactor::learn(std::string_view coloured) {
  const std::string text = without_colours(coloured);
  for (const Span& owner : find_home_owners(text))
    add_user(text.substr(owner.begin, owner.end - owner.begin));
  for (const Span& span : find_private(text)) {
    if (span.is_certain) add_secret(text.substr(span.begin, span.end - span.begin));
  }
}

void Redactor::find_literals(std::string_view text, std::string_view lower,
                             std::vector<Span>& spans) const {
  const auto add_all = [&](std::string_view where, std::string_view part, Private kind) {
    for_each_occurrence(where, part,
                        [&](size_t begin, size_t end) { spans.push_back({begin, end, kind}); });
    if (const size_t begin = find_cut_off(where, part); begin != kNowhere)
      spans.push_back({begin, where.size(), kind});
  };
  for (const std::string& asked : asked_) add_all(lower, asked, Private::kAsked);
  for (const std::string& secret : secrets_) add_all(text, secret, Private::kSecret);
}

void Redactor::find_homes(std::string_view text, std::vector<Span>& spans) const {
  for (const auto& home : homes_) {
    for_each_occurrence(text, home.first, [&](size_t begin, size_t end) {
      // It may follow an option, as in -I/root/include, but not another folder.
      const size_t start = start_of_run(text, begin, is_in_name);
      const bool starts_path =
          start == begin || (text[start] == '-' && char_at(text, start - 1) != '/');
      if (starts_path && !is_in_name(char_at(text, end)))
        spans.push_back({begin, end, Private::kHome, false, home.second});
    });
  }
  const std::vector<Span> owners = find_home_owners(text);
  spans.insert(spans.end(), owners.begin(), owners.end());
}

// In order, and with those that overlap made one.
std::vector<Span> Redactor::find(std::string_view text, bool is_code) const {
  const std::string lower = lower_case(text);
  std::vector<Span> spans;
  find_literals(text, lower, spans);
  if (uses_patterns_) find_homes(text, spans);
  for (const Names* names : {&users_, &hosts_}) {
    for (const auto& name : *names) {
      if (!contains(lower, name.first) || is_common(name.first)) continue;
      for_each_occurrence(
          name.first.size() <= 2 ? text : lower, name.first, [&](size_t begin, size_t end) {
            if (is_meant_as_name(text, begin, end, is_code))
              spans.push_back({begin, end, names == &users_ ? Private::kUser : Private::kHost});
          });
    }
  }
  if (uses_patterns_ && !is_code) std::ranges::copy(find_private(text), std::back_inserter(spans));
  std::ranges::stable_sort(spans, {},
                           [](const Span& span) { return std::pair(span.begin, ~span.end); });
  std::vector<Span> merged;
  for (const Span& span : spans) {
    if (merged.empty() || span.begin >= merged.back().end) {
      merged.push_back(span);
    } else {
      merged.back().end = std::max(merged.back().end, span.end);
    }
  }
  return merged;
}

std::string_view Redactor::replacement(std::string_view value, Private kind) const {
  constexpr std::array kPlaceholders = {"<hidden>", "<secret>", "<id>",    "<user>",
                                        "<user>",   "<host>",   "<source>"};
  const Names& names = kind == Private::kHost ? hosts_ : users_;
  const bool is_name = kind == Private::kHost || kind == Private::kUser || kind == Private::kHome;
  const auto known = is_name ? names.find(lower_case(value)) : names.end();
  return known != names.end() ? std::string_view(known->second)
                              : kPlaceholders.at(static_cast<size_t>(kind));
}

std::string Redactor::replace(std::string_view value, Private kind) {
  if (value.empty() || (value.starts_with('<') && value.find('>') == value.size() - 1))
    return std::string(value);
  removed_[kind].emplace(lower_case(value));
  return std::string(replacement(value, kind));
}

std::string Redactor::apply(std::string_view text, bool is_code) {
  std::string result;
  size_t copied = 0;
  for (const Span& span : find(text, is_code)) {
    const std::string usual = replace(text.substr(span.begin, span.end - span.begin), span.kind);
    result += text.substr(copied, span.begin - copied);
    result += span.replacement.empty() ? usual : span.replacement;
    copied = span.end;
  }
  return result.append(text.substr(copied));
}

std::string Redactor::redact(std::string_view text) {
  const std::string plain = without_colours(text);
  std::string redacted = apply(plain, false);
  return plain.size() != text.size() && redacted == plain ? apply(text, false) : redacted;
}

std::string Redactor::redact_code(std::string_view text) { return apply(text, true); }

std::string Redactor::overwrite(std::string_view bytes) {
  std::string result(bytes);
  for (const Span& span : find(bytes, false)) {
    const size_t size = span.end - span.begin;
    removed_[span.kind].emplace(lower_case(bytes.substr(span.begin, size)));
    result.replace(span.begin, size, size, '*');
  }
  return result;
}

Removed Redactor::removed() const {
  Removed counts;
  for (const auto& [kind, values] : removed_) counts[kind] = values.size();
  return counts;
}

}  // namespace gputrace::share
