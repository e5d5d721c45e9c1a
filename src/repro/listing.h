#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

// The body of a reproducer's `main`.
namespace gputrace::repro {

struct Variable {
  std::string type;
  std::string name;
  size_t length = 0;  // Of an array.
  bool is_read = false;
};

struct Statement {
  std::string text;                   // With no semicolon.
  Variable* assigns = nullptr;        // It takes the text's value, if anything reads it.
  std::vector<Variable*> fills = {};  // Through pointers.
  std::string place = {};             // Written beside it, where there is room.
  std::string comment = {};           // Written above it.
  uint64_t times = 1;
  bool stops_at_failure = false;
};

class Listing {
 public:
  // The name gets a number if it is taken.
  Variable& declare(std::string type, const std::string& name, size_t length = 0);
  void add(Statement statement);
  void add(std::string text) { add(Statement{std::move(text)}); }
  // Ahead of all that was added the usual way.
  void add_to_start(Statement statement) { start_.push_back(std::move(statement)); }
  // For the next statement.
  void comment(std::string text) { comment_ = std::move(text); }

  // Statements that repeat become loops.
  [[nodiscard]] std::string text() const;

 private:
  std::deque<Variable> variables_;
  std::map<std::string, size_t> name_counts_;
  std::vector<Statement> start_;
  std::vector<Statement> statements_;
  std::string comment_;
};

}  // namespace gputrace::repro
