#include "viewer/command.h"

#include <CLI/CLI.hpp>
#include <filesystem>
#include <span>

#include "format/layout.h"
#include "symbols/sysroot.h"
#include "viewer/trace_input.h"

namespace gputrace::viewer {
namespace {

std::vector<std::string>* program_words = nullptr;

// Hides the traced program's words from the parser, which would act on a --help among them and
// split one in [brackets]. Returns how many words are left.
int set_program_aside(CLI::App& app, std::span<char*> words) {
  size_t start = 2;
  const CLI::App* run =
      words.size() > 1 && std::string_view(words[1]) == "run" ? app.get_subcommand("run") : nullptr;
  if (run == nullptr) return static_cast<int>(words.size());
  while (start < words.size() && words[start][0] == '-' && std::string_view(words[start]) != "--") {
    const CLI::Option* option = run->get_option_no_throw(words[start]);
    start += option != nullptr && option->get_expected_min() > 0 ? 2 : 1;
  }
  start = std::min(start, words.size());
  const bool has_dashes = start < words.size() && std::string_view(words[start]) == "--";
  const std::span program = words.subspan(start + (has_dashes ? 1 : 0));
  program_words->assign(program.begin(), program.end());
  return static_cast<int>(start);
}

}  // namespace

OptionHelp& Options::record(const CLI::Option* option, const char* value) {
  std::vector<std::string> flags;
  for (const std::string& name : option->get_snames()) flags.push_back("-" + name);
  for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  help_.push_back({flags, flags.empty() ? option->get_name() : value, option->get_description()});
  return help_.back();
}

void Options::text(const std::string& names, std::string& value, const std::string& help,
                   bool required) {
  record(app_.add_option(names, value, help)->required(required)).is_required = required;
}

void Options::texts(const std::string& names, std::vector<std::string>& values,
                    const std::string& help) {
  record(app_.add_option(names, values, help)->allow_extra_args(!names.starts_with('-')));
}

void Options::choice(const std::string& names, std::string& value,
                     const std::vector<std::string>& choices, const std::string& help) {
  const CLI::IsMember is_choice(choices, CLI::ignore_case);
  record(app_.add_option(names, value, help)->transform(is_choice)).choices = choices;
}

void Options::number(const std::string& names, uint64_t& value, const std::string& help) {
  const auto check = [](const std::string& word) {
    return word.find_first_not_of("0123456789") == std::string::npos
               ? ""
               : word + " is not a whole number";
  };
  record(app_.add_option(names, value, help)->check(check), "NUMBER");
}

void Options::flag(const std::string& names, bool& value, const std::string& help) {
  record(app_.add_flag(names, value, help), "");
}

void Options::command_line(std::vector<std::string>& words) {
  CLI::Option* option = app_.add_option("PROGRAM", "The program and its arguments");
  record(option->expected(0, 1)->type_name("..."));
  program_words = &words;
}

void Options::trace(std::string& path) {
  text("TRACE", path,
       "A trace's folder, one file of it, or a shared zip (default: the newest one here)");
  sysroot();
}

void Options::sysroot() {
  const auto check = [](const std::string& folder) {
    return std::filesystem::is_directory(folder) ? "" : folder + " is not a folder";
  };
  CLI::Option* option = app_.add_option_function<std::string>(
      "--sysroot", symbols::set_sysroot,
      "A folder with the traced machine's binaries, for a trace taken elsewhere");
  record(option->check(check));
}

std::map<int, Command::Definition>& Command::by_position() {
  static std::map<int, Definition> commands;
  return commands;
}

int run_command_line(int argc, char** argv) {
  CLI::App app(kPurpose, "gputrace");
  app.footer("Example:\n  gputrace run -- ./program");
  app.set_version_flag("--version", "gputrace " GPUTRACE_VERSION " (trace format " +
                                        std::to_string(format::kVersion) + ")");
  app.require_subcommand(0, 1);
  for (auto& [position, command] : Command::by_position()) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary);
    subcommand->footer(std::string("Example:\n  ") + command.example);
    Options options(*subcommand, command.options);
    command.declare(options);
  }
  // A traced program must inherit our signals as they were.
  if (argc < 2 || std::string_view(argv[1]) != "run") on_closed_pipe_exit_with(0);
  try {
    app.parse(set_program_aside(app, {argv, static_cast<size_t>(argc)}), argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    on_closed_pipe_exit_with(kBadInput);
    const std::string command =
        app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    say(std::string(error.what()) + ". See gputrace " + command + "--help.");
    return kBadInput;
  }
  for (const auto& [position, command] : Command::by_position()) {
    if (app.got_subcommand(command.name)) return command.run();
  }
  std::fputs(app.help().c_str(), stderr);
  return kBadInput;
}

}  // namespace gputrace::viewer
