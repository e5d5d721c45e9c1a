// Running out of memory, under its own name or another, and who has it.

#include "families/cuda/evidence.h"

namespace gputrace::cuda {
namespace {

using read::Call;

constexpr size_t kSitesNamed = 3;
constexpr uint64_t kFewestLeaked = 8;
constexpr uint64_t kLongLeak = 64;
// cuDNN and cuBLAS load up to this much code and scratch space when they start.
constexpr uint64_t kLibraryNeedsBytes = uint64_t{512} << 20U;

const Call* shortage_in(const Case& c) {
  return c.call.has(Word::kLastError) ? nullptr : c.failure_with({"cudaErrorMemoryAllocation"});
}

// Zero if the call does not say.
uint64_t bytes_asked_by(const Call& call) {
  const api::Clause& creates = call.clause(Word::kCreates);
  return std::max({call.number_of(creates[Word::kBytes]), call.number_of(creates[Word::kLeast]),
                   call.has(Word::kHost) ? call.at(1).number() : 0});
}

bool is_for_host(const Call& call) { return call.has(Word::kHost); }

// By type, the live objects that take device memory of a size that no call gives.
std::map<const api::Type*, std::vector<const model::Object*>> unsized_objects(const Case& c) {
  std::map<const api::Type*, std::vector<const model::Object*>> by_type;
  for (const model::Object* object : c.model.objects().live([](const model::Object& each) {
         return api::is(each.type, Word::kTakesMemory) && each.created.depth == 0 &&
                !each.created.has(Word::kPrimary);
       }))
    by_type[object->type].push_back(object);
  return by_type;
}

// The device's memory as it stood when a call could not get some.
struct Ledger {
  explicit Ledger(const Case& c)
      : device(devices_of(c.model).device_of(c.call)),
        held(c.memory_held([&](const model::Object& each) {
          return std::max(each.owner.device, 0) == device.ordinal;
        })),
        free(devices_of(c.model).free_memory(c.call, c.model.objects())),
        total_bytes(free && free->total_bytes != 0 ? free->total_bytes : device.memory_bytes),
        is_complete(c.model.objects().is_complete()) {
    if (const Call* shortage = shortage_in(c)) asked_bytes = bytes_asked_by(*shortage);
  }

  // What is in use, yet in no allocation that was recorded.
  [[nodiscard]] uint64_t unseen_bytes() const {
    const uint64_t used = free ? total_bytes - std::min(total_bytes, free->free_bytes) : 0;
    return used - std::min(used, held.size_bytes);
  }

  [[nodiscard]] bool is_mostly_elsewhere() const {
    if (!is_complete) return false;
    if (free && (free->was_measured_at_call || free->free_bytes < asked_bytes))
      return unseen_bytes() > held.size_bytes && unseen_bytes() > total_bytes / 4;
    return held.size_bytes < total_bytes / 4 && asked_bytes < total_bytes / 4;
  }

