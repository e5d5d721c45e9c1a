#pragma once

#include "report/html/packing.h"
#include "report/html/selection.h"
#include "report/steps.h"

// The page's data about devices: the memory that was held, and the work that a GPU finished.
namespace gputrace::report::html {

// Thinned to `most_levels`, in a way that loses no peak.
Json pack_memory(const read::Process& process, const Clock& clock, size_t most_levels);

// Each thread's calls that the page shows, by number, with their rows.
using RowsByCall = std::map<std::pair<const read::Process*, uint32_t>, std::map<uint64_t, size_t>>;

struct PackedWork {
  Json lanes = Json::array();
  Json names = Json::array();
  uint64_t left_out = 0;
};

// The work of the `paired` calls, and the latest `most` of the others that the page shows.
PackedWork pack_gpu_work(const read::Run& run, const RowsByCall& rows,
                         const std::map<CallId, size_t>& paired, Names& names, size_t most);

}  // namespace gputrace::report::html
