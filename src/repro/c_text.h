#pragma once

#include <string>
#include <string_view>

// The only ways in which a trace's text gets into a program.
namespace gputrace::repro {

inline constexpr size_t kColumns = 100;

std::string c_string(std::string_view text);
// Printable ASCII that can neither end a `//` comment nor join the next line to it.
std::string c_comment(std::string_view text);
// A paragraph of such comments.
std::string c_paragraph(std::string_view text, std::string_view indent = {});
// In snake case, and short. Empty if nothing is left of it.
std::string c_identifier(std::string_view text);

std::string c_integer(uint64_t bits, bool is_negative = false);
// It reads back as the same number.
std::string c_real(double number, bool is_single);

// Breaks a statement between its arguments.
std::string c_wrapped(std::string_view statement, std::string_view indent);

}  // namespace gputrace::repro
