#include "report/diff/environment_diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "installation/libraries.h"
#include "installation/wheels.h"
#include "report/environment.h"

namespace gputrace::report::diff {
namespace {

using read::Value;
using Texts = std::set<std::string>;

enum Topic : uint8_t { kLibrary, kDriver, kDevice, kVariable, kSystem, kProgram };
constexpr std::array<std::string_view, 6> kTopics = {"library",  "driver", "device",
                                                     "variable", "system", "program"};

// A fact may have a value in each process, and the order of processes is arbitrary.
using Facts = std::map<std::pair<Topic, std::string>, Texts>;

std::string plain_text(const model::Decoded& value) {
  if (value.kind == model::Decoded::Kind::kText) return value.text;
  if (value.kind != model::Decoded::Kind::kUnsigned) return model::to_text(value);
  return contains(value.name, "bytes") ? exact_bytes(value.bits) : std::to_string(value.bits);
}

std::string short_id(std::string_view build_id) {
  const std::span bytes(reinterpret_cast<const uint8_t*>(build_id.data()), build_id.size());
  return fmt::format("{:02x}", fmt::join(bytes.first(std::min<size_t>(bytes.size(), 6)), ""));
}

void add_libraries(const read::Process& process, Facts& facts) {
  for (const model::Library& library : model::gpu_libraries(process)) {
    if (library.stem.starts_with("libgputrace")) continue;
    const read::Module& module = *library.module;
    facts[{kLibrary, library.stem}].insert(
        fmt::format("{}{}{}{}", library.version, library.version.empty() ? "" : " at ", module.path,
                    module.build_id.empty() ? "" : ", build " + short_id(module.build_id)));
  }
  for (const model::FailedLoad& load : model::failed_loads(process))
    facts[{kLibrary, std::string(model::stem_of(load.name))}].insert(
        fmt::format("{} not found", load.name));
  if (const Value python = process.fact("python"))
    facts[{kLibrary, "Python"}].emplace(python["version"].text());
  for (const model::Wheel& wheel : model::wheels_in_use(process))
    facts[{kLibrary, wheel.name}].insert(wheel.version);
}

void add_system(const read::Process& process, Facts& facts) {
  for (const model::Decoded& field : model::decode_plain(process.fact("system")).parts) {
    if (field.name == "available_bytes") continue;
    // A virtual machine's memory comes and goes by the megabyte.
    const bool is_memory = field.name == "memory_bytes";
    facts[{field.name.starts_with("nvidia") ? kDriver : kSystem, field.name}].insert(
        is_memory ? rounded_bytes(field.bits) : plain_text(field));
  }
  if (const read::Module* driver = model::cuda_driver(process); driver && !driver->version.empty())
    facts[{kDriver, "CUDA level"}].emplace(driver->version);
  for (const Value& node : process.facts("device_node"))
    facts[{kDriver, std::string(node["path"].text())}].emplace(
        node["usable"].number() != 0 ? "usable" : "no access");
  for (const Value& vendor : process.facts("opencl_vendor"))
    facts[{kDriver, "OpenCL vendors"}].emplace(vendor["library"].text());
}

void add_devices(const read::Process& process, Facts& facts) {
  for (const auto& [topic, api] : {std::pair{"cuda_device", "CUDA"}, {"opencl_device", "OpenCL"}}) {
    uint64_t index = 0;
    for (const Value& device : process.facts(topic)) {
      const uint64_t number = device["ordinal"] ? device["ordinal"].number() : index++;
      for (const model::Decoded& field : model::decode_plain(device).parts) {
        if (field.name == "handle" || field.name == "ordinal" || field.name.starts_with("free"))
          continue;
        Texts& texts = facts[{kDevice, fmt::format("{} {}: {}", api, number, field.name)}];
        if (field.name != "extensions") {
          texts.insert(plain_text(field));
          continue;
        }
        for (const std::string_view name : split(field.text)) texts.emplace(name);
      }
    }
  }
}

void add_variables(const read::Process& process, Facts& facts) {
  for (const auto& [key, value] : process.variables()) {
    const std::string name(key);
    if (name.starts_with("GPUTRACE_")) continue;
    if (!contains(value, "libgputrace")) {
      facts[{kVariable, name}].emplace(value);
      continue;
    }
    for (const std::string& word : split<std::string>(value, ": ")) {
      if (!contains(word, "libgputrace")) facts[{kVariable, name}].insert(word);
    }
  }
}

// Workers are given ports and descriptors that change, so only the first process is compared.
void add_program(const Report& report, Facts& facts) {
  const read::Run& run = report.run;
  if (run.processes.size() != 1 && run.launchers.empty()) return;
  const read::Process& process =
      *(run.processes.size() == 1 ? run.processes : run.launchers).front();
  std::vector<std::string_view> command = process.command();
  if (command.empty()) return;
  command.front().remove_prefix(command.front().rfind('/') + 1);
  facts[{kProgram, "command"}].insert(fmt::to_string(fmt::join(command, " ")));
  for (const auto& [id, module] : process.modules()) {
    if (module.file_name() == command.front() && !module.build_id.empty())
      facts[{kProgram, "build"}].insert(short_id(module.build_id));
  }
  for (const GpuCode& code : gpu_code(process, report.symbols))
    facts[{kProgram, fmt::format("GPU code in {}", code.module->file_name())}].insert(
        code.targets.begin(), code.targets.end());
}

Facts facts_of(const Report& report) {
  Facts facts;
  const read::Run& run = report.run;
  for (const read::Process* process : run.processes.empty() ? run.launchers : run.processes) {
    add_libraries(*process, facts);
    add_system(*process, facts);
    add_devices(*process, facts);
    add_variables(*process, facts);
  }
  add_program(report, facts);
  return facts;
}

// Of a long list, such as a device's extensions, only what the other lacks.
std::optional<std::string> describe(const Texts& own, const Texts& other) {
  constexpr size_t kLongList = 8;
  if (own.empty()) return {};
  if (own.size() < kLongList || other.size() < kLongList)
    return fmt::to_string(fmt::join(own, "; "));
  std::vector<std::string> only;
  std::ranges::set_difference(own, other, std::back_inserter(only));
  return only.empty() ? "nothing more" : fmt::format("also {}", fmt::join(only, " "));
}

}  // namespace

std::vector<EnvironmentDifference> environment_diff(const Report& good, const Report& bad) {
  Facts good_facts = facts_of(good);
  Facts bad_facts = facts_of(bad);
  for (const auto& [key, texts] : bad_facts) good_facts[key];
  std::vector<EnvironmentDifference> differences;
  for (const auto& [key, good_texts] : good_facts) {
    const Texts& bad_texts = bad_facts[key];
    const auto& [topic, name] = key;
    if (good_texts == bad_texts) continue;
    // Of a device that only one run saw, the name is enough.
    if (topic == kDevice && (good_texts.empty() || bad_texts.empty()) &&
        !name.ends_with(": name")) {
      const std::pair device_name(kDevice, name.substr(0, name.find(':')) + ": name");
      const auto in_good = good_facts.find(device_name);
      if (in_good == good_facts.end() || in_good->second.empty() || bad_facts[device_name].empty())
        continue;
    }
    differences.push_back({{name, describe(good_texts, bad_texts), describe(bad_texts, good_texts)},
                           kTopics.at(topic)});
  }
  return differences;
}

}  // namespace gputrace::report::diff
