#include "preload/run_identity.h"

#include <fcntl.h>
#include <linux/memfd.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "format/layout.h"
#include "format/process_stat.h"
#include "preload/detour.h"
#include "preload/settings.h"
#include "record/process/folder_listing.h"

namespace gputrace::preload {
namespace {

using namespace record;

// A process that changes folder first leaves the old one in the name of a mapping, where its
// descendants can read it.
constexpr std::string_view kStartMark = "gputrace-start:";
constexpr int kLongestWait = 20'000;

using Buffer = std::array<char, size_t{4} << 20U>;

struct Ancestor {
  uint64_t pid = 0;
  uint64_t start_time = 0;
  uint64_t worker = 0;  // If it is torchrun's agent, and not itself traced: its child.
};

enum class Progress { kUnknown, kFinding, kKnown };

constinit Run run;
constinit std::atomic<Progress> progress{Progress::kUnknown};
constinit Path own_start_folder;

FixedText<48> proc_path(uint64_t pid, std::string_view file) {
  FixedText<48> path;
  return path << "/proc/" << pid << "/" << file;
}

format::ProcessStat stat_of(uint64_t pid, std::span<char> buffer) {
  return format::ProcessStat::parse(read_file(proc_path(pid, "stat").c_str(), buffer));
}

// Only a preload with the same output makes an ancestor part of this run.
bool started_like_us(uint64_t pid, Buffer& buffer) {
  bool preloaded = false;
  std::string_view output;
  for (std::string_view rest = read_file(proc_path(pid, "environ").c_str(), buffer);
       !rest.empty();) {
    std::string_view value = take_until(rest, '\0');
    const std::string_view name = take_until(value, '=');
    if (name == "LD_PRELOAD") preloaded = value.find("libgputrace") != std::string_view::npos;
    if (name == "GPUTRACE_OUTPUT") output = value;
  }
  if (preloaded) return output == output_setting();
  // A program that sets its own title overwrites its environment.
  return read_file(proc_path(pid, "maps").c_str(), buffer).find("/libgputrace.so") !=
         std::string_view::npos;
}

bool started_with(uint64_t pid, std::string_view text, Buffer& buffer) {
  return read_file(proc_path(pid, "environ").c_str(), buffer).find(text) != std::string_view::npos;
}

Ancestor oldest_traced_ancestor(Buffer& buffer) {
  Ancestor oldest;
  oldest.pid = process_id();
  format::ProcessStat child = stat_of(oldest.pid, buffer);
  for (;;) {
    oldest.start_time = child.start_time;
    if (child.parent == 0) return oldest;
    const bool is_traced = started_like_us(child.parent, buffer);
    const format::ProcessStat parent = stat_of(child.parent, buffer);
    // Each command typed at a prompt is a run of its own.
    const bool is_prompt =
        parent.terminal != 0 && parent.group != child.group && parent.name.ends_with("sh");
    if (parent.name.empty() || is_prompt) return oldest;
    if (!is_traced) {
      // torchrun's run id may be "none", or the same for every job: its agent tells jobs apart.
      const bool is_agent = started_with(oldest.pid, "TORCHELASTIC_RUN_ID=", buffer);
      return is_agent ? Ancestor{child.parent, parent.start_time, oldest.pid} : oldest;
    }
    oldest.pid = child.parent;
    child = parent;
  }
}

std::string_view current_folder(std::span<char> buffer) {
  const long size = syscall(SYS_getcwd, buffer.data(), buffer.size());
  return size > 1 ? std::string_view(buffer.data(), static_cast<size_t>(size - 1)) : ".";
}

std::string_view start_folder_of(uint64_t pid, Buffer& buffer) {
  if (pid != process_id()) {
    std::string_view maps = read_file(proc_path(pid, "maps").c_str(), buffer);
    if (const size_t mark = maps.find(kStartMark); mark != std::string_view::npos) {
      maps = after(maps, mark + kStartMark.size());
      return first(maps, maps.find(" (deleted)\n"));
    }
    if (const std::string_view folder = read_link(proc_path(pid, "cwd").c_str(), buffer);
        !folder.empty())
      return folder;
  }
  return own_start_folder.empty() ? current_folder(buffer) : own_start_folder.view();
}

// A traced mpirun has a trace of its own, since it probes for GPUs. Ranks can join that run only
// if all of them are on its host.
bool all_ranks_descend_from_traced_mpirun(Buffer& buffer) {
  const std::string_view size = variable("OMPI_COMM_WORLD_SIZE");
  return !size.empty() && size == variable("OMPI_COMM_WORLD_LOCAL_SIZE") &&
         !started_with(oldest_traced_ancestor(buffer).pid, "OMPI_COMM_WORLD_RANK=", buffer);
}

// The job's name, if a launcher started this process as one of several.
bool name_after_launcher(Buffer& buffer) {
  if (all_ranks_descend_from_traced_mpirun(buffer)) return false;
  if (const std::string_view job = variable("PMIX_NAMESPACE");
      !job.empty() && !variable("OMPI_COMM_WORLD_RANK").empty()) {
    run.name << "mpi-" << job;
  } else if (leading_number(variable("SLURM_STEP_NUM_TASKS")) > 1) {
    run.name << "slurm-" << variable("SLURM_JOB_ID") << "." << variable("SLURM_STEP_ID");
    // A requeued job keeps its id.
    if (const std::string_view restart = variable("SLURM_RESTART_COUNT"); !restart.empty())
      run.name << "." << restart;
  }
  return !run.name.empty();
}

void append_as_file_name(Path& path, std::string_view text) {
  for (const char& c : text) {
    const bool plain = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                       c == '.' || c == '-';
    path << (plain ? std::string_view(&c, 1) : "_");
  }
}

// The run's name is in the first block of each of its files.
bool holds_this_run(const Path& folder, Buffer& buffer) {
  static constinit FolderListing listing;
  static constinit Path path;
  bool is_found = false;
  listing.for_each_file(folder.c_str(), [&](std::string_view name) {
    if (is_found || !name.ends_with(format::kFileExtension)) return;
    path.clear() << folder.view() << "/" << name;
    is_found = read_file(path.c_str(), std::span(buffer).first(format::kBlockBytes))
                   .find(run.name.view()) != std::string_view::npos;
  });
  return is_found;
}

// An exec wipes the mark of where a process began. If the run has a folder already, it is most
// likely where a shell says it has been, or above here.
void choose_run_folder(std::string_view start, std::string_view relative, Buffer& buffer) {
  const auto set_folder_under = [&](std::string_view base) {
    run.folder.clear() << base << "/" << relative;
  };
  const auto found_in = [&](std::string_view base) {
    if (!base.starts_with('/') || base == start) return false;
    set_folder_under(base);
    return holds_this_run(run.folder, buffer);
  };
  if (found_in(variable("OLDPWD")) || found_in(variable("PWD"))) return;
  for (std::string_view above = start; above.starts_with('/');) {
    above = first(above, above.rfind('/'));
    if (found_in(above)) return;
  }
  set_folder_under(start);
}

// A daemon loses its ancestors, and at an exec all that it knew of them. It keeps its session, so
// the process that starts one leaves a note in the trace: its start time, and its run.
const char* session_note(Path& path) {
  utsname system{};
  uname(&system);
  append_as_file_name(path.clear() << run.folder.view() << "/.session-", system.nodename);
  return (path << "-" << static_cast<uint64_t>(syscall(SYS_getsid, 0))).c_str();
}

// An old note may be of another session with the same number.
std::string_view run_of_session(const Ancestor& ancestor, Path& scratch, Buffer& buffer) {
  constexpr uint64_t kMostTicks = 1'000;
  std::string_view note = read_file(session_note(scratch), buffer);
  return ancestor.start_time - leading_number(take_until(note, ' ')) < kMostTicks ? note : "";
}

void find_run(Buffer& buffer) {
  static constinit Path start;
  static constinit Path relative;
  run.name.clear() << run_setting();
  const bool named = !run.name.empty() || name_after_launcher(buffer);
  const std::string_view output = output_setting();
  const Ancestor ancestor =
      named && output.starts_with('/') ? Ancestor() : oldest_traced_ancestor(buffer);
  std::string_view short_name = run.name.view();
  if (!named) {
    utsname system{};
    uname(&system);
    const size_t host_size = (run.name << system.nodename << "-").view().size();
    run.name << ancestor.pid << "-" << ancestor.start_time;
    if (ancestor.worker != 0) run.name << "-" << variable("TORCHELASTIC_RUN_ID");
    short_name = after(run.name.view(), host_size);
  }
  if (output.starts_with('/')) {
    run.folder.clear() << output;
  } else {
    relative.clear() << output;
    if (output.empty()) append_as_file_name(relative << "gputrace-", short_name);
    start.clear() << start_folder_of(ancestor.worker != 0 ? ancestor.worker : ancestor.pid, buffer);
    choose_run_folder(start.view(), relative.view(), buffer);
  }
  const std::string_view inherited = named ? "" : run_of_session(ancestor, start, buffer);
  if (!inherited.empty()) run.name.clear() << inherited;
}

void mark_start_folder() {
  static constinit std::atomic<bool> marked{false};
  if (output_setting().starts_with('/') || marked.exchange(true)) return;
  const KeepErrno keep_errno;
  static constinit std::array<char, kPathBytes> buffer{};
  own_start_folder << current_folder(buffer);
  FixedText<250> name;
  if ((name << kStartMark << own_start_folder.view()).overflowed()) return;
  const long descriptor = syscall(SYS_memfd_create, name.c_str(), MFD_CLOEXEC);
  if (descriptor < 0) return;
  [[maybe_unused]] const void* mark =
      mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, static_cast<int>(descriptor), 0);
  syscall(SYS_close, descriptor);
}

}  // namespace

const Run& current_run() {
  if (Progress unknown = Progress::kUnknown;
      progress.compare_exchange_strong(unknown, Progress::kFinding)) {
    if (const Mapped<Buffer> buffer; buffer) find_run(*buffer);
    progress = Progress::kKnown;
  }
  for (int wait = 0; progress != Progress::kKnown && wait < kLongestWait; ++wait) sleep_briefly();
  return run;
}

void leave_session_note() {
  FixedText<256> note;
  const std::string_view name = current_run().name.view();
  std::array<char, 1024> line{};
  note << stat_of(process_id(), line).start_time << " " << name;
  Path path;
  // This fails if the run has no folder yet, and there is then nothing to join.
  const long file = syscall(SYS_openat, AT_FDCWD, session_note(path),
                            O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
  if (file < 0) return;
  syscall(SYS_write, file, note.c_str(), note.view().size());
  syscall(SYS_close, file);
}

GPUTRACE_BEFORE(chdir) {
  mark_start_folder();
  return GPUTRACE_CONTINUE(chdir);
}

GPUTRACE_BEFORE(fchdir) {
  mark_start_folder();
  return GPUTRACE_CONTINUE(fchdir);
}

}  // namespace gputrace::preload
