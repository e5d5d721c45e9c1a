#include "preload/facts/environment_facts.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>

#include "format/environment_names.h"
#include "format/process_stat.h"
#include "preload/loader/function_lookup.h"
#include "preload/python/packages.h"
#include "record/id_table.h"
#include "record/store/dictionary.h"

namespace gputrace::preload {
namespace {

using namespace record;

constexpr size_t kLongestValue = 1024;

// Static, as the thread that opens the trace may have a small stack; only one ever does at a time.
constinit std::array<char, size_t{8} * 1024> buffer{};

constinit Path listed_vendors;
// A hash of each variable's value as last recorded; zero if it is unset.
constinit std::array<std::atomic<uint64_t>, std::ranges::count(format::kRecordedVariables, ' ') + 1>
    recorded_values{};
constinit std::atomic<uint32_t> called_libraries{0};  // A bit for each.
constinit std::atomic<bool> cuda_has_started{false};
constinit std::atomic<bool> opencl_has_started{false};

std::string_view first_line_of(const char* path) {
  std::string_view text = read_file(path, buffer);
  return first(take_until(text, '\n'), kLongestValue);
}

std::string_view field_of(const char* path, std::string_view key) {
  for (std::string_view rest = read_file(path, buffer); !rest.empty();) {
    std::string_view line = take_until(rest, '\n');
    if (!line.starts_with(key)) continue;
    line = after(line, key.size());
    line = after(line, line.find_first_not_of(" \t\""));
    return first(take_until(line, '"'), kLongestValue);
  }
  return {};
}

void for_each_file(const char* folder, FunctionRef<void(std::string_view)> visit) {
  alignas(dirent64) static constinit std::array<char, 4096> entries{};
  const File directory(folder, O_RDONLY | O_DIRECTORY);
  for (long size = 0; directory && (size = syscall(SYS_getdents64, directory.descriptor(),
                                                   entries.data(), entries.size())) > 0;) {
    for (const char* next = entries.data(); next < entries.data() + size;) {
      const auto* entry = reinterpret_cast<const dirent64*>(next);
      visit(next + offsetof(dirent64, d_name));
      next += entry->d_reclen;
    }
  }
}

void optional_pair(format::Encoder& values, std::string_view key, std::string_view text) {
  if (!text.empty()) values.pair(key, text);
}

std::string_view container_kind() {
  for (const auto& [mark, kind] : format::kContainerMarks) {
    if (path_exists(mark)) return kind;
  }
  if (!variable("KUBERNETES_SERVICE_HOST").empty()) return "kubernetes";
  return first_line_of("/run/systemd/container");
}

void record_system() {
  utsname system{};
  uname(&system);
  add_fact("system", [&](format::Encoder& values) {
    values.pair("kernel", system.release);
    values.pair("machine", system.machine);
    optional_pair(values, "distribution", field_of("/etc/os-release", "PRETTY_NAME="));
    optional_pair(values, "container", container_kind());
    values.pair("memory_bytes", leading_number(field_of("/proc/meminfo", "MemTotal:")) * 1024);
    values.pair("available_bytes",
                leading_number(field_of("/proc/meminfo", "MemAvailable:")) * 1024);
    if (const uint64_t limit = leading_number(first_line_of("/sys/fs/cgroup/memory.max")))
      values.pair("memory_limit_bytes", limit);
    optional_pair(values, "nvidia_driver", first_line_of("/sys/module/nvidia/version"));
    optional_pair(values, "nvidia_module", first_line_of("/proc/driver/nvidia/version"));
    optional_pair(values, "l4t", first_line_of("/etc/nv_tegra_release"));
  });
}

void record_device_nodes(const char* folder, std::string_view prefixes) {
  for_each_file(folder, [&](std::string_view name) {
    for (std::string_view rest = prefixes; !rest.empty();) {
      if (!name.starts_with(take_until(rest, ' '))) continue;
      FixedText<96> path;
      path << folder << "/" << name;
      const bool usable = syscall(SYS_faccessat, AT_FDCWD, path.c_str(), R_OK | W_OK) == 0;
      add_fact("device_node", [&](format::Encoder& values) {
        values.pair("path", path.view());
        values.pair("usable", usable ? 1U : 0U);
      });
    }
  });
}

void record_opencl_vendors() {
  static constinit Path path;
  std::string_view chosen = variable("OCL_ICD_VENDORS");
  if (chosen.empty()) chosen = variable("OPENCL_VENDOR_PATH");
  if (chosen.empty()) chosen = "/etc/OpenCL/vendors";
  if (chosen == listed_vendors.view()) return;
  for_each_file((listed_vendors.clear() << chosen).c_str(), [&](std::string_view name) {
    if (!name.ends_with(".icd")) return;
    path.clear() << chosen << "/" << name;
    add_fact("opencl_vendor", [&](format::Encoder& values) {
      values.pair("file", path.view());
      values.pair("library", first_line_of(path.c_str()));
    });
  });
}

// A change made after that has no effect, and recording it would mislead.
bool was_already_read(std::string_view name) {
  const std::string_view prefix = take_until(name, '_');
  if (prefix == "CUDA") return cuda_has_started;
  if (prefix == "OCL" || prefix == "OPENCL" || prefix == "POCL" || prefix == "RUSTICL" ||
      prefix == "GPU")
    return opencl_has_started;
  return prefix == "LD" || prefix == "GPUTRACE" || prefix == "NVIDIA";
}

void record_variables(bool is_first_time) {
  std::string_view rest = format::kRecordedVariables;
  for (std::atomic<uint64_t>& recorded : recorded_values) {
    const std::string_view name = take_until(rest, ' ');
    if (is_first_time) recorded = 0;
    if (!is_first_time && was_already_read(name)) continue;
    // Set but empty is worth knowing: CUDA_VISIBLE_DEVICES= hides every GPU.
    const std::string_view value = variable(name);
    const uint64_t hash = value.data() == nullptr ? 0 : hash_text(value) | 1U;
    if (recorded.exchange(hash) == hash) continue;
    add_fact("variable", [&](format::Encoder& values) {
      values.pair("name", name);
      values.text("value");
      hash == 0 ? values.marker(format::kNull) : values.text(first(value, kLongestValue));
    });
  }
}

std::string_view launcher_rank() {
  for (std::string_view rest = "RANK OMPI_COMM_WORLD_RANK PMIX_RANK PMI_RANK SLURM_PROCID";
       !rest.empty();) {
    const std::string_view rank = variable(take_until(rest, ' '));
    if (!rank.empty() && rank.find_first_not_of("0123456789") == std::string_view::npos)
      return rank;
  }
  return {};
}

}  // namespace

void record_process(const Run& run, uint64_t traced_parent) {
  utsname system{};
  uname(&system);
  add_fact("process", [&](format::Encoder& values) {
    const format::ProcessStat stat =
        format::ProcessStat::parse(read_file("/proc/self/stat", buffer));
    values.pair("pid", process_id());
    values.pair("parent", stat.parent);
    values.pair("start_time", stat.start_time);
    const uint64_t started_ns =
        stat.start_time * (1'000'000'000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
    if (started_ns != 0) values.pair("age_ns", clock_ns(CLOCK_BOOTTIME) - started_ns);
    values.pair("boot", first_line_of("/proc/sys/kernel/random/boot_id"));
    values.pair("host", system.nodename);
    // So that sharing can hide them, even from another account or machine.
    optional_pair(values, "user", first(variable("USER"), kLongestValue));
    optional_pair(values, "login", first(variable("LOGNAME"), kLongestValue));
    optional_pair(values, "home", first(variable("HOME"), kLongestValue));
    values.pair("run", run.name.view());
    values.pair("recorder", GPUTRACE_VERSION);
    values.pair("folder", read_link("/proc/self/cwd", buffer));
    values.pair("command", read_file("/proc/self/cmdline", buffer));
    if (!launcher_rank().empty()) values.pair("rank", leading_number(launcher_rank()));
    if (traced_parent != 0) values.pair("forked_from", traced_parent);
  });
}

void record_environment() {
  listed_vendors.clear();
  python::forget_packages();
  called_libraries = 0;
  cuda_has_started = opencl_has_started = false;
  record_system();
  record_device_nodes("/dev", format::kDeviceNodePrefixes);
  record_device_nodes("/dev/dri", "renderD");
  record_opencl_vendors();
  record_variables(true);
}

void record_changed_environment(const FunctionInfo& function) {
  python::record_packages();
  // Asking for a version starts nothing.
  if (symbol_of(function).ends_with("Version")) return;
  const bool starts_cuda = symbol_of(function) == "cuInit" && !cuda_has_started;
  const uint32_t library = 1U << function.library;
  if ((called_libraries.fetch_or(library) & library) != 0 && !starts_cuda) return;
  record_variables(false);
  if (starts_cuda) cuda_has_started = true;
  if (library_of(function) != "opencl") return;
  opencl_has_started = true;
  record_opencl_vendors();
}

}  // namespace gputrace::preload
