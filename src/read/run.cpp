#include "read/run.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "read/ending.h"
#include "read/input_error.h"

namespace gputrace::read {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<std::unique_ptr<Process>>;

struct Span {
  uint64_t begin_ns = UINT64_MAX;
  uint64_t end_ns = 0;
  std::set<std::string_view> names;

  [[nodiscard]] bool has(std::string_view name) const { return names.contains(name); }
};

std::string_view run_name(const Process& process) { return process.fact("process")["run"].text(); }

// Processes that could not learn each other's run, such as ranks on other hosts, overlap in time.
std::vector<Span> merge_overlapping_runs(const Files& files) {
  // The kernel gives a start time in hundredths of a second, rounded down.
  constexpr uint64_t kStartErrorNs = 10'000'000;
  std::map<std::string_view, Span> by_name;
  for (const auto& file : files) {
    Span& span = by_name[run_name(*file)];
    span.names = {run_name(*file)};
    span.begin_ns =
        std::min({span.begin_ns, file->started_ns() + kStartErrorNs, file->header().start_unix_ns});
    span.end_ns = std::max(span.end_ns, is_running(*file) ? UINT64_MAX : file->last_record_ns());
  }
  std::vector<Span> spans;
  spans.reserve(by_name.size());
  for (const auto& [name, span] : by_name) spans.push_back(span);
  std::ranges::sort(spans, {}, &Span::begin_ns);

  std::vector<Span> merged;
  for (const Span& span : spans) {
    if (merged.empty() || span.begin_ns >= merged.back().end_ns) {
      merged.push_back(span);
    } else {
      merged.back().end_ns = std::max(merged.back().end_ns, span.end_ns);
      merged.back().names.insert(*span.names.begin());
    }
  }
  return merged;
}

// The clocks of two hosts may be far apart, but their ranks made the same communicator. A fixed id
// comes back in every run, and so does each of its ranks.
void merge_runs_of_one_job(const Files& files, std::vector<Span>& spans) {
  using Ranks = std::map<std::string_view, std::set<uint64_t>>;  // By the id's digest.
  std::map<std::string_view, size_t> span_by_name;
  for (size_t index = 0; index < spans.size(); ++index) {
    for (const std::string_view name : spans[index].names) span_by_name[name] = index;
  }
  std::vector<Ranks> ranks(spans.size());
  for (const auto& file : files) {
    for (const Value& fact : file->facts("communicator")) {
      if (fact["digest"])
        ranks[span_by_name.at(run_name(*file))][fact["digest"].text()].insert(
            fact["rank"].number());
    }
  }
  std::map<std::string_view, size_t> holders;  // The latest span to have each id.
  for (size_t index = 0; index < spans.size(); ++index) {
    const auto shared = std::ranges::find_if(ranks[index], [&](const auto& entry) {
      const auto holder = holders.find(entry.first);
      return holder != holders.end() && std::ranges::none_of(entry.second, [&](uint64_t rank) {
               return ranks[holder->second][entry.first].contains(rank);
             });
    });
    const size_t into = shared == ranks[index].end() ? index : holders.at(shared->first);
    for (auto& [digest, its_ranks] : ranks[index]) {
      holders[digest] = into;
      if (into != index) ranks[into][digest].merge(its_ranks);
    }
    if (into != index) spans[into].names.merge(spans[index].names);
  }
  std::erase_if(spans, [](const Span& span) { return span.names.empty(); });
}

// The first file with calls, which says more than the launcher's; or else the first.
std::map<const Span*, const Process*> sample_of_each(const std::vector<Span>& spans,
                                                     const Files& files) {
  std::map<std::string_view, const Span*> by_name;
  for (const Span& span : spans) {
    for (const std::string_view name : span.names) by_name[name] = &span;
  }
  std::map<const Span*, const Process*> samples;
  for (const auto& file : files) {
    const Process*& sample = samples[by_name.at(run_name(*file))];
    if (sample == nullptr || (sample->call_count() == 0 && file->call_count() > 0))
      sample = file.get();
  }
  return samples;
}

std::vector<fs::path> trace_files_in(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    if (entry.path().extension() == format::kFileExtension) paths.push_back(entry.path());
  }
  if (error) throw InputError(fmt::format("cannot read {}: {}.", folder.string(), error.message()));
  std::ranges::sort(paths);
  return paths;
}

}  // namespace

