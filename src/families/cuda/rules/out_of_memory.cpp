// Running out of memory, under its own name or another, and who has it.

#include "families/cuda/growth.h"

namespace gputrace::cuda {
namespace {

using read::Call;

constexpr uint64_t kFewestLeaked = 8;
constexpr uint64_t kLongLeak = 64;
// cuDNN and cuBLAS load up to this much code and scratch space when they start.
constexpr uint64_t kLibraryNeedsBytes = uint64_t{512} << 20U;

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

constexpr std::string_view kOthersHelp =
    "look at other processes: nvidia-smi lists what each holds. Stop one, or choose a free GPU "
    "with CUDA_VISIBLE_DEVICES";

constexpr std::string_view kHostHelp =
    "see what holds the host's memory with free -h. Drop the page cache (as root: sync; echo 3 > "
    "/proc/sys/vm/drop_caches), close other programs, and free the host's copies of data once they "
    "are uploaded";

bool is_plain_shortage(const Case& c) { return shortage_in(c) == &c.call && !is_for_host(c.call); }

Verdict pinned_memory(const Case& c) {
  if (shortage_in(c) != &c.call || !is_for_host(c.call)) return std::nullopt;
  const read::Value host_bytes = c.process().fact("system")["memory_bytes"];
  return Reason{
      .why = fmt::format(
          "it asked for {} of page-locked host memory, which the system refused{}; {}",
          exact_bytes(bytes_asked_by(c.call)),
          host_bytes ? " (the host has " + exact_bytes(host_bytes.number()) + " in all)" : "",
          Ledger(c).is_integrated
              ? "this GPU is integrated, so its own allocations take from the same memory"
              : "the GPU's own memory is not involved"),
      .help = "pin smaller staging buffers and reuse them, or use ordinary host memory"};
}

Verdict exceeds_device(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  if (ledger.total_bytes == 0 || ledger.asked_bytes <= ledger.total_bytes) return std::nullopt;
  return Reason{.why = ledger.account(c) + ". The request is larger than the whole device",
                .help =
                    "freeing memory cannot help: shrink the batch or the input, work in pieces, or "
                    "check how the size is computed"};
}

Verdict leak(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  const std::string growth = describe_growth(c, ledger);
  if (growth.empty()) return std::nullopt;
  return Reason{
      .confidence = Confidence::kLikely,
      .why = fmt::format("{}. That looks like a leak: {}", ledger.account(c), growth),
      .help = ledger.pool_is_most()
                  ? "find what keeps those tensors after their step, such as a list or a running "
                    "total: keep "
                    "x.item() or x.detach().cpu() instead, and evaluate under torch.no_grad(). If "
                    "they are "
                    "all needed at once, the work is too big for this GPU"
                  : "free that memory in each round, or allocate it once outside the loop; if it "
                    "is all needed at once, the work is too big for this GPU"};
}

// The pool refused without asking CUDA, which had room.
Verdict own_limit(const Case& c) {
  if (!c.call.has(Word::kInPool) || !c.inner_failures.empty()) return std::nullopt;
  const Ledger ledger(c);
  if (ledger.free && ledger.free->free_bytes < ledger.asked_bytes) return std::nullopt;
  return Reason{
      .confidence = confirmed_if(ledger.free && ledger.free->was_measured_at_call),
      .why = ledger.account(c) +
             ". PyTorch refused without asking CUDA, so the program has set itself a limit, "
             "and this tensor would pass it",
      .help =
          "raise or remove the limit, which comes from torch.cuda.set_per_process_memory_fraction "
          "or from "
          "per_process_memory_fraction in PYTORCH_ALLOC_CONF; or shrink the batch to fit it"};
}

Verdict fragmented(const Case& c) {
  if (!c.call.has(Word::kInPool)) return std::nullopt;
  const Ledger ledger(c);
  const uint64_t cached_bytes = ledger.pool->cached_bytes();
  // Every pool wastes a little, and to win that back would only put the failure off.
  if (cached_bytes + (ledger.free ? ledger.free->free_bytes : 0) < ledger.asked_bytes ||
      cached_bytes < ledger.pool->reserved_bytes / 8 || cached_bytes < ledger.total_bytes / 32)
    return std::nullopt;
  const bool is_expandable =
      c.inner_failures.size() == 1 && c.inner_failures.front().is_any({"cuMemCreate"});
  return Reason{
      .why = ledger.account(c) +
             ". The memory is fragmented: the cached and the free together would be enough, "
             "but the cached lies in pieces between live tensors, and cannot be given back",
      .help = is_expandable ? "expandable segments are already on, so look for memory that a CUDA "
                              "graph or another stream keeps to itself"
                            : "set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True before the "
                              "program starts, which lets "
                              "PyTorch give back the pieces"};
}

Verdict shared_with_host(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  if (!ledger.is_integrated || !ledger.is_mostly_elsewhere()) return std::nullopt;
  return Reason{.confidence = Confidence::kLikely,
                .why = ledger.account(c) +
                       ". This GPU is integrated, so its memory is the host's: the rest was in "
                       "use by this program's own heap, by the page cache, or by other programs",
                .help = std::string(kHostHelp)};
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
          fmt::format("{}. {} outside those allocations, {}by other processes", ledger.account(c),
                      is_known ? "Another " + exact_bytes(ledger.unseen_bytes()) + " were held"
                               : "The rest must have been held",
                      holds_arrays ? "in its CUDA arrays or " : "most likely "),
      .help = std::string(kOthersHelp)};
}

Verdict out_of_memory(const Case& c) {
  if (!is_plain_shortage(c)) return std::nullopt;
  const Ledger ledger(c);
  Reason reason{.why = ledger.account(c),
                .help =
                    "shrink the batch or the input, or free what is no longer needed, starting "
                    "with the call site that holds most"};
  if (ledger.held.count == 0 && ledger.is_complete && !ledger.is_integrated)
    reason.help = "ask for less, and look at other processes: nvidia-smi lists what each holds";
  if (ledger.pool_is_most())
    reason.help =
        "the work is too big for this GPU: shrink the batch, the input or the model, use half "
        "precision, "
        "or run under torch.no_grad() where no gradients are needed";
  if (ledger.is_complete &&
      ledger.unseen_bytes() > std::max(ledger.total_bytes / 8, ledger.asked_bytes)) {
    reason.why += fmt::format(". Another {} were held {}", exact_bytes(ledger.unseen_bytes()),
                              ledger.is_integrated
                                  ? "by the host, whose memory this GPU shares"
                                  : "outside its allocations, most likely by other processes");
  }
  // A pool asks CUDA for a whole block, which is more than the tensor.
  if (!c.call.has(Word::kInPool) && ledger.asked_bytes != 0 && ledger.free &&
      ledger.free->was_measured_at_call && ledger.free->free_bytes >= ledger.asked_bytes) {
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
                .why = "the GPU is out of memory: " + ledger.account(c),
                .help =
                    "make this call before the large allocations, or leave it room by capping the "
                    "memory pool (in TensorFlow, TF_FORCE_GPU_ALLOW_GROWTH=true)"};
  if (ledger.is_mostly_elsewhere() || (ledger.held.count == 0 && ledger.is_complete)) {
    reason.why += ledger.is_integrated
                      ? ". This GPU shares the host's memory, and the host holds the rest"
                      : ". Other processes most likely hold the rest";
    reason.help = ledger.is_integrated ? kHostHelp : kOthersHelp;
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
                                     ledger.account(c), grouped(objects.size()), type->name,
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
         .explanation = "The device ran out of memory, and much of what the process has was left "
                        "behind by one step after another. "
                        "A step is a round of a loop in which the host waits for results or frees "
                        "memory; in PyTorch, a round of a loop outside the model. "
                        "A trace cannot tell whether it was all needed, so this is only likely.",
         .failed = leak},
        {.id = "cuda-memory-limit",
         .explanation =
             "PyTorch refused a tensor although the device had room, because the program "
             "or its settings allow it only a fraction of the device.",
         .failed = own_limit},
        {.id = "cuda-memory-fragmented",
         .explanation = "PyTorch keeps freed memory in the blocks that it took from CUDA, and can "
                        "give a block back "
                        "only when no live tensor is in it. An eighth or more of its memory was "
                        "unused, and yet no piece was large enough.",
         .failed = fragmented},
        {.id = "cuda-memory-shared-with-host",
         .explanation =
             "On Jetson, DGX Spark and other integrated GPUs, the host's memory is the device's. "
             "The program's heap and the page cache count as used, and nvidia-smi does not show "
             "them.",
         .failed = shared_with_host},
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
