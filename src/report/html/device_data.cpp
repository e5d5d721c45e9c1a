#include "report/html/device_data.h"

#include <algorithm>
#include <deque>
#include <optional>

#include "model/memory.h"
#include "report/gpu_lanes.h"
#include "report/terminal.h"

namespace gputrace::report::html {
namespace {

using model::Activity;

constexpr size_t kLongestName = 160;
constexpr size_t kMostOfOnePairedCall = 100;  // A graph may hold any amount.

// Each stretch of time keeps its highest, lowest and last level.
std::vector<model::MemoryLevel> thinned(const std::vector<model::MemoryLevel>& levels,
                                        uint64_t stretch_ns) {
  std::vector<model::MemoryLevel> kept;
  for (auto first = levels.begin(); first != levels.end();) {
    const auto end = std::find_if(first, levels.end(), [&](const model::MemoryLevel& level) {
      return level.time_ns / stretch_ns != first->time_ns / stretch_ns;
    });
    const auto [lowest, highest] =
        std::ranges::minmax_element(first, end, {}, &model::MemoryLevel::size_bytes);
    for (; first != end; ++first) {
      if (first == lowest || first == highest || first + 1 == end) kept.push_back(*first);
    }
  }
  return kept;
}

// That of the call which started it, or else of the call around that one.
std::optional<size_t> row_of(const read::Process& process, const Activity& activity,
                             const RowsByCall& rows) {
  const auto thread = rows.find({&process, activity.thread});
  if (thread == rows.end()) return {};
  for (const uint64_t number : {activity.call_number, activity.outermost_call}) {
    if (const auto row = thread->second.find(number); row != thread->second.end())
      return row->second;
  }
  return {};
}

Json pack_lane(const read::Process& process, const GpuLane& lane, const RowsByCall& rows,
               const Clock& clock, const std::function<size_t(const Activity&)>& name_of) {
  std::vector<uint64_t> starts;
  std::vector<uint64_t> durations;
  std::vector<size_t> names;
  std::vector<int64_t> row_steps;
  uint64_t last_start = 0;
  int64_t last_row = 0;
  for (const Activity& activity : lane.work) {
    const uint64_t start = clock.ticks(activity.start_ns);
    const std::optional<size_t> found = row_of(process, activity, rows);
    const int64_t row = found ? static_cast<int64_t>(*found) : -1;
    starts.push_back(start - std::exchange(last_start, start));
    durations.push_back(std::max(clock.ticks(activity.end_ns), start) - start);
    names.push_back(name_of(activity));
    row_steps.push_back(row - std::exchange(last_row, row));
  }
  return {{"name", lane.name},
          {"start", starts},
          {"duration", durations},
          {"what", names},
          {"row", row_steps}};
}

}  // namespace

Json pack_memory(const read::Process& process, const Clock& clock, size_t most_levels) {
  std::vector<model::MemoryLevel> levels;
  uint64_t stretch_ns = 0;
  const model::MemoryHistory history(process, [&](const model::MemoryLevel& level) {
    levels.push_back(level);
    while (levels.size() > most_levels) {
      stretch_ns = std::max(2 * stretch_ns, Clock::kTickNs);
      levels = thinned(levels, stretch_ns);
      if (levels.size() > most_levels * 3 / 4) levels = thinned(levels, stretch_ns *= 2);
    }
  });
  Json times = Json::array();
  Json sizes = Json::array();
  uint64_t last = 0;
  for (const model::MemoryLevel& level : levels) {
    times.push_back(clock.ticks(level.time_ns) - last);
    last = clock.ticks(level.time_ns);
    sizes.push_back(level.size_bytes);
  }
  return {{"time", std::move(times)}, {"bytes", std::move(sizes)}};
}

PackedWork pack_gpu_work(const read::Run& run, const RowsByCall& rows,
                         const std::map<CallId, size_t>& paired, Names& names, size_t most) {
  PackedWork packed;
  Table<std::pair<Activity::Kind, std::string_view>> works;
  const auto name_of = [&](const Activity& activity) {
    return works.position({activity.kind, activity.name}, [&] {
      return Json::array({activity.kind == Activity::Kind::kKernel ? "launch" : "copy",
                          printable(names.work(activity).substr(0, kLongestName))});
    });
  };
  const Clock clock{run.started_ns()};
  for (size_t index = 0; index < run.processes.size(); ++index) {
    const read::Process& process = *run.processes[index];
    std::deque<Activity> kept;
    std::vector<Activity> of_pairs;
    std::map<uint64_t, size_t> counts;  // By row.
    model::for_each_activity(process, [&](const Activity& activity) {
      ++packed.left_out;
      auto pair = paired.find({&process, activity.thread, activity.call_number});
      if (pair == paired.end())
        pair = paired.find({&process, activity.thread, activity.outermost_call});
      if (pair != paired.end() && ++counts[pair->second] <= kMostOfOnePairedCall)
        return of_pairs.push_back(activity);
      if (activity.call_number == 0 || row_of(process, activity, rows)) kept.push_back(activity);
      if (kept.size() > most / run.processes.size()) kept.pop_front();
    });
    kept.insert(kept.begin(), of_pairs.begin(), of_pairs.end());
    packed.left_out -= kept.size();
    for (const GpuLane& lane : gpu_lanes({kept.begin(), kept.end()}))
      packed.lanes.emplace_back(pack_lane(process, lane, rows, clock, name_of))["process"] = index;
  }
  packed.names = std::move(works.items);
  return packed;
}

}  // namespace gputrace::report::html
