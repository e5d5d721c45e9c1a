#include "report/environment.h"

#include <fmt/format.h>

#include <algorithm>

#include "format/gpu_libraries.h"
#include "installation/compatibility.h"
#include "installation/libraries.h"
#include "model/activity.h"
#include "model/waiting.h"

namespace gputrace::report {
namespace {

using read::Value;
using Words = std::vector<std::string>;

std::string describe_system(const Value& system) {
  Words words;
  if (system["distribution"]) words.emplace_back(system["distribution"].text());
  words.push_back(fmt::format("Linux {} {}", system["kernel"].text(), system["machine"].text()));
  if (contains(system["kernel"].text(), "icrosoft")) words.emplace_back("WSL");
  if (system["container"])
    words.push_back(fmt::format("in a container ({})", system["container"].text()));
  if (system["l4t"]) words.push_back("Jetson " + model::l4t_text(system["l4t"].text()));
  words.push_back(rounded_bytes(system["memory_bytes"].number()) + " of memory");
  if (system["memory_limit_bytes"])
    words.push_back("limited to " + rounded_bytes(system["memory_limit_bytes"].number()));
  return joined(words);
}

std::string describe_driver(const read::Process& process, bool uses_cuda) {
  const Value system = process.fact("system");
  const read::Module* driver = model::cuda_driver(process);
  Words words;
  if (system["nvidia_driver"] || system["nvidia_module"])
    words.push_back(fmt::format(
        "NVIDIA {}",
        (system["nvidia_driver"] ? system["nvidia_driver"] : system["nvidia_module"]).text()));
  if (driver != nullptr && !driver->version.empty())
    words.push_back(fmt::format("for CUDA {}", driver->version));
  if (words.empty() && uses_cuda) words.emplace_back("no NVIDIA kernel driver");
  Words nodes;
  for (const Value& node : process.facts("device_node"))
    nodes.push_back(fmt::format("{}{}", node["path"].text(),
                                node["usable"].number() != 0 ? "" : " (no access)"));
  if (!words.empty() || !nodes.empty())
    words.push_back(nodes.empty() ? "no GPU device nodes" : listed(nodes, 6));
  return joined(words);
}

std::string describe_cuda_device(const Value& device) {
  return fmt::format(
      "{}, compute capability {}.{}, {}; blocks of up to {} threads, {} of shared memory",
      device["name"].text(), device["major"].number(), device["minor"].number(),
      rounded_bytes(device["memory_bytes"].number()),
      grouped(device["max_threads_per_block"].number()),
      rounded_bytes(device["shared_bytes_per_block"].number()));
}

std::string describe_opencl_device(const Value& device) {
  const std::string_view version = device["version"].text();
  return fmt::format(
      "{} ({}, driver {}), {}; groups of up to {} work-items, buffers of up to {}, {} of local "
      "memory",
      device["name"].text(), version.substr(0, version.find(' ', 7)),
      device["driver_version"].text(), rounded_bytes(device["memory_bytes"].number()),
      grouped(device["max_work_group_size"].number()),
      rounded_bytes(device["max_allocation_bytes"].number()),
      rounded_bytes(device["local_memory_bytes"].number()));
}

// Eight identical GPUs take one line.
void add_devices(const Words& devices, std::vector<EnvironmentLine>& lines) {
  for (auto device = devices.begin(); device != devices.end(); ++device) {
    const auto count = std::ranges::count(devices, *device);
    if (std::ranges::find(devices, *device) == device)
      lines.push_back({"device", count > 1 ? fmt::format("{} x {}", count, *device) : *device});
  }
}

// One line for each folder, so that a stray library stands out.
void add_libraries(const std::vector<model::Library>& libraries,
                   std::vector<EnvironmentLine>& lines) {
  std::map<std::string_view, Words> by_folder;
  for (const model::Library& library : libraries) {
    const read::Module& module = *library.module;
    const bool name_says_it = module.file_name().ends_with(library.version);
    by_folder[module.path.substr(0, module.path.size() - module.file_name().size())].push_back(
        name_says_it ? std::string(module.file_name())
                     : fmt::format("{} ({})", module.file_name(), library.version));
  }
  for (const auto& [folder, names] : by_folder) {
    lines.push_back({"loaded", names.size() == 1
                                   ? fmt::format("{}{}", folder, names.front())
                                   : fmt::format("in {}: {}", folder, joined(names))});
  }
}

}  // namespace

const read::Process* main_process(const Report& report) {
  const read::Process* ended = report.diagnosis.ending.process;
  if (!report.diagnosis.findings.empty() || report.run.processes.empty())
    return ended != nullptr && ended->fact("system") ? ended : nullptr;
  return std::ranges::max(report.run.processes, {}, &read::Process::call_count);
}

std::vector<GpuCode> gpu_code(const read::Process& process, symbols::Symbolizer& symbols) {
  std::vector<GpuCode> found;
  if (std::ranges::none_of(
          process.facts("load"),
          [](const Value& load) { return model::stem_of(load["name"].text()) == "libcuda"; }) &&
      model::cuda_driver(process) == nullptr) {
    return found;
  }
  for (const auto& [id, module] : process.modules()) {
    if (format::is_gpu_library(module.file_name())) continue;
    GpuCode code{&module, {}};
    for (const symbols::GpuTarget& target : symbols.gpu_targets(process, module))
      code.targets.push_back(target.name());
    if (!code.targets.empty()) found.push_back(std::move(code));
  }
  return found;
}

std::vector<EnvironmentLine> environment_lines(const Report& report) {
  const read::Process* process = main_process(report);
  if (process == nullptr || !process->fact("system")) return {};
  std::vector<EnvironmentLine> lines = {{"system", describe_system(process->fact("system"))}};
  const auto add = [&](const char* label, const std::string& text) {
    if (!text.empty()) lines.push_back({label, text});
  };
  const std::vector<model::Library> libraries = model::gpu_libraries(*process);
  Words missing;
  for (const model::FailedLoad& load : model::failed_loads(*process))
    missing.emplace_back(load.name);
  const bool uses_cuda = std::ranges::count(missing, "libcuda.so.1") != 0 ||
                         std::ranges::any_of(libraries, [](const auto& library) {
                           return library.stem.starts_with("libcu");
                         });
  add("driver", describe_driver(*process, uses_cuda));

  Words devices;
  for (const Value& device : process->facts("cuda_device"))
    devices.push_back(describe_cuda_device(device));
  for (const Value& device : process->facts("opencl_device"))
    devices.push_back(describe_opencl_device(device));
  add_devices(devices, lines);
  add_libraries(libraries, lines);
  add("not found", joined(missing));

  Words words;
  for (const GpuCode& code : gpu_code(*process, report.symbols))
    words.push_back(fmt::format("{}: {}", code.module->file_name(), joined(code.targets, " ")));
  add("GPU code", joined(words, "; "));
  if (uses_cuda) add("activity", model::summarise_activity(*process).text);
  if (process->fact("settings")["sync"].number() != 0)
    add("sync", model::describe_waiting(*process));
  if (std::ranges::count(process->signatures(), "opencl", &read::Signature::api) != 0) {
    words.clear();
    for (const Value& vendor : process->facts("opencl_vendor"))
      words.emplace_back(vendor["library"].text());
    add("OpenCL", words.empty() ? "no vendor is installed" : "vendors: " + joined(words));
  }
  words.clear();
  for (const auto& [name, value] : process->variables()) {
    const bool is_only_us = name == "LD_PRELOAD" && value.ends_with("libgputrace.so") &&
                            value.find_first_of(": ") == std::string_view::npos;
    if (!is_only_us) words.push_back(fmt::format("{}={}", name, value));
  }
  add("variables", joined(words, " "));
  return lines;
}

}  // namespace gputrace::report
