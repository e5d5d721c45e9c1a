#include "repro/listing.h"

#include <fmt/format.h>

#include <set>
#include <span>

#include "repro/c_text.h"

namespace gputrace::repro {
namespace {

constexpr size_t kLongestRound = 64;
constexpr size_t kFewestSavedLines = 3;

struct Loop {
  size_t length = 1;
  uint64_t rounds = 1;

  [[nodiscard]] size_t saved() const { return length * (rounds - 1); }
};

bool is_repeat(const Statement& one, const Statement& other) {
  return one.text == other.text && one.assigns == other.assigns && one.times == other.times &&
         other.comment.empty();
}

Loop loop_at(std::span<const Statement> rest) {
  Loop best;
  for (size_t length = 1; length <= std::min(kLongestRound, rest.size() / 2); ++length) {
    size_t end = length;
    while (end < rest.size() && is_repeat(rest[end - length], rest[end])) ++end;
    if (const Loop loop{length, end / length}; loop.saved() > best.saved()) best = loop;
  }
  return best.saved() < kFewestSavedLines ? Loop{} : best;
}

class Printer {
 public:
  void print(std::span<const Statement> rest) {
    while (!rest.empty()) {
      const Loop loop = loop_at(rest);
      const std::span<const Statement> round = rest.first(loop.length);
      if (!round.front().comment.empty()) text_ += '\n' + c_paragraph(round.front().comment, "  ");
      for (const Statement& statement : round)
        declare(statement, loop.rounds * statement.times > 1);
      if (loop.rounds > 1)
        text_ += fmt::format("  for (long round = 0; round < {}; round++) {{\n", loop.rounds);
      for (const Statement& statement : round) print(statement, loop.rounds > 1 ? "    " : "  ");
      if (loop.rounds > 1) text_ += "  }\n";
      rest = rest.subspan(loop.length * loop.rounds);
    }
  }

  [[nodiscard]] const std::string& text() const { return text_; }

 private:
  static const Variable* target_of(const Statement& statement) {
    return statement.assigns != nullptr && statement.assigns->is_read ? statement.assigns : nullptr;
  }

  void declare(const Variable* variable) {
    if (variable == nullptr || !declared_.insert(variable).second) return;
    text_ += fmt::format("  {} {}{};\n", variable->type, variable->name,
                         variable->length == 0 ? "" : fmt::format("[{}]", variable->length));
  }

  void declare(const Statement& statement, bool is_in_loop) {
    for (const Variable* variable : statement.fills) declare(variable);
    if (is_in_loop) declare(target_of(statement));
  }

  void print(const Statement& statement, std::string indent) {
    std::string line = statement.text + ';';
    if (const Variable* target = target_of(statement)) {
      line = fmt::format("{} = {}", target->name, line);
      if (declared_.insert(target).second) line = fmt::format("{} {}", target->type, line);
    }
    if (statement.times > 1) {
      text_ += fmt::format("{}for (long count = 0; count < {}{}; count++)\n", indent,
                           statement.times, statement.stops_at_failure ? " && status == 0" : "");
      indent += "  ";
    }
    line = c_wrapped(line, indent);
    const std::string place = "  // " + c_comment(statement.place);
    const size_t width = line.size() - (line.rfind('\n') + 1);
    if (!statement.place.empty() && statement.place != last_place_ &&
        width + place.size() <= kColumns) {
      line += place;
      last_place_ = statement.place;
    }
    text_ += line + '\n';
  }

  std::string text_;
  std::string last_place_;
  std::set<const Variable*> declared_;
};

}  // namespace

Variable& Listing::declare(std::string type, const std::string& name, size_t length) {
  const size_t count = ++name_counts_[name];
  return variables_.emplace_back(
      Variable{std::move(type), count == 1 ? name : fmt::format("{}_{}", name, count), length});
}

void Listing::add(Statement statement) {
  if (!comment_.empty()) statement.comment = std::exchange(comment_, {});
  statements_.push_back(std::move(statement));
}

std::string Listing::text() const {
  Printer printer;
  printer.print(start_);
  printer.print(statements_);
  return printer.text();
}

}  // namespace gputrace::repro