uint64_t Run::started_ns() const {
  uint64_t earliest = UINT64_MAX;
  for (const auto& file : files) earliest = std::min(earliest, file->header().start_unix_ns);
  return earliest;
}

uint64_t Run::call_count() const {
  uint64_t count = 0;
  for (const Process* process : processes) count += process->call_count();
  return count;
}

uint64_t Run::lost_calls() const {
  uint64_t count = trimmed_calls();
  for (const Process* process : processes) count += process->lost_calls();
  return count;
}

uint64_t Run::trimmed_calls() const {
  uint64_t count = 0;
  for (const Process* process : processes) count += process->trimmed_calls();
  return count;
}

Run assemble_run(std::string name, Files files, std::string_view wanted) {
  std::ranges::stable_sort(files, {},
                           [](const auto& file) { return file->header().start_unix_ns; });
  std::vector<Span> spans = merge_overlapping_runs(files);
  merge_runs_of_one_job(files, spans);
  Run run;
  run.name = std::move(name);
  auto chosen = std::ranges::find_if(
      spans, [&](const Span& span) { return !wanted.empty() && span.has(wanted); });
  if (chosen == spans.end() && !spans.empty()) --chosen;
  const std::map<const Span*, const Process*> samples = sample_of_each(spans, files);
  for (auto span = spans.begin(); span != spans.end(); ++span) {
    if (span == chosen) continue;
    const Process& sample = *samples.at(&*span);
    run.others.push_back(
        {sample.file().name(), fmt::to_string(fmt::join(sample.command(), " ")), span->begin_ns});
  }
  for (auto& file : files) {
    if (!chosen->has(run_name(*file))) continue;
    (file->fact("launch") ? run.launchers : run.processes).push_back(file.get());
    run.by_identity[file->identity()].push_back(file.get());
    run.warnings.insert(run.warnings.end(), file->warnings().begin(), file->warnings().end());
    for (const Value& warning : file->fact("shared").all("run_warning"))
      run.warnings.emplace_back(warning.text());
    run.files.push_back(std::move(file));
  }
  return run;
}

Run open_run(const fs::path& path, std::string_view wanted) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (status.type() == fs::file_type::not_found) {
    throw InputError(
        fmt::format("cannot read {}: it does not exist. A trace is only made at a program's first "
                    "GPU call, so if that is where it should be, nothing was recorded. {}",
                    path.string(), kWhyNothingIsRecorded));
  }
  const std::vector<fs::path> paths =
      fs::is_directory(status) ? trace_files_in(path) : std::vector{path};
  if (paths.empty()) {
    throw InputError(fmt::format(
        "cannot read {}: it holds no {} file, so it is not a trace, or nothing was recorded. {}",
        path.string(), format::kFileExtension, kWhyNothingIsRecorded));
  }
  Files files;
  std::vector<std::string> refusals;
  for (const fs::path& file : paths) {
    try {
      files.push_back(std::make_unique<Process>(std::make_unique<FileBytes>(file)));
    } catch (const InputError& refusal) {
      refusals.emplace_back(refusal.what());
    }
  }
  // The launcher's file alone would pass for a run that recorded nothing.
  const bool has_process =
      std::ranges::any_of(files, [](const auto& file) { return !file->fact("launch"); });
  if (!refusals.empty() && !has_process) throw InputError(refusals.front());
  Run run = assemble_run(path, std::move(files), wanted);
  run.warnings.insert(run.warnings.end(), refusals.begin(), refusals.end());
  return run;
}

fs::path default_trace() {
  if (const char* output = std::getenv("GPUTRACE_OUTPUT"); output != nullptr && *output != '\0')
    return output;
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(".", error)) {
    if (entry.path().filename().string().starts_with("gputrace-") && entry.is_directory(error) &&
        !trace_files_in(entry).empty()) {
      folders.emplace_back(entry.last_write_time(error), entry.path().filename());
    }
  }
  if (folders.empty()) {
    throw InputError(
        fmt::format("there is no gputrace-* folder here. Name the trace; or, if it should be here, "
                    "nothing was recorded. {}",
                    kWhyNothingIsRecorded));
  }
  return std::ranges::max(folders).second;
}

}  // namespace gputrace::read
