#include <fmt/format.h>
#include <fmt/ranges.h>

#include "viewer/command.h"

namespace gputrace::viewer {
namespace {

// Where no word is offered, the shell falls back on the names of files.
constexpr const char* kScript = R"bash(_gputrace() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} words=
  if [[ $COMP_CWORD == 1 ]]; then
    words="{} --help --version"
  elif [[ " ${{COMP_WORDS[*]:1:COMP_CWORD-1}} " != *" -- "* ]]; then
    case "${{COMP_WORDS[1]}} ${{COMP_WORDS[COMP_CWORD - 1]}} $word" in
{}    esac
  fi
  COMPREPLY=($(compgen -W "$words" -- "$word"))
}}
complete -o default -F _gputrace gputrace
)bash";

std::string cases_for(const Command::Definition& command) {
  std::string cases;
  std::string flags;
  for (const OptionHelp& option : command.options) {
    for (const std::string& flag : option.flags) {
      flags += flag + " ";
      if (option.choices.empty()) continue;
      cases += fmt::format("      \"{} {} \"*) words=\"{}\" ;;\n", command.name, flag,
                           fmt::join(option.choices, " "));
    }
  }
  return cases + fmt::format("      \"{} \"*\" -\"*) words=\"{}--help\" ;;\n", command.name, flags);
}

int print_completion() {
  std::vector<std::string> names;
  std::string cases;
  for (const auto& [position, command] : Command::by_position()) {
    names.emplace_back(command.name);
    cases += cases_for(command);
  }
  fmt::print(kScript, fmt::join(names, " "), cases);
  return 0;
}

const Command kCommand(91, "completion", "Print the script that completes these commands in bash",
                       "source <(gputrace completion)", print_completion);

}  // namespace
}  // namespace gputrace::viewer
