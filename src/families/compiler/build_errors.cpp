#include "families/compiler/build_errors.h"

#include "model/kernel_source.h"

namespace gputrace::compiler {
namespace {

using namespace diagnose;
using model::CompilerError;
using read::Value;

// Empty unless the error lies in a text that the program gave, and that was recorded.
std::string source_line_of(const Case& c, const CompilerError& error) {
  const model::Object* program = c.model.objects().program_of(c.call);
  if (program == nullptr) return {};
  std::string source = model::source_of(program->created, &c.model.objects());
  if (!model::is_file_of(source, error.file)) source.clear();
  const std::vector<Value> headers = program->created["includeNames"].items();
  for (size_t index = 0; index < headers.size(); ++index) {
    if (headers[index].text() == error.file)
      source = program->created["headers"].item(index).text();
  }
  if (contains(source, "#line")) return {};
  std::string line(model::line_of(source, error.line));
  std::ranges::replace(line, '\t', ' ');
  return line;
}

}  // namespace

std::string log_of(const Case& c) {
  std::string log;
  for (const Value& each : c.call.notes().all("build_log")) (log += each.text()) += '\n';
  return std::string(trimmed(log));
}

Reason quote_error(const Case& c, const CompilerError& error, std::string help) {
  constexpr size_t kLongestQuote = 160;
  const std::string line = source_line_of(c, error);
  Reason reason{.help = std::move(help), .shown = {"program", "prog", "options"}};
  // A driver makes up a name for the source. A header, and NVRTC's source, have their own.
  const bool is_named = contains(error.file, '.') && (line.empty() || c["prog"]);
  const std::string location = error.line == 0
                                   ? ""
                                   : fmt::format(", at line {} of {},", error.line,
                                                 is_named ? error.file : "the kernel source");
  reason.why = fmt::format("the compiler's first error{} is: {}", location, error.message);
  if (!line.empty()) {
    reason.why += ". That line is " + in_quotes(trimmed(line), kLongestQuote);
    const std::string margin = fmt::format("line {}: ", error.line);
    reason.excerpt = {margin + line.substr(0, kLongestQuote)};
    if (error.column != 0 && error.column <= kLongestQuote)
      reason.excerpt.push_back(std::string(margin.size() + error.column - 1, ' ') + '^');
  }
  if (error.others != 0) reason.why += ". The log has " + counted(error.others, "more error");
  return reason;
}

std::optional<CompilerError> error_about(const Case& c,
                                         std::initializer_list<std::string_view> phrases) {
  std::optional<CompilerError> error = CompilerError::first_in(log_of(c));
  return error && contains_any(error->message, phrases) ? error : std::nullopt;
}

std::optional<CompilerError> missing_include(const Case& c) {
  return error_about(c, {"file not found", "cannot open source", "could not open"});
}

}  // namespace gputrace::compiler
