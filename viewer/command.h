#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace CLI {  // NOLINT(readability-identifier-naming): the library's own name
class App;
class Option;
}  // namespace CLI

namespace gputrace::viewer {

inline constexpr int kBadInput = 2;
inline constexpr const char* kPurpose =
    "Names the GPU call that made a program fail, says why, and says what to do.";

// An option as it was declared, for the manual and the shell's completion.
struct OptionHelp {
  std::vector<std::string> flags;  // None for a positional argument.
  std::string value;               // What to call its value; empty if it takes none.
  std::string text;
  std::vector<std::string> choices{};
  bool is_required = false;
};

// Declares a subcommand's options. It keeps the parser's large header to one file.
class Options {
 public:
  Options(CLI::App& app, std::vector<OptionHelp>& help) : app_(app), help_(help) {}

  // A name without dashes is a positional argument.
  void text(const std::string& names, std::string& value, const std::string& help,
            bool required = false);
  void texts(const std::string& names, std::vector<std::string>& values, const std::string& help);
  void choice(const std::string& names, std::string& value, const std::vector<std::string>& choices,
              const std::string& help);
  void number(const std::string& names, uint64_t& value, const std::string& help);
  void flag(const std::string& names, bool& value, const std::string& help);
  // Everything from the first word that is not an option.
  void command_line(std::vector<std::string>& words);
  // The optional TRACE argument, and --sysroot.
  void trace(std::string& path);
  void sysroot();

 private:
  OptionHelp& record(const CLI::Option* option, const char* value = "VALUE");

  CLI::App& app_;
  std::vector<OptionHelp>& help_;
};

// One of these at namespace scope adds a subcommand to the program. Its `run` returns the exit
// status, or throws read::InputError.
struct Command {
  struct Definition {
    const char* name;
    const char* summary;
    const char* example;
    std::function<int()> run;
    std::function<void(Options&)> declare;
    std::vector<OptionHelp> options{};  // Filled in before any command runs.
  };
  static std::map<int, Definition>& by_position();

  Command(int position, const char* name, const char* summary, const char* example, int (*run)()) {
    by_position()[position] = {name, summary, example, run, [](Options& /*none*/) {}};
  }

  template <class Settings>
  Command(int position, const char* name, const char* summary, const char* example,
          void (*declare)(Options&, Settings&), int (*run)(const Settings&)) {
    const auto settings = std::make_shared<Settings>();
    by_position()[position] = {name, summary, example, [=] { return run(*settings); },
                               [=](Options& options) { declare(options, *settings); }};
  }
};

int run_command_line(int argc, char** argv);

}  // namespace gputrace::viewer
