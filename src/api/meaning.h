#pragma once

#include <bitset>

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

struct Clause {
  Word word = {};
  std::vector<Operand> arguments;
  std::vector<std::pair<Word, Operand>> keyed;

  [[nodiscard]] const Operand& first() const;
  [[nodiscard]] const Operand& operator[](Word key) const;
};

class Meaning {
 public:
  // Takes in the annotations of the structs that the function is given, too.
  Meaning(const Declaration& declaration, int release);

  [[nodiscard]] bool has(Word word) const { return words_[static_cast<size_t>(word)]; }
  // An empty clause if there is none.
  [[nodiscard]] const Clause& operator[](Word word) const;
  [[nodiscard]] const std::vector<Clause>& clauses() const { return clauses_; }
  // The first stream or queue that it is given.
  [[nodiscard]] const Operand& queue() const { return queue_; }

 private:
  std::bitset<kWords.size()> words_;
  std::vector<Clause> clauses_;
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
