#include "share/allow_list.h"

#include <fmt/format.h>

#include "report/terminal.h"
#include "share/characters.h"
#include "share/vocabulary.h"

namespace gputrace::share {
namespace {

// In the order of Piece. Together with the evidence's, they fill a screen or two.
constexpr std::array<size_t, kKindsOfPiece> kRoomBytes = {600, 800, 600, 300, 400, 400, 800, 800};
constexpr std::array<std::string_view, kKindsOfPiece> kStems = {
    "text", "text", "source", "dir", "library", "file", "function", "name"};
constexpr size_t kEvidenceBytes = 3000;
constexpr size_t kAmpleFactor = 10;

// As it reads, however it was wrapped or indented.
std::string regular(std::string_view text) {
  std::string words;
  for (const std::string_view word : split(text, " \t\n"))
    (words += words.empty() ? "" : " ") += word;
  return words;
}

template <class Test>
bool all_words(std::string_view text, Test test) {
  const auto belongs = [](char c) { return is_alphanumeric(c) || c == '_'; };
  for (size_t begin = 0; begin < text.size(); ++begin) {
    const size_t end = end_of_run(text, begin, belongs);
    if (end > begin && !test(std::string(text.substr(begin, end - begin)))) return false;
    begin = end;
  }
  return true;
}

}  // namespace

AllowList::AllowList(std::string_view report, Room room) : report_(regular(report)), room_(room) {
  all_words(report_, [&](std::string word) {
    report_words_.insert(std::move(word));
    return true;
  });
}

bool AllowList::is_in_report(std::string_view piece) const {
  const std::string text = regular(report::printable(piece));
  return all_words(text, [&](const std::string& word) { return report_words_.contains(word); }) &&
         contains(report_, text);
}

bool AllowList::take_room(Piece kind, size_t size_bytes) {
  const auto take = [&](size_t& used, size_t room) {
    const bool fits = used + size_bytes <= room * (is_ample() ? kAmpleFactor : 1);
    if (fits) used += size_bytes;
    return fits;
  };
  // The first name is the culprit's kernel, and a template's can outgrow any room.
  if (is_evidence_ && kind == Piece::kName && !in_order_.contains(kind)) return true;
  const auto index = static_cast<size_t>(kind);
  return (is_evidence_ && take(evidence_bytes_, kEvidenceBytes)) ||
         take(used_bytes_.at(index), kRoomBytes.at(index));
}

bool AllowList::allows(Piece kind, std::string_view piece, bool is_useful) {
  if (is_public(trimmed(piece))) return true;
  if (passed_.contains(regular(piece))) {
    withheld_.erase(std::hash<std::string_view>()(piece));
    return true;
  }
  if (!is_in_report(piece) && !((is_useful || is_ample()) && take_room(kind, piece.size() + 2))) {
    withhold(kind, piece);
    return false;
  }
  insist(kind, piece);
  return true;
}

void AllowList::withhold(Piece kind, std::string_view piece) {
  withheld_.emplace(std::hash<std::string_view>()(piece), kind);
}

void AllowList::insist(Piece kind, std::string_view piece) {
  withheld_.erase(std::hash<std::string_view>()(piece));
  if (!is_public(trimmed(piece)) && passed_.insert(regular(piece)).second)
    in_order_[kind].push_back(report::printable(trimmed(piece)));
}

std::string AllowList::placeholder(Piece kind, std::string_view piece) {
  const auto index = static_cast<size_t>(kind);
  auto& numbers = numbers_.at(index);
  const auto entry = numbers.try_emplace(std::hash<std::string_view>()(piece), numbers.size() + 1);
  return fmt::format("<{}{}>", kStems.at(index), entry.first->second);
}

Listing AllowList::unseen(std::string_view seen) const {
  std::string text = regular(seen);
  Listing listing;
  for (const auto& [kind, pieces] : in_order_) {
    for (const std::string& piece : pieces) {
      if (contains(text, regular(piece))) continue;
      listing[kind].push_back(piece);
      // The next may be a part of it, as a library's soname is of its file's name.
      (text += '\n') += regular(piece);
    }
  }
  return listing;
}

std::map<Piece, size_t> AllowList::withheld() const {
  std::map<Piece, size_t> counts;
  for (const auto& [hash, kind] : withheld_) ++counts[kind];
  return counts;
}

}  // namespace gputrace::share
