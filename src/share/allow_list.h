#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace gputrace::share {

// What a piece of text is. Each kind has its own room, so that a flood of one leaves the others be.
enum class Piece : uint8_t { kCommand, kText, kSource, kFolder, kLibrary, kFile, kFunction, kName };
inline constexpr size_t kKindsOfPiece = 8;

using Listing = std::map<Piece, std::vector<std::string>>;

// The only way for a program's text into a public copy. A piece passes if it is public, if the
// report shows it, or if there is room to print it for the sender. Whatever passes and is not
// public is remembered, so that `unseen` can tell what the post does not show.
class AllowList {
 public:
  // How much is worth the sender's reading. The diagnosis seldom needs the second.
  enum class Room { kUsual, kAmple };

  AllowList(std::string_view report, Room room);

  // While it is set, pieces draw first on a room that is kept for the evidence.
  void favour(bool is_evidence) { is_evidence_ = is_evidence; }
  [[nodiscard]] bool favours() const { return is_evidence_; }
  [[nodiscard]] bool is_ample() const { return room_ == Room::kAmple; }

  [[nodiscard]] bool is_in_report(std::string_view piece) const;
  // Unless `is_useful`, it passes only if that costs the sender no reading.
  bool allows(Piece kind, std::string_view piece, bool is_useful = true);
  // For the few that pass however long they are.
  void insist(Piece kind, std::string_view piece);
  // Counts a piece that was left out without being offered.
  void withhold(Piece kind, std::string_view piece);
  // "<dir3>": equal pieces get equal ones, and no others do.
  std::string placeholder(Piece kind, std::string_view piece);

  // Those that passed, and that `seen` does not hold. Lines may be wrapped in it.
  [[nodiscard]] Listing unseen(std::string_view seen) const;
  [[nodiscard]] std::map<Piece, size_t> withheld() const;

 private:
  bool take_room(Piece kind, size_t size_bytes);

  std::string report_;
  std::unordered_set<std::string> report_words_;
  Room room_;
  bool is_evidence_ = false;
  size_t evidence_bytes_ = 0;
  std::array<size_t, kKindsOfPiece> used_bytes_ = {};
  std::unordered_set<std::string> passed_;  // With their spaces made regular.
  Listing in_order_;
  // Both are by hash.
  std::array<std::unordered_map<size_t, size_t>, kKindsOfPiece> numbers_;
  std::unordered_map<size_t, Piece> withheld_;
};

}  // namespace gputrace::share
