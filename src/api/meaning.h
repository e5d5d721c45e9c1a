#pragma once

#include <algorithm>
#include <span>

#include "api/catalog.h"
#include "generated/vocabulary.h"

// A function's annotations, resolved against its parameters, so that nothing is looked up by name
// for each call.
namespace gputrace::api {

// An annotation's argument: a parameter, a path into one, a number, or a product of those.
struct Operand {
  struct Factor {
    int position = -1;         // Of the parameter; -1 for a constant.
    std::vector<size_t> path;  // The fields or elements to descend through.
    uint64_t constant = 0;
  };

  std::string text;
  std::vector<Factor> factors;  // Empty for a bare word, or if the annotation has no such argument.
  const Type* type = nullptr;   // Of the first factor; null if built in.

  explicit operator bool() const { return !factors.empty(); }
  [[nodiscard]] int position() const { return factors.empty() ? -1 : factors.front().position; }
};

inline const Operand kNoOperand;

struct Clause {
  Word word = {};
  std::vector<Operand> arguments;
  std::vector<std::pair<Word, Operand>> keyed;

  [[nodiscard]] const Operand& first() const {
    return arguments.empty() ? kNoOperand : arguments.front();
  }
  [[nodiscard]] const Operand& operator[](Word key) const {
    const auto found = std::ranges::find(keyed, key, &std::pair<Word, Operand>::first);
    return found == keyed.end() ? kNoOperand : found->second;
  }
};

class Meaning {
 public:
  // Takes in the annotations of the structs that the function is given, too.
  Meaning(const Declaration& declaration, int release);

  [[nodiscard]] bool has(Word word) const { return first_[static_cast<size_t>(word)] != 0; }
  // An empty clause if there is none.
  [[nodiscard]] const Clause& operator[](Word word) const {
    return clauses_[first_[static_cast<size_t>(word)]];
  }
  [[nodiscard]] std::span<const Clause> clauses() const { return std::span(clauses_).subspan(1); }
  // The first stream or queue that it is given.
  [[nodiscard]] const Operand& queue() const { return queue_; }

 private:
  std::array<uint32_t, kWords.size()> first_ = {};  // Of each word, its first clause.
  std::vector<Clause> clauses_ = {Clause{}};        // The first is the empty one.
  Operand queue_;
};

// `path` is as "config.stream". Empty if it leads nowhere.
Operand resolve(const Declaration& declaration, int release, std::string_view path);

// For a library, a type or a status; false for null.
template <class Annotated>
bool is(const Annotated* annotated, Word word) {
  return annotated != nullptr && annotated->annotations.has(kWords[static_cast<size_t>(word)]);
}

}  // namespace gputrace::api
