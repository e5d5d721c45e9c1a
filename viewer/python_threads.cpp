#include "viewer/python_threads.h"

#include <fmt/format.h>
#include <sys/wait.h>

#include <nlohmann/json.hpp>

#include "diagnose/python_threads.h"
#include "doctor/isolation.h"
#include "format/encoder.h"
#include "read/process_indexer.h"

namespace gputrace::viewer {
namespace {

constexpr size_t kMostProcesses = 64;
constexpr size_t kMostFrames = 64;
constexpr int kNotFound = 127;  // From the shell.

void ask_py_spy(uint64_t pid, const doctor::Tell& tell) {
  const std::string command = fmt::format("py-spy dump --json --nonblocking --pid {}", pid);
  std::FILE* output = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (output == nullptr) return;
  const nlohmann::json threads = nlohmann::json::parse(output, nullptr, false);
  if (const int status = pclose(output); WIFEXITED(status) && WEXITSTATUS(status) == kNotFound)
    return tell({{"missing", "yes"}});
  if (!threads.is_array()) return;
  for (const nlohmann::json& thread : threads) tell({{"thread", thread.dump()}});
}

void add_fact(read::Process& process, const std::function<void(format::Encoder&)>& fill) {
  std::vector<uint8_t> bytes(size_t{64} << 10U);
  format::Encoder out(bytes.data(), bytes.data() + bytes.size());
  out.text(diagnose::kPythonThreadTopic);
  fill(out);
  if (!out.full())
    read::ProcessIndexer(process).add_fact({reinterpret_cast<char*>(bytes.data()), out.size()});
}

void add_thread(read::Process& process, const nlohmann::json& thread) {
  const auto text = [](const nlohmann::json& object, const char* key) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
  };
  add_fact(process, [&](format::Encoder& out) {
    const std::string name = text(thread, "thread_name");
    out.pair("name", name.empty() ? "a thread" : name);
    size_t count = 0;
    for (const nlohmann::json& frame : thread.value("frames", nlohmann::json::array())) {
      if (++count > kMostFrames) break;
      out.group("frame", [&] {
        out.pair("function", text(frame, "name"));
        out.pair("file", text(frame, "filename"));
        out.pair("line", frame.value("line", uint64_t{0}));
      });
    }
  });
}

}  // namespace

void attach_python_threads(read::Run& run) {
  std::vector<read::Process*> live;
  std::vector<doctor::Inquiry> inquiries;
  for (const auto& file : run.files) {
    if (live.size() == kMostProcesses || !file->fact("python") || !read::is_running(*file))
      continue;
    live.push_back(file.get());
    inquiries.emplace_back(std::bind_front(ask_py_spy, file->pid()));
  }
  if (live.empty()) return;
  const std::vector<doctor::Answers> all =
      doctor::run_isolated(inquiries, std::chrono::seconds(10));
  for (size_t index = 0; index < live.size(); ++index) {
    const std::vector<doctor::Answer>& told = all[index].told;
    if (told.empty() || told.front().contains("missing")) {
      add_fact(*live[index],
               [&](format::Encoder& out) { out.pair("failure", told.empty() ? 1 : 0); });
      continue;
    }
    std::vector<nlohmann::json> threads;
    threads.reserve(told.size());
    for (const doctor::Answer& answer : told)
      threads.push_back(nlohmann::json::parse(answer.at("thread")));
    std::ranges::stable_partition(threads, [&](const nlohmann::json& thread) {
      return thread.value("thread_name", nlohmann::json()) == "MainThread";
    });
    for (const nlohmann::json& thread : threads) add_thread(*live[index], thread);
  }
}

}  // namespace gputrace::viewer