  Device device;
  model::DeviceMemory held;
  std::optional<FreeMemory> free;
  uint64_t total_bytes;
  bool is_complete;  // If not, the process may hold any amount more.
  uint64_t asked_bytes = 0;
};

std::string describe_room(const Ledger& ledger) {
  const std::string device = ledger.device.describe();
  if (!ledger.free) {
    return ledger.total_bytes == 0
               ? "the device's free memory was not recorded"
               : fmt::format("{} has {} in all", device, exact_bytes(ledger.total_bytes));
  }
  return fmt::format("{} had {} free of {}{}", device, exact_bytes(ledger.free->free_bytes),
                     exact_bytes(ledger.total_bytes),
                     ledger.free->was_measured_at_call
                         ? ""
                         : ", going by the program's last query and its allocations since");
}

std::string describe_holdings(const Case& c, const Ledger& ledger) {
  const model::DeviceMemory& held = ledger.held;
  if (held.count == 0 && !ledger.is_complete) return "What this process held is not known";
  if (held.count == 0) return "This process held no allocations there";
  const std::string text =
      fmt::format("This process held {}{} in {}", ledger.is_complete ? "" : "at least ",
                  exact_bytes(held.size_bytes), counted(held.count, "allocation"));
  if (held.sites.size() == 1) return text + ", from " + c.describe(held.sites.front().first);
  std::vector<std::string> sites;
  for (const model::MemorySite& site :
       std::span(held.sites).first(std::min(held.sites.size(), kSitesNamed))) {
    sites.push_back(fmt::format("{} in {} from {}", exact_bytes(site.size_bytes),
                                grouped(site.count), c.describe(site.first)));
  }
  return fmt::format("{}{}: {}", text, held.sites.size() > kSitesNamed ? ", chiefly" : "",
                     fmt::join(sites, "; "));
}

std::string account(const Case& c, const Ledger& ledger) {
  const Call* shortage = shortage_in(c);
  const std::string who =
      shortage == nullptr || shortage == &c.call ? "it" : "inside it, " + shortage->name();
  return fmt::format("{} {}, and {}. {}", who,
                     ledger.asked_bytes == 0 ? "needs device memory of its own"
                                             : "asked for " + exact_bytes(ledger.asked_bytes),
                     describe_room(ledger), describe_holdings(c, ledger));
}

bool grew_until_the_end(const Case& c, const model::MemorySite& site) {
  if (site.count < kFewestLeaked || site.largest_bytes > site.size_bytes / 4) return false;
  const bool is_one_thread =
      site.first.thread == c.call.thread && site.latest.thread == c.call.thread;
  const auto clock = [&](const Call& call) { return is_one_thread ? call.number : call.start_ns; };
  return clock(c.call) - std::min(clock(c.call), clock(site.latest)) <=
         (clock(site.latest) - clock(site.first)) / 2;
}

// "the memory from ... grew steadily", if such call sites hold enough to matter. Otherwise empty.
std::string describe_growth(const Case& c, const Ledger& ledger) {
  std::vector<std::string> call_sites;
  uint64_t count = 0;
  uint64_t size_bytes = 0;
  for (const model::MemorySite& site : ledger.held.sites) {
    if (!grew_until_the_end(c, site)) continue;
    if (call_sites.size() < kSitesNamed) call_sites.push_back(c.describe(site.first));
    count += site.count;
    size_bytes += site.size_bytes;
  }
  // Beside a large model, a long leak need not be the greater part.
  const uint64_t enough_bytes = ledger.held.size_bytes / (count >= kLongLeak ? 8 : 2);
  if (count == 0 || ledger.is_mostly_elsewhere() ||
      size_bytes < std::max(enough_bytes, ledger.asked_bytes))
    return {};
  return fmt::format("the memory from {} grew steadily, to {} that were never freed",
                     listed(call_sites), counted(count, "allocation"));
}

constexpr std::string_view kOthersHelp =
    "look at other processes: nvidia-smi lists what each holds. Stop one, or choose a free GPU "
    "with CUDA_VISIBLE_DEVICES";

bool is_plain_shortage(const Case& c) { return shortage_in(c) == &c.call && !is_for_host(c.call); }

Verdict pinned_memory(const Case& c) {
  if (shortage_in(c) != &c.call || !is_for_host(c.call)) return std::nullopt;
  const read::Value host_bytes = c.process().fact("system")["memory_bytes"];
  return Reason{
      .why = fmt::format(
          "it asked for {} of page-locked host memory, which the system refused{}; the GPU's own "
          "memory is not involved",
          exact_bytes(bytes_asked_by(c.call)),
          host_bytes ? " (the host has " + exact_bytes(host_bytes.number()) + " in all)" : ""),
      .help = "pin smaller staging buffers and reuse them, or use ordinary host memory"};
}

Verdict exceeds_device(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  if (ledger.total_bytes == 0 || ledger.asked_bytes <= ledger.total_bytes) return std::nullopt;
  return Reason{.why = account(c, ledger) + ". The request is larger than the whole device",
                .help =
                    "freeing memory cannot help: shrink the batch or the input, work in pieces, or "
                    "check how the size is computed"};
}

Verdict leak(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  const std::string growth = describe_growth(c, ledger);
  if (growth.empty()) return std::nullopt;
  return Reason{.confidence = Confidence::kLikely,
                .why = fmt::format("{}. That looks like a leak: {}", account(c, ledger), growth),
                .help =
                    "free that memory in each round, or allocate it once outside the loop; if it "
                    "is all needed at once, the work is too big for this GPU"};
}

Verdict held_elsewhere(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  if (!ledger.is_mostly_elsewhere()) return std::nullopt;
  const bool holds_arrays = std::ranges::any_of(
      unsized_objects(c), [](const auto& entry) { return api::is(entry.first, Word::kMemory); });
  const bool is_known = ledger.unseen_bytes() > ledger.held.size_bytes;
  return Reason{
      .confidence = confirmed_if(is_known && ledger.free && ledger.free->was_measured_at_call &&
                                 c.model.saw_everything() && !holds_arrays),
      .why =
          fmt::format("{}. {} outside those allocations, {}by other processes", account(c, ledger),
                      is_known ? "Another " + exact_bytes(ledger.unseen_bytes()) + " were held"
                               : "The rest must have been held",
                      holds_arrays ? "in its CUDA arrays or " : "most likely "),
      .help = std::string(kOthersHelp)};
}

Verdict out_of_memory(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  Reason reason{
      .why = account(c, ledger),
      .help = ledger.held.count == 0 && ledger.is_complete
                  ? "ask for less, and look at other processes: nvidia-smi lists what each holds"
                  : "shrink the batch or the input, or free what is no longer needed, starting "
                    "with the call site that holds most"};
  if (ledger.asked_bytes != 0 && ledger.free && ledger.free->was_measured_at_call &&
      ledger.free->free_bytes >= ledger.asked_bytes) {
    reason.confidence = Confidence::kLikely;
    reason.why +=
        ". Enough was free in total, so it is fragmented, or a limit on this process applies";
  }
  return reason;
}

Verdict disguised(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  const Call* shortage = shortage_in(c);
  const bool is_load = signature.role == model::Role::kBuilds && shortage != nullptr;
  if ((!is_layered(c.call) && !is_load) || (shortage != nullptr && is_for_host(*shortage)) ||
      std::ranges::any_of(c.inner_failures,
                          [](const Call& inner) { return inner.status_has({Word::kSticky}); }))
    return std::nullopt;
  const bool says_so = c.call.status_has({Word::kNoMemory}) && is_layered(c.call);
  const bool may_be =
      c.call.has(Word::kStarts) && c.call.status_has({Word::kInternal, Word::kNotInitialised});
  if (shortage == nullptr && !says_so && !may_be) return std::nullopt;
  const Ledger ledger(c);
  const uint64_t most_free =
      ledger.free ? ledger.free->free_bytes
                  : ledger.total_bytes - std::min(ledger.total_bytes, ledger.held.size_bytes);
  const bool is_low =
      ledger.total_bytes != 0 && most_free < std::min(kLibraryNeedsBytes, ledger.total_bytes / 4);
  if (shortage == nullptr && !is_low && (!says_so || ledger.free)) return std::nullopt;
  Reason reason{.confidence = confirmed_if(shortage != nullptr || (says_so && is_low)),
                .why = "the GPU is out of memory: " + account(c, ledger),
                .help =
                    "make this call before the large allocations, or leave it room by capping the "
                    "memory pool (in TensorFlow, TF_FORCE_GPU_ALLOW_GROWTH=true)"};
  if (ledger.is_mostly_elsewhere() || (ledger.held.count == 0 && ledger.is_complete)) {
    reason.why += ". Other processes most likely hold the rest";
    reason.help = kOthersHelp;
  } else if (const std::string growth = describe_growth(c, ledger); !growth.empty()) {
    reason.why += ". That looks like a leak: " + growth;
  }
  return reason;
}

Verdict handle_leak(const Case& c) {
  for (const auto& [type, objects] : unsized_objects(c)) {
    // A context takes hundreds of megabytes, and a handle a few.
    if (objects.size() < (api::is(type, Word::kContext) ? 2 * kFewestLeaked : kLongLeak)) continue;
    const bool is_one_more =
        c.call.name() == objects.back()->created.name() && is_layered(c.call) &&
        c.call.status_has({Word::kNoMemory, Word::kInternal, Word::kNotInitialised});
    if (!is_plain_shortage(c) && !is_one_more && !disguised(c)) continue;
    const Ledger ledger(c);
    const bool is_explained = ledger.total_bytes != 0 &&
                              ledger.held.size_bytes + ledger.asked_bytes > ledger.total_bytes / 2;
    if (!is_one_more && is_explained) continue;
    return Reason{.confidence = Confidence::kLikely,
                  .why = fmt::format("{}. It had also made {} objects of type {} that it never "
                                     "destroyed, the latest by {}, and each takes device memory",
                                     account(c, ledger), grouped(objects.size()), type->name,
                                     c.describe(objects.back()->created)),
                  .help = "create it once and reuse it, or destroy each one when its work is done"};
  }
  return std::nullopt;
}

const RuleSet kRules(
    kCuda, Priority::kResources,
    {
        {.id = "cuda-handle-leak",
         .explanation =
             "The device ran out of memory while the process kept a great many cuDNN or cuBLAS "
             "handles, contexts or CUDA arrays. Each takes memory that shows in no allocation. The "
             "usual cause is a handle made in every call of a function.",
         .failed = handle_leak},
        {.id = "cuda-out-of-memory-disguised",
         .explanation =
             "cuDNN, cuBLAS and loaded modules need device memory of their own. When a pool has "
             "taken it all, they fail as an internal error, as not initialised or as a failed "
             "load. The finding says what was free and who held the rest.",
         .failed = disguised},
        {.id = "cuda-pinned-memory-exhausted",
         .explanation = "Page-locked memory comes from the host and cannot be swapped out. CUDA "
                        "reports its shortage with the same status as the GPU's.",
         .failed = pinned_memory},
        {.id = "cuda-allocation-exceeds-device",
         .explanation = "One allocation asked for more memory than the device has, so it would "
                        "fail on an idle GPU too.",
         .failed = exceeds_device},
        {.id = "cuda-memory-leak",
         .explanation =
             "The device ran out of memory, and much of what the process has came from call stacks "
             "that had made eight or more allocations each and were still making them. A trace "
             "cannot tell whether they were all needed, so this is only likely.",
         .failed = leak},
        {.id = "cuda-memory-held-elsewhere",
         .explanation = "The device ran out of memory, but this process's allocations are a small "
                        "part of it. The rest belongs to other processes, to the desktop, or to "
                        "memory that the trace cannot size, such as contexts and CUDA arrays.",
         .failed = held_elsewhere},
        {.id = "cuda-out-of-memory",
         .explanation =
             "The device had too little free memory, and the program never got what it asked for. "
             "The finding gives the request, the free memory, and the call sites that hold most. A "
             "failure that was retried with success is not reported.",
         .failed = out_of_memory},
    });

}  // namespace
}  // namespace gputrace::cuda
