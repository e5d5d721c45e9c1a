#include "preload/facts/environment_facts.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <utility>

#include "format/environment_names.h"
#include "format/process_stat.h"
#include "preload/loader/function_lookup.h"
#include "preload/python/packages.h"
#include "record/id_table.h"
#include "record/process/folder_listing.h"
#include "record/store/dictionary.h"

namespace gputrace::preload {
namespace {

using namespace record;

constexpr size_t kLongestValue = 1024;

// Static, as the thread that opens the trace may have a small stack; only one ever does at a time.
constinit std::array<char, size_t{8} * 1024> buffer{};

constinit Path listed_vendors;

struct RecordedVariable {
  FixedText<64> name;
  uint64_t hash = 0;  // Of its value as last recorded; zero if it is unset.
};
constinit std::array<RecordedVariable, 256> recorded_variables{};
constinit size_t variable_count = 0;
constinit std::atomic<bool> is_recording_variables{false};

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
  static constinit FolderListing listing;
  listing.for_each_file(folder, visit);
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
    if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
      values.pair("address_limit_bytes", uint64_t{limit.rlim_cur});
    if (!variable("SLURM_JOB_ID").empty()) values.pair("scheduler", "slurm");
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

// A container sees the host's cards here, even if it may not use them.
void record_cards() {
  for_each_file(format::kPciFolder, [](std::string_view name) {
    FixedText<96> path;
    path << format::kPciFolder << "/" << name << "/uevent";
    const format::PciGpu card = format::PciGpu::parse(read_file(path.c_str(), buffer));
    if (card.id.empty()) return;
    add_fact("card", [&](format::Encoder& values) {
      values.pair("id", card.id);
      optional_pair(values, "kernel_driver", card.kernel_driver);
    });
  });
}

void record_opencl_vendor(std::string_view file, std::string_view library) {
  add_fact("opencl_vendor", [&](format::Encoder& values) {
    values.pair("file", file);
    values.pair("library", library);
  });
}

void record_opencl_vendors() {
  static constinit Path path;
  constexpr std::string_view kUsual = "/etc/OpenCL/vendors";
  std::string_view chosen = variable("OCL_ICD_VENDORS");
  if (chosen.empty()) chosen = variable("OPENCL_VENDOR_PATH");
  if (chosen.empty()) chosen = kUsual;
  if (chosen == listed_vendors.view()) return;
  listed_vendors.clear() << chosen;
  for (std::string_view rest = variable("OCL_ICD_FILENAMES"); !rest.empty();)
    record_opencl_vendor("OCL_ICD_FILENAMES", first(take_until(rest, ':'), kLongestValue));
  // The variable may also name one file, or the driver itself.
  if (chosen.ends_with(".icd")) {
    if (!path_exists((path.clear() << kUsual << "/" << chosen).c_str())) path.clear() << chosen;
    if (path_exists(path.c_str())) record_opencl_vendor(path.view(), first_line_of(path.c_str()));
  } else if (base_name(chosen).find(".so") != std::string_view::npos) {
    record_opencl_vendor("OCL_ICD_VENDORS", first(chosen, kLongestValue));
  }
  for_each_file(listed_vendors.c_str(), [&](std::string_view name) {
    path.clear() << chosen << "/" << name;
    if (name.ends_with(".icd")) record_opencl_vendor(path.view(), first_line_of(path.c_str()));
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

void learn_variable_names() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    std::string_view rest = *entry;
    const std::string_view name = take_until(rest, '=');
    const auto known = std::span(recorded_variables).first(variable_count);
    if (variable_count == recorded_variables.size() || !format::is_recorded_variable(name) ||
        std::ranges::any_of(known, [&](const auto& each) { return each.name.view() == name; }))
      continue;
    RecordedVariable& added = recorded_variables[variable_count];
    added.hash = 0;
    if (!(added.name.clear() << name).overflowed()) ++variable_count;
  }
}

void record_variables(bool is_first_time) {
  if (is_recording_variables.exchange(true) && !is_first_time) return;
  if (is_first_time) variable_count = 0;
  learn_variable_names();
  for (auto& [kept_name, recorded] : std::span(recorded_variables).first(variable_count)) {
    const std::string_view name = kept_name.view();
    if (!is_first_time && was_already_read(name)) continue;
    // Set but empty is worth knowing: CUDA_VISIBLE_DEVICES= hides every GPU.
    const std::string_view value = variable(name);
    const uint64_t hash = value.data() == nullptr ? 0 : hash_text(value) | 1U;
    if (std::exchange(recorded, hash) == hash) continue;
    add_fact("variable", [&](format::Encoder& values) {
      values.pair("name", name);
      values.text("value");
      hash == 0 ? values.marker(format::kNull) : values.text(first(value, kLongestValue));
    });
  }
  is_recording_variables = false;
}

// Each launcher has its own names for a process's rank and for the number of ranks.
void add_rank(format::Encoder& values) {
  const auto is_number = [](std::string_view text) {
    return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
  };
  for (std::string_view rest =
           "RANK WORLD_SIZE OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE PMIX_RANK SLURM_NTASKS "
           "PMI_RANK PMI_SIZE SLURM_PROCID SLURM_STEP_NUM_TASKS";
       !rest.empty();) {
    const std::string_view rank = variable(take_until(rest, ' '));
    const std::string_view size = variable(take_until(rest, ' '));
    if (!is_number(rank)) continue;
    values.pair("rank", leading_number(rank));
    if (is_number(size)) values.pair("world_size", leading_number(size));
    return;
  }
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
    add_rank(values);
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
  record_cards();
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
