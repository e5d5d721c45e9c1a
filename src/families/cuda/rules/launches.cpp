// Launches that ask for more than the device or the kernel allows.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "diagnose/rules/cuda/evidence.h"
#include "model/cuda_state.h"
#include "model/cuda_work.h"
#include "model/launch.h"

namespace gputrace::diagnose::cuda {
namespace {

using model::braced;
using model::CudaDevice;
using model::exact_bytes;
using model::grouped;

constexpr std::string_view kAxes = "xyz";
constexpr uint64_t kWarpThreads = 32;
// The limits of every GPU since compute capability 3.0.
constexpr uint64_t kCommonThreads = 1024;
constexpr std::array<uint64_t, 3> kCommonBlock = {1024, 1024, 64};
constexpr std::array<uint64_t, 3> kCommonGrid = {2'147'483'647, 65'535, 65'535};
constexpr uint64_t kCommonSharedBytes = 49'152;
constexpr uint64_t kCommonRegisters = 65'536;
// The most that any has allowed on request, up to compute capability 12.1.
constexpr uint64_t kLargestOptInBytes = 232'448;

struct Limit {
  uint64_t value;
  std::string holder;  // Who allows it.
};

Limit limit_of(const CudaDevice& device, uint64_t attribute, uint64_t common) {
  const std::optional<uint64_t> own = device.get(attribute);
  return {own.value_or(common), own ? device.describe() : "every CUDA GPU"};
}

struct Refused {
  model::Launch launch;
  CudaDevice device;
  model::CudaKernel kernel;
  uint64_t threads;
};

std::optional<Refused> refused_launch(const Case& c) {
  if (!status_has(c.call,
                  {"invalidconfiguration", "invalidvalue", "outofresources", "launchtoolarge"}))
    return std::nullopt;
  const read::Call* configuration =
      c.is("cudaLaunch") ? c.model.cuda_work().configuration(c.call.thread) : &c.call;
  const model::Launch launch =
      configuration == nullptr ? model::Launch{} : model::Launch::of(*configuration);
  if (launch.grid.size() != 3 || launch.group.size() != 3) return std::nullopt;
  return Refused{launch, c.model.cuda().device_of(c.call), c.model.cuda_work().kernel(c.call),
                 model::product(launch.group)};
}

// The driver takes each axis as an argument of its own.
std::string_view parameter_for(const Case& c, std::string_view first, size_t axis) {
  const int position = c.call.signature->declaration.index_of(first);
  if (position < 0 || !first.ends_with('X')) return first;
  return c.call.signature->declaration.parameters.at(static_cast<size_t>(position) + axis).name;
}

std::string if_negative(uint64_t size) {
  return size <= INT32_MAX || size > UINT32_MAX
             ? ""
             : fmt::format("; as an int, that is {}", static_cast<int32_t>(size));
}

std::string_view shared_parameter(const Case& c) {
  return c["sharedMem"] ? "sharedMem" : c["config"] ? "config" : "sharedMemBytes";
}

Verdict empty_launch(const Case& c) {
  const auto refused = refused_launch(c);
  for (size_t axis = 0; refused && axis < 3; ++axis) {
    const model::Launch& launch = refused->launch;
    const bool is_grid = launch.grid[axis] == 0;
    if (!is_grid && launch.group[axis] != 0) continue;
    return Reason{
        .why = fmt::format(
            "{} has a {} of {}, whose {} is 0, and every dimension must be at least 1", c.kernel(),
            is_grid ? "grid" : "block", braced(is_grid ? launch.grid : launch.group), kAxes[axis]),
        .help = is_grid
                    ? "round the number of blocks up, as (n + block - 1) / block, and skip "
                      "the launch when there is no input"
                    : "set an unused dimension to 1, and skip the launch when there is no input",
        .marked = parameter_for(c, is_grid ? launch.grid_parameter : launch.group_parameter, axis),
        .label = "must be at least 1"};
  }
  return std::nullopt;
}

Verdict block_too_large(const Case& c) {
  const auto refused = refused_launch(c);
  if (!refused) return std::nullopt;
  const Limit limit = limit_of(refused->device, CudaDevice::kMaxThreadsPerBlock, kCommonThreads);
  if (refused->threads <= limit.value) return std::nullopt;
  const uint64_t blocks = model::product(refused->launch.grid);
  const bool looks_swapped = blocks <= limit.value && blocks % kWarpThreads == 0;
  return Reason{
      .why = fmt::format(
          "{} has a block of {}, which is {} threads, and {} allows at most {} in a block{}",
          c.kernel(), braced(refused->launch.group), grouped(refused->threads), limit.holder,
          grouped(limit.value), if_negative(refused->launch.group[0])),
      .help = fmt::format(
          "use at most {} threads in a block, and more blocks{}", grouped(limit.value),
          looks_swapped ? "; the grid and the block may be swapped, as the grid comes first" : ""),
      .marked = refused->launch.group_parameter,
      .label = grouped(refused->threads) + " threads"};
}

Verdict axis_too_long(const Case& c, bool is_grid, std::string_view help) {
  const auto refused = refused_launch(c);
  for (size_t axis = 0; refused && axis < 3; ++axis) {
    const model::Launch& launch = refused->launch;
    const std::vector<uint64_t>& sizes = is_grid ? launch.grid : launch.group;
    const Limit limit =
        limit_of(refused->device, (is_grid ? CudaDevice::kMaxGridX : CudaDevice::kMaxBlockX) + axis,
                 (is_grid ? kCommonGrid : kCommonBlock).at(axis));
    if (sizes[axis] <= limit.value) continue;
    return Reason{
        .why = fmt::format("{} has a {} of {}, and {} allows at most {} in {}, not {}{}",
                           c.kernel(), is_grid ? "grid" : "block", braced(sizes), limit.holder,
                           grouped(limit.value), kAxes[axis], grouped(sizes[axis]),
                           if_negative(sizes[axis])),
        .help =
            std::string(sizes[axis] > INT32_MAX
                            ? "find where this size is computed: it is negative, or it overflowed"
                            : help),
        .marked = parameter_for(c, is_grid ? launch.grid_parameter : launch.group_parameter, axis),
        .label = fmt::format("{} is over {}", kAxes[axis], grouped(limit.value))};
  }
  return std::nullopt;
}

Verdict block_dimension(const Case& c) {
  return axis_too_long(c, false, "put the block's long dimension in x or y");
}

Verdict grid_too_large(const Case& c) {
  return axis_too_long(c, true,
                       "put the longest dimension in x, split the launch, or let each "
                       "block loop over several pieces");
}

std::string describe_shared(const Case& c, uint64_t dynamic_bytes, uint64_t static_bytes) {
  return fmt::format("{} asks for {} of dynamic shared memory{}", c.kernel(),
                     exact_bytes(dynamic_bytes),
                     static_bytes == 0 ? "" : " on top of its static " + exact_bytes(static_bytes));
}

Verdict shared_too_large(const Case& c) {
  constexpr uint64_t kMaxDynamicShared = 8;  // A cudaFuncAttribute.
  const auto refused = refused_launch(c);
  const bool opts_in = (c.is("cudaFuncSetAttribute") || c.is("cuFuncSetAttribute")) &&
                       c.call.at(1).number() == kMaxDynamicShared &&
                       status_has(c.call, {"invalidvalue"});
  if (!refused && !opts_in) return std::nullopt;
  const CudaDevice device = c.model.cuda().device_of(c.call);
  const uint64_t asked = refused ? refused->launch.shared_bytes : c["value"].number();
  const uint64_t fixed = c.model.cuda_work().kernel(c.call).static_shared_bytes.value_or(0);
  // Before compute capability 7.0 there is nothing to opt in to.
  const bool is_old = device.capability().value_or(70) < 70;
  const Limit limit = is_old
                          ? limit_of(device, CudaDevice::kSharedBytesPerBlock, kCommonSharedBytes)
                          : limit_of(device, CudaDevice::kSharedBytesOptIn, kLargestOptInBytes);
  if (asked <= limit.value - std::min(limit.value, fixed)) return std::nullopt;
  const bool is_known = is_old || device.get(CudaDevice::kSharedBytesOptIn);
  const uint64_t usual =
      limit_of(device, CudaDevice::kSharedBytesPerBlock, kCommonSharedBytes).value;
  return Reason{
      .why = fmt::format(
          "{}, and {} at most {} in a block{}", describe_shared(c, asked, fixed),
          is_known ? limit.holder + " allows" : "the largest known GPUs allow",
          exact_bytes(limit.value),
          usual < limit.value ? ", or " + exact_bytes(usual) + " without opting in" : ""),
      .help =
          "use smaller tiles or global memory; the size is for one block, not for the whole grid",
      .marked = refused ? shared_parameter(c) : "value",
      .label = "over " + grouped(limit.value)};
}

Verdict shared_needs_opt_in(const Case& c) {
  const auto refused = refused_launch(c);
  if (!refused || status_has(c.call, {"launchtoolarge"})) return std::nullopt;
  const uint64_t fixed = refused->kernel.static_shared_bytes.value_or(0);
  const Limit usual =
      limit_of(refused->device, CudaDevice::kSharedBytesPerBlock, kCommonSharedBytes);
  const uint64_t allowed =
      refused->kernel.max_dynamic_shared_bytes.value_or(usual.value - std::min(usual.value, fixed));
  const uint64_t asked = refused->launch.shared_bytes;
  if (asked <= allowed) return std::nullopt;
  const std::optional<uint64_t> most = refused->device.get(CudaDevice::kSharedBytesOptIn);
  return Reason{
      .confidence = if_nothing_was_missed(c),
      .why = fmt::format(
          "{}, and may have {} unless it opts in to more{}", describe_shared(c, asked, fixed),
          exact_bytes(allowed),
          most ? fmt::format("; {} allows up to {}", refused->device.describe(), exact_bytes(*most))
               : ""),
      .help = fmt::format(
          "call cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, {}) "
          "first{}, or use smaller tiles",
          asked, most ? "" : " if the GPU has that much"),
      .marked = shared_parameter(c),
      .label = "over " + grouped(allowed)};
}

uint64_t rounded_up(uint64_t number, uint64_t unit) { return (number + unit - 1) / unit * unit; }

Verdict too_many_registers(const Case& c) {
  const auto refused = refused_launch(c);
  if (!refused || !refused->kernel.registers_per_thread) return std::nullopt;
  const Limit limit = limit_of(refused->device, CudaDevice::kRegistersPerBlock, kCommonRegisters);
  const uint64_t each = *refused->kernel.registers_per_thread;
  // Registers are handed out to whole warps, eight to a thread at a time.
  const uint64_t per_warp = model::product({rounded_up(each, 8), kWarpThreads});
  const uint64_t needed =
      model::product({per_warp, rounded_up(refused->threads, kWarpThreads) / kWarpThreads});
  if (needed <= limit.value) return std::nullopt;
  const uint64_t fits =
      refused->kernel.max_threads_per_block.value_or(limit.value / per_warp * kWarpThreads);
  return Reason{
      .why = fmt::format("{} uses {} registers in each thread, so its block of {} threads needs "
                         "{}{}, and {} allows "
                         "at most {}; this kernel can have {} threads in a block",
                         c.kernel(), each, grouped(refused->threads), grouped(needed),
                         needed == each * refused->threads ? "" : " once rounded up", limit.holder,
                         grouped(limit.value), grouped(fits)),
      .help = fmt::format(
          "use at most {} threads in a block, or give the kernel __launch_bounds__({}) so that "
          "the compiler uses fewer registers",
          grouped(fits), refused->threads),
      .marked = refused->launch.group_parameter,
      .label = grouped(needed) + " registers"};
}

Verdict over_kernel_limit(const Case& c) {
  const auto refused = refused_launch(c);
  const uint64_t limit = refused ? refused->kernel.max_threads_per_block.value_or(UINT64_MAX) : 0;
  if (!refused || refused->threads <= limit) return std::nullopt;
  return Reason{
      .why = fmt::format(
          "{} has a block of {}, which is {} threads, and this kernel allows at most {}",
          c.kernel(), braced(refused->launch.group), grouped(refused->threads), grouped(limit)),
      .help =
          fmt::format("use at most {} threads in a block, or raise the kernel's __launch_bounds__",
                      grouped(limit)),
      .marked = refused->launch.group_parameter,
      .label = grouped(refused->threads) + " threads"};
}

Verdict out_of_resources(const Case& c) {
  const auto refused = refused_launch(c);
  if (!refused || !status_has(c.call, {"outofresources"}) || refused->threads == 0)
    return std::nullopt;
  const Limit limit = limit_of(refused->device, CudaDevice::kRegistersPerBlock, kCommonRegisters);
  const uint64_t each = limit.value / rounded_up(refused->threads, kWarpThreads);
  constexpr uint64_t kMostRegistersPerThread = 255;
  if (refused->kernel.registers_per_thread || each >= kMostRegistersPerThread) return std::nullopt;
  return Reason{
      .confidence = Confidence::kLikely,
      .why = fmt::format(
          "{} has a block of {}, which is {} threads. As {} allows at most {} registers in a "
          "block, that "
          "leaves {} for each thread; the kernel needs more, or its launch bounds are lower. Its "
          "own limits were not recorded",
          c.kernel(), braced(refused->launch.group), grouped(refused->threads), limit.holder,
          grouped(limit.value), each),
      .help =
          "use a smaller block; cudaFuncGetAttributes gives the kernel's maxThreadsPerBlock, and "
          "nvcc "
          "--resource-usage its registers, of which a debug build (-G) uses more",
      .marked = refused->launch.group_parameter,
      .label = grouped(refused->threads) + " threads"};
}

Verdict cooperative_too_large(const Case& c) {
  const auto refused = refused_launch(c);
  if (!refused || !status_has(c.call, {"launchtoolarge"})) return std::nullopt;
  const std::optional<uint64_t> processors = refused->device.get(CudaDevice::kMultiprocessors);
  return Reason{.why = fmt::format("all blocks of a cooperative launch must run at once, and {} "
                                   "blocks of {} threads of {} do not fit on {}",
                                   grouped(model::product(refused->launch.grid)),
                                   grouped(refused->threads), c.kernel(),
                                   processors ? fmt::format("the {} multiprocessors of {}",
                                                            *processors, refused->device.describe())
                                              : "the device"),
                .help =
                    "launch at most cudaOccupancyMaxActiveBlocksPerMultiprocessor times the number "
                    "of multiprocessors, and loop inside the kernel",
                .marked = refused->launch.grid_parameter,
                .label = "too many blocks"};
}

Verdict kernel_not_found(const Case& c) {
  if (!c.is_any({"cuModuleGetFunction", "cuLibraryGetKernel"}) ||
      !status_has(c.call, {"notfound"}) || c["name"].text().empty())
    return std::nullopt;
  const model::Object* module = c.model.objects().named_by(c.call, 1);
  return Reason{.why = fmt::format("the module{} has no kernel named {}",
                                   module == nullptr ? "" : " from " + c.describe(module->created),
                                   model::quoted(c["name"].text())),
                .help =
                    "check the spelling; a C++ kernel goes by its mangled name unless it is "
                    "declared extern \"C\"",
                .marked = "name",
                .label = "not in the module"};
}

const RuleSet kRules(
    Priority::kArguments,
    {
        {.id = "cuda-launch-empty",
         .explanation =
             "No dimension of a grid or a block may be zero. It usually comes from empty "
             "input, or from n / block rounding down.",
         .failed = empty_launch},
        {.id = "cuda-block-too-large",
         .explanation = "The limit on a block's threads, 1,024 on every current GPU, is on the "
                        "product of its three dimensions.",
         .failed = block_too_large},
        {.id = "cuda-block-dimension-too-large",
         .explanation =
             "Each dimension of a block has a limit of its own, and that of z is only 64.",
         .failed = block_dimension},
        {.id = "cuda-grid-too-large",
         .explanation = "A grid may have 2,147,483,647 blocks in x, but only 65,535 in y and in z. "
                        "Such a launch works until the batch or the image grows.",
         .failed = grid_too_large},
        {.id = "cuda-shared-memory-too-large",
         .explanation = "A block's static and dynamic shared memory together are more than the "
                        "device can give to one block, even on request.",
         .failed = shared_too_large},
        {.id = "cuda-shared-memory-needs-opt-in",
         .explanation =
             "A block gets 48 KiB of shared memory. From compute capability 7.0 it can "
             "have more, but only once cudaFuncSetAttribute has raised that kernel's limit.",
         .failed = shared_needs_opt_in},
        {.id = "cuda-too-many-registers",
         .explanation = "A block's threads share one register file, so a kernel that uses many "
                        "registers cannot have the device's largest block.",
         .failed = too_many_registers},
        {.id = "cuda-block-exceeds-kernel-limit",
         .explanation =
             "Each kernel has its own limit on a block's threads, which its launch bounds "
             "or its registers may put below the device's.",
         .failed = over_kernel_limit},
        {.id = "cuda-launch-out-of-resources",
         .explanation =
             "The block is within the device's limits but too heavy for this kernel. The "
             "program never asked for the kernel's attributes, so the trace has only the "
             "number of registers that would have fitted.",
         .failed = out_of_resources},
        {.id = "cuda-cooperative-launch-too-large",
         .explanation = "The blocks of a cooperative launch can wait for one another, so they must "
                        "all be on the device at once.",
         .failed = cooperative_too_large},
        {.id = "cuda-kernel-not-found",
         .explanation = "The module has no kernel of that name. The driver looks for the symbol, "
                        "which for C++ is mangled; cuobjdump -symbols lists them.",
         .failed = kernel_not_found},
    });

}  // namespace
}  // namespace gputrace::diagnose::cuda
