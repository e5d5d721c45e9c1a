#include <fmt/format.h>
#include <fmt/ranges.h>

#include "viewer/command.h"
#include "viewer/settings_table.h"

namespace gputrace::viewer {
namespace {

constexpr const char* kOpening = R"roff(.TH GPUTRACE 1 "" "gputrace {}"
.SH NAME
gputrace \- find the GPU call behind a failure
.SH SYNOPSIS
.B gputrace run \-\-
.I PROGRAM
.br
.B LD_PRELOAD=$(gputrace path)
.I PROGRAM
.br
.B gputrace
.I COMMAND
.RI [ OPTION ...]
.SH DESCRIPTION
{}
A preloaded library records a program's CUDA, cuDNN, cuBLAS, cuFFT, NVRTC, NCCL and OpenCL calls
in a trace, and these commands read it.
.SH COMMANDS
)roff";

constexpr const char* kClosing = R"roff(.SH EXIT STATUS
0 when the trace could be read, 1 when
.B \-\-check
finds something or a reproducer is incomplete, and 2 on bad input or usage.
.B run
exits as the program did.
)roff";

std::string roff(std::string_view text) {
  std::string escaped = "\\&";  // A line that starts with a dot would be a request.
  for (const char c : text) {
    if (c == '-' || c == '\\') escaped += '\\';
    escaped += c == '\\' ? 'e' : c;
  }
  return escaped;
}

std::string usage_of(const OptionHelp& option) {
  const std::string value =
      option.choices.empty() ? option.value : fmt::format("{}", fmt::join(option.choices, "|"));
  return fmt::format("\\fB{}\\fR{}\\fI{}\\fR",
                     roff(fmt::format("{}", fmt::join(option.flags, ", "))),
                     option.flags.empty() || value.empty() ? "" : " ", roff(value));
}

void print_command(const Command::Definition& command) {
  std::string arguments;
  for (const OptionHelp& option : command.options) {
    if (option.flags.empty())
      arguments += option.is_required ? " " + option.value : " [" + option.value + "]";
  }
  fmt::print(".SS {}\n{}.\n", roff(command.name + arguments), roff(command.summary));
  for (const OptionHelp& option : command.options)
    fmt::print(".TP\n{}\n{}\n", usage_of(option), roff(option.text));
  fmt::print(".PP\nExample: \\fB{}\\fR\n", roff(command.example));
}

int print_manual() {
  fmt::print(kOpening, GPUTRACE_VERSION, kPurpose);
  for (const auto& [position, command] : Command::by_position()) print_command(command);
  fmt::print(".SH ENVIRONMENT\n");
  for (const Setting& setting : kSettings)
    fmt::print(".TP\n.B {}\n{}\nDefault: {}.\n", setting.name, roff(setting.meaning),
               setting.by_default);
  fmt::print("{}", kClosing);
  return 0;
}

const Command kCommand(92, "manual", "Print the man page", "gputrace manual | man -l -",
                       print_manual);

}  // namespace
}  // namespace gputrace::viewer
