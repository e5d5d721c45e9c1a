#pragma once

#include <functional>
#include <map>
#include <set>
#include <unordered_set>

#include "read/call.h"

namespace gputrace::share {

// The source of a run's kernels, and which lines of it a compiler's errors cite.
class KernelSource {
 public:
  // `findings` is all that the diagnosis says.
  explicit KernelSource(std::string findings) : findings_(std::move(findings)) {}

  // Takes every call, in order.
  void note(const read::Call& call);

  [[nodiscard]] static bool is_source(const read::Signature& signature, size_t position);

  // What becomes of each line and each kernel's name that is kept.
  struct Filters {
    std::function<std::string(std::string_view)> line;
    std::function<std::string(std::string_view)> name;
  };

  // One text for each piece of that argument. Lines that no error cites are empty,
  // so the rest keep their numbers. An outline of the kernels follows, since rules rest on that:
  // their names, the kind and size of each parameter, and the text of those parameters that a
  // finding quotes.
  [[nodiscard]] std::vector<std::string> cited_only(const read::Call& creation, size_t position,
                                                    const Filters& filters) const;
  static std::vector<read::Value> pieces_of(const read::Value& source) {
    return source.kind == read::Value::Kind::kText ? std::vector{source} : source.items();
  }
  // A log without the lines that it quotes for the sake of a warning or a note.
  [[nodiscard]] std::string without_quotations(std::string_view log) const;

  [[nodiscard]] size_t removed_lines() const { return removed_lines_; }

 private:
  using CallId = std::tuple<const read::Process*, uint32_t, uint64_t>;

  void note_creation(const read::Call& call);
  void note_log(const read::Call& creation, std::string_view log);
  [[nodiscard]] std::string outline_of(std::string_view source, const Filters& filters) const;
  [[nodiscard]] bool is_uncited_source(std::string_view line, bool may_be_cut) const;

  std::string findings_;
  std::set<std::string> missing_kernels_;
  std::map<std::pair<const read::Process*, uint64_t>, read::Call> creations_;  // By handle.
  std::map<CallId, std::set<uint64_t>> cited_numbers_;
  std::unordered_set<size_t> known_sources_;
  std::set<std::string, std::less<>> lines_;
  std::set<std::string, std::less<>> cited_lines_;
  size_t removed_lines_ = 0;
};

}  // namespace gputrace::share
