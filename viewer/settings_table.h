#pragma once

#include <array>
#include <string_view>

// The environment variables that gputrace reads. The man page and docs/settings.md come from here.
namespace gputrace::viewer {

struct Setting {
  std::string_view name;
  std::string_view by_default;
  std::string_view meaning;
};

inline constexpr auto kSettings = std::to_array<Setting>({
    {"GPUTRACE_OUTPUT", "a new folder here",
     "The trace's folder, made when it is first needed. The viewer reads it if no trace is named."},
    {"GPUTRACE_MAX_SIZE", "256M",
     "The bound on each process's file, from 1M: 16M, 16MB, 16 MiB or 1.5g. Past it, new calls "
     "replace old ones."},
    {"GPUTRACE_MAX_FOLDER_SIZE", "none",
     "The bound on the whole folder, from 1M. To keep it, the files of finished processes are "
     "deleted, healthy ones first."},
    {"GPUTRACE_SYNC", "off",
     "With 1 or on, wait after each launch, so that a kernel's fault names its own launch."},
    {"GPUTRACE_DEEP", "off",
     "With 1 or on, do as GPUTRACE_SYNC does, and look for writes outside buffers and for the "
     "first NaN, and have CUDA write a core dump."},
    {"GPUTRACE_KEEP_DATA", "off",
     "With 1 or on, also keep what the program uploads, up to 16 MiB of each, for gputrace repro."},
    {"GPUTRACE_CUPTI", "on",
     "With 0 or off, never load CUPTI. With calls, use it only to see a static runtime's calls, "
     "and record nothing on the GPU."},
    {"GPUTRACE_TENSORS", "on", "With 0 or off, do not record PyTorch's tensors."},
    {"GPUTRACE_RUN", "found from the launcher or the ancestors",
     "A name shared by the processes of one run. gputrace run sets it."},
    {"GPUTRACE_VIEWER_MEMORY", "2G", "The most memory that the viewer may use on a trace."},
    {"GPUTRACE_VIEWER", "the wheel's own, or the installed one",
     "The gputrace command that the Python package calls."},
});

}  // namespace gputrace::viewer
