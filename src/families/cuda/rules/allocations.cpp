// Sizes that cannot be meant, and frees that match no allocation.

#include "families/cuda/evidence.h"

namespace gputrace::cuda {
namespace {

using model::Object;
using Effect = model::Effect;

struct Size {
  std::string_view parameter;
  uint64_t value;
};

std::vector<Size> refused_sizes(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  const bool takes_sizes =
      signature.effect == Effect::kCreates || signature.role == model::Role::kCopies;
  if (!takes_sizes || !is_runtime_or_driver(c.call) ||
      !(crashed_inside(c) || c.call.status_has({Word::kBadValue, Word::kNoMemory}) ||
        c.status_is({"cudaErrorInvalidPitchValue"})))
    return {};
  std::vector<Size> sizes;
  for (const api::Parameter& parameter : signature.declaration.parameters) {
    if (parameter.type == "usize" && parameter.direction == api::Direction::kValue &&
        !parameter.is_array)
      sizes.push_back({parameter.name, c[parameter.name].number()});
  }
  return sizes;
}

Verdict negative_size(const Case& c) {
  const bool is_32_bit = c.process().header().pointer_bytes == 4;
  for (const auto& [parameter, value] : refused_sizes(c)) {
    const uint64_t magnitude = is_32_bit ? (uint64_t{1} << 32U) - value : -value;
    // Further from zero, it is more likely garbage; or with 32 bits, a size that was meant.
    if (value == 0 || magnitude > uint64_t{1} << (is_32_bit ? 28U : 40U)) continue;
    return wrong(parameter, "-" + grouped(magnitude),
                 fmt::format("its {} is {}, which is -{} as a signed number: it was negative, or "
                             "it overflowed an int, before it became a size_t",
                             parameter, grouped(value), grouped(magnitude)),
                 "compute the size in size_t from its first factor on, as in (size_t)rows * "
                 "columns * sizeof(float), and check that no factor is negative");
  }
  return std::nullopt;
}

Verdict implausible_size(const Case& c) {
  constexpr uint64_t kBeyondAnyMachine = uint64_t{1} << 46U;
  for (const auto& [parameter, value] : refused_sizes(c)) {
    if (value < kBeyondAnyMachine) continue;
    const uint64_t total = devices_of(c.model).device_of(c.call).memory_bytes;
    return likely(wrong(
        parameter, rounded_bytes(value),
        fmt::format("its {} is {}, far more than any GPU has{}: it overflowed, was never set, or "
                    "is an address ({:#x})",
                    parameter, exact_bytes(value),
                    total == 0 ? "" : " (this one has " + exact_bytes(total) + ")", value),
        "print the factors that this size is computed from, and check the order of the arguments"));
  }
  return std::nullopt;
}

Verdict zero_size(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  if (signature.size_parameter < 0 || !c.call.status_has({Word::kBadValue}) ||
      !c.call.at(signature.size_parameter).is_null())
    return std::nullopt;
  const std::string& parameter =
      signature.declaration.parameters[static_cast<size_t>(signature.size_parameter)].name;
  return wrong(parameter, "must be at least 1",
               fmt::format("its {} is 0, and it must allocate at least 1 byte", parameter),
               "skip the allocation for empty input; if the input is not empty, the size may have "
               "wrapped around at 32 bits");
}

struct Free {
  std::string_view parameter;
  uint64_t address;
  const Object* allocation;
  bool is_for_host;
};

std::optional<Free> refused_free(const Case& c) {
  if (!c.is_any({"cudaFree", "cudaFreeAsync", "cudaFreeHost", "cuMemFree", "cuMemFreeAsync",
                 "cuMemFreeHost"}) ||
      !(crashed_inside(c) || c.call.status_has({Word::kBadValue, Word::kBadPointer})))
    return std::nullopt;
  const uint64_t address = c.call.subject().number();
  return Free{c.call.signature->declaration.parameters.front().name, address,
              c.model.objects().memory_at(address), c.call.has(Word::kHost)};
}

Verdict double_free(const Case& c) {
  const std::optional<Free> free = refused_free(c);
  if (!free || free->allocation == nullptr || !free->allocation->released) return std::nullopt;
  return Reason{.confidence = c.if_nothing_was_missed(),
                .why = fmt::format("this is a second free of {}, which {} had already freed",
                                   describe_allocation(c, *free->allocation),
                                   c.describe(*free->allocation->released)),
                .help =
                    "free it once; if a destructor does it, look for a copy of the object that "
                    "holds the pointer",
                .marked = free->parameter,
                .label = "already freed",
                .is_always_a_fault = true};
}

Verdict interior_free(const Case& c) {
  const std::optional<Free> free = refused_free(c);
  if (!free || free->allocation == nullptr || free->allocation->handle == free->address)
    return std::nullopt;
  return Reason{
      .why = fmt::format("{:#x} is {} into {}, and only the start of an allocation can be freed",
                         free->address, counted(free->address - free->allocation->handle, "byte"),
                         describe_allocation(c, *free->allocation)),
      .help = "keep the pointer that the allocation returned, and advance a copy of it",
      .marked = free->parameter,
      .label = "not the start",
      .is_always_a_fault = true};
}

Verdict mismatched_free(const Case& c) {
  const std::optional<Free> free = refused_free(c);
  if (!free || free->allocation == nullptr ||
      free->allocation->is_host_memory() == free->is_for_host)
    return std::nullopt;
  return Reason{.why = fmt::format("it frees {} memory, and was given {}, which is {} memory",
                                   free->is_for_host ? "pinned host" : "device",
                                   describe_allocation(c, *free->allocation),
                                   free->is_for_host ? "device" : "pinned host"),
                .help = fmt::format("free it with {}{}",
                                    is_driver(*c.call.signature) ? "cuMemFree" : "cudaFree",
                                    free->is_for_host ? "" : "Host"),
                .marked = free->parameter,
                .label = free->is_for_host ? "device memory" : "host memory",
                .is_always_a_fault = true};
}

Verdict foreign_free(const Case& c) {
  const std::optional<Free> free = refused_free(c);
  if (!free || free->allocation != nullptr || free->address == 0 ||
      !c.model.objects().is_complete())
    return std::nullopt;
  const bool is_proved =
      c.model.knows_every_handle() && !c.process().fact("process")["forked_from"];
  return Reason{
      .confidence = confirmed_if(is_proved),
      .why = fmt::format("{:#x} is in no allocation that this process was seen to get from CUDA: "
                         "it is ordinary host memory, or the pointer was never set",
                         free->address),
      .help =
          "release memory from malloc or new with free or delete, and start device pointers at "
          "null",
      .marked = free->parameter,
      .label = "not from CUDA",
      .is_always_a_fault = is_proved};
}

// Before the rules for copies and for running out of memory, which would take the size as meant.
const RuleSet kRules(
    kCuda, Priority::kHandles,
    {
        {.id = "cuda-size-negative",
         .explanation = "A size_t just below its largest value began as a negative number. Usually "
                        "a product of ints passed 2,147,483,647 before it was widened. CUDA "
                        "reports this as out of memory or as an invalid value.",
         .failed = negative_size,
         .never_returned = negative_size},
        {.id = "cuda-size-implausible",
         .explanation = "The size is 64 TiB or more, so it is a mistake and not a shortage: an "
                        "overflow, an uninitialised variable, or a pointer in the wrong place.",
         .failed = implausible_size,
         .never_returned = implausible_size},
        {.id = "cuda-size-zero",
         .explanation = "The driver's allocators and cudaMallocManaged refuse a size of zero, "
                        "although cudaMalloc accepts it.",
         .failed = zero_size},
        {.id = "cuda-double-free",
         .explanation = "The memory had already been freed. Had another allocation taken its "
                        "address meanwhile, that one would have been freed without any error.",
         .failed = double_free,
         .never_returned = double_free},
        {.id = "cuda-free-interior-pointer",
         .explanation = "A free needs the very pointer that the allocation returned. This one had "
                        "been advanced, or is one part of a shared block.",
         .failed = interior_free},
        {.id = "cuda-free-wrong-function",
         .explanation = "Device and managed memory go back through cudaFree or cuMemFree, and "
                        "pinned host memory through cudaFreeHost or cuMemFreeHost.",
         .failed = mismatched_free},
        {.id = "cuda-free-foreign-pointer",
         .explanation = "The pointer did not come from a CUDA allocation of this process. It is "
                        "from malloc or new, or it is uninitialised.",
         .failed = foreign_free,
         .never_returned = foreign_free},
    });

}  // namespace
}  // namespace gputrace::cuda
