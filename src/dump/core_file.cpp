#include "dump/core_file.h"

#include <fmt/format.h>

#include "dump/cubin.h"
#include "dump/sections.h"
#include "read/input_error.h"
#include "symbols/gpu_code.h"

namespace gputrace::dump {
namespace {

constexpr size_t kMostCallers = 16;
constexpr size_t kMostFrames = 128;
constexpr size_t kMostOtherKernels = 4;
constexpr size_t kLongestDetail = 400;
constexpr uint32_t kUnknownException = UINT32_MAX;

// Section types, from SHT_LOUSER.
enum class Table : uint8_t {
  kCubin = 7,
  kCallers = 8,
  kDevices = 9,
  kContexts = 10,
  kSms = 11,
  kGrids = 12,
  kBlocks = 13,
  kWarps = 14,
  kLanes = 15,
  kModules = 16,
  kMetadata = 22,
};

template <class Type>
struct Field {
  size_t offset;
};
using Wide = Field<uint64_t>;
using Narrow = Field<uint32_t>;

constexpr Narrow kDeviceId{24};
constexpr Wide kContextId{0};
constexpr Narrow kContextThread{36};
constexpr Wide kGridId{0};  // Of a block too.
constexpr Wide kGridContext{8};
constexpr Wide kGridEntry{24};
constexpr Narrow kGridSize{72};
constexpr Narrow kGridBlockSize{84};
constexpr Narrow kGridHostThread{100};
constexpr Narrow kSmException{8};
constexpr Narrow kSmHasErrorPc{12};
constexpr Wide kSmErrorPc{16};
constexpr Wide kSmDetail{40};
constexpr Narrow kBlockIndex{8};
constexpr Wide kWarpErrorPc{0};
constexpr Narrow kWarpValidLanes{12};
constexpr Narrow kWarpActiveLanes{16};
constexpr Narrow kWarpIsTrapped{20};
constexpr Narrow kWarpHasErrorPc{24};
constexpr Wide kLanePc{0};
constexpr Narrow kLaneNumber{16};
constexpr Narrow kLaneThread{20};
constexpr Narrow kLaneException{32};
constexpr Wide kCallerAddress{8};
constexpr Narrow kCallerLevel{16};
constexpr Narrow kMetadataTime{28};

struct Row {
  std::string_view bytes;
  uint32_t section = 0;
  uint32_t index = 0;

  explicit operator bool() const { return !bytes.empty(); }
  template <class Type>
  Type operator[](Field<Type> field) const {
    return field_at<Type>(bytes, field.offset);
  }
  [[nodiscard]] std::vector<uint64_t> triple(Narrow x) const {
    if (bytes.size() < x.offset + 12) return {};
    return {(*this)[x], (*this)[Narrow{x.offset + 4}], (*this)[Narrow{x.offset + 8}]};
  }
};

// Where the GPU stopped. The rows that the dump lacks are empty.
struct Stop {
  // From the best evidence to the worst.
  enum class Kind : uint8_t { kActiveLane, kLane, kWarp, kSm, kTrap, kNone };

  Kind kind = Kind::kNone;
  Row device = {};
  Row sm = {};
  Row block = {};
  Row warp = {};
  Row lane = {};
};

class Reader {
 public:
  explicit Reader(std::string_view bytes) : sections_(bytes) {
    for (uint32_t index = 1; index < sections_.size(); ++index) {
      const Elf64_Shdr section = sections_[index];
      const uint32_t type = section.sh_type - SHT_LOUSER;
      const bool is_needed = (type >= static_cast<uint32_t>(Table::kCubin) &&
                              type <= static_cast<uint32_t>(Table::kModules)) ||
                             type == static_cast<uint32_t>(Table::kMetadata);
      if (!is_needed) continue;
      const auto table = static_cast<Table>(type);
      const bool is_root = table == Table::kDevices || table == Table::kMetadata;
      is_damaged_ =
          is_damaged_ || sections_.bytes(section).size() != section.sh_size ||
          (table != Table::kCubin && section.sh_size != 0 &&
           (section.sh_entsize < sizeof(uint64_t) || section.sh_size % section.sh_entsize != 0));
      // Sections that share their bytes could multiply the work without end.
      claimed_bytes_ += sections_.bytes(section).size();
      if (claimed_bytes_ > bytes.size()) break;
      children_.emplace_back(
          Parent{table, is_root ? 0 : section.sh_link, is_root ? 0 : section.sh_info}, index);
    }
    is_damaged_ = is_damaged_ || claimed_bytes_ > bytes.size();
    std::ranges::sort(children_);
  }

  [[nodiscard]] bool is_damaged() const { return is_damaged_; }

  // Empty if it can be read.
  [[nodiscard]] std::string_view damage(const Fault& found) const {
    if (sections_.size() == 0)
      return "its list of sections is missing. It was cut short, as by a full disk or a kill while "
             "the driver wrote it";
    if (found.exception != 0) return {};
    if (is_damaged_)
      return "it is cut short or its tables are damaged, and what is left shows no exception";
    return rows(Table::kDevices, {}).empty() ? "it is damaged, and lists no device" : "";
  }

  Fault read() {
    for (const Row& device : rows(Table::kDevices, {})) {
      for (const Row& sm : rows(Table::kSms, device)) search_sm({.device = device, .sm = sm});
    }
    Fault fault;
    if (const auto metadata = rows(Table::kMetadata, {}); !metadata.empty())
      fault.time_s = metadata.front()[kMetadataTime];
    if (stop_.kind == Stop::Kind::kNone) return with_running_kernel(std::move(fault));
    fault.exception = stop_.lane[kLaneException] != 0 ? stop_.lane[kLaneException]
                      : stop_.sm[kSmException] != 0   ? stop_.sm[kSmException]
                                                      : kUnknownException;
    if (stop_.sm[kSmDetail] != 0)
      fault.detail =
          sections_.text(sections_.named(".strtab"), stop_.sm[kSmDetail], kLongestDetail);
    fault.device = stop_.device[kDeviceId];
    fault.block = stop_.block.triple(kBlockIndex);
    fault.thread = stop_.lane.triple(kLaneThread);
    const Row grid = stop_.block ? grid_of(stop_.device, stop_.block[kGridId]) : Row();
    const std::optional<Code> code = add_frames(grid, fault);
    if (!grid && code && code->holder_is_kernel) fault.kernel = code->holder;
    add_launch(stop_.device, grid ? grid : grid_that_ran(code), fault);
    add_others(fault);
    return fault;
  }

 private:
  using Parent = std::tuple<Table, uint32_t, uint32_t>;  // The kind of child, a section and a row.

  // Zero if there is none.
  [[nodiscard]] uint32_t child(Table table, const Row& parent) const {
    const Parent key{table, parent.section, parent.index};
    const auto found = std::ranges::lower_bound(children_, std::pair(key, 0U));
    return found != children_.end() && found->first == key ? found->second : 0;
  }

  [[nodiscard]] std::vector<Row> rows(Table table, const Row& parent) const {
    const uint32_t index = child(table, parent);
    const uint64_t size = sections_[index].sh_entsize;
    std::vector<Row> all;
    for (std::string_view rest = index == 0 ? "" : sections_.bytes(sections_[index]);
         size >= sizeof(uint64_t) && rest.size() >= size; rest.remove_prefix(size))
      all.push_back({rest.substr(0, size), index, static_cast<uint32_t>(all.size())});
    return all;
  }

  void offer(Stop::Kind kind, const Stop& stop) {
    if (kind >= stop_.kind) return;
    stop_ = stop;
    stop_.kind = kind;
  }

  void search_sm(Stop at) {
    if (at.sm[kSmException] != 0) offer(Stop::Kind::kSm, at);
    for (const Row& block : rows(Table::kBlocks, at.sm)) {
      at.block = block;
      for (const Row& warp : rows(Table::kWarps, block)) {
        at.warp = warp;
        search_warp(at);
      }
    }
  }

  void search_warp(Stop at) {
    using enum Stop::Kind;
    if (at.warp[kWarpHasErrorPc] != 0) offer(kWarp, at);
    for (const Row& lane : rows(Table::kLanes, at.warp)) {
      const uint32_t bit = 1U << (lane[kLaneNumber] % 32);
      if ((at.warp[kWarpValidLanes] & bit) == 0) continue;
      const bool is_active = (at.warp[kWarpActiveLanes] & bit) != 0;
      at.lane = lane;
      if (lane[kLaneException] != 0) {
        ++faulting_lanes_[{at.device.index, at.block[kGridId]}];
        offer(is_active ? kActiveLane : kLane, at);
      } else if (is_active && at.warp[kWarpIsTrapped] != 0) {
        offer(kTrap, at);
      }
    }
  }

  [[nodiscard]] Row grid_of(const Row& device, uint64_t id) const {
    const std::vector<Row> grids = rows(Table::kGrids, device);
    const auto found = std::ranges::find(grids, id, [](const Row& grid) { return grid[kGridId]; });
    return found == grids.end() ? Row() : *found;
  }

  // With its warp gone, a launch is known only if it is the only one that can have run the code.
  [[nodiscard]] Row grid_that_ran(const std::optional<Code>& code) const {
    std::vector<Row> grids = rows(Table::kGrids, stop_.device);
    if (code && code->holder_is_kernel)
      std::erase_if(grids, [&](const Row& grid) { return grid[kGridEntry] != code->holder_start; });
    return grids.size() == 1 && !stop_.block ? grids.front() : Row();
  }

  // Another context may have other code at the same address, so the grid's own comes first.
  [[nodiscard]] std::vector<Row> contexts_for(const Row& device, const Row& grid) const {
    std::vector<Row> contexts = rows(Table::kContexts, device);
    std::ranges::stable_partition(
        contexts, [&](const Row& context) { return context[kContextId] == grid[kGridContext]; });
    return contexts;
  }

  [[nodiscard]] std::optional<Code> code_at(const Row& device, const Row& grid,
                                            uint64_t address) const {
    for (const Row& context : contexts_for(device, grid)) {
      for (const Row& module : rows(Table::kModules, context)) {
        const uint32_t cubin = child(Table::kCubin, module);
        if (auto code =
                cubin == 0 ? std::nullopt : Code::at(sections_.bytes(sections_[cubin]), address))
          return code;
      }
    }
    return std::nullopt;
  }

  [[nodiscard]] std::string kernel_of(const Row& device, const Row& grid) const {
    const std::optional<Code> code = grid ? code_at(device, grid, grid[kGridEntry]) : std::nullopt;
    return code ? std::string(code->holder) : "";
  }

  void add_launch(const Row& device, const Row& grid, Fault& fault) const {
    if (fault.kernel.empty()) fault.kernel = kernel_of(device, grid);
    fault.grid_size = grid.triple(kGridSize);
    fault.block_size = grid.triple(kGridBlockSize);
    fault.host_thread = grid[kGridHostThread];
    if (const std::vector<Row> contexts = contexts_for(device, grid); !contexts.empty())
      fault.context_thread = contexts.front()[kContextThread];
  }

  // Returns the code that faulted.
  std::optional<Code> add_frames(const Row& grid, Fault& fault) const {
    const auto add = [&](uint64_t address) {
      const std::optional<Code> code = code_at(stop_.device, grid, address);
      if (code) std::ranges::move(code->frames(address), std::back_inserter(fault.frames));
      return code;
    };
    // An SM's PC may be that of any of its warps.
    const bool by_warp = stop_.warp[kWarpHasErrorPc] != 0;
    const bool by_sm = !stop_.lane && stop_.sm[kSmHasErrorPc] != 0;
    const std::optional<Code> code = add(by_warp ? stop_.warp[kWarpErrorPc]
                                         : by_sm ? stop_.sm[kSmErrorPc]
                                                 : stop_.lane[kLanePc]);
    fault.is_exact = by_warp || by_sm || fault.kind().kind == "assertion";
    if (!stop_.lane) return code;
    // The thread runs on for a while, and its callers are those of where it stopped.
    const std::optional<Code> stopped_in = code_at(stop_.device, grid, stop_.lane[kLanePc]);
    if (code && stopped_in && code->function != stopped_in->function) return code;
    if (!code && by_warp && add(stop_.lane[kLanePc])) fault.is_exact = false;
    std::vector<Row> callers = rows(Table::kCallers, stop_.lane);
    std::ranges::stable_sort(callers, {}, [](const Row& caller) { return caller[kCallerLevel]; });
    callers.resize(std::min(callers.size(), kMostCallers));
    // The call is the instruction before the one that it returns to.
    constexpr uint64_t kInstructionBytes = 16;
    for (const Row& caller : callers) add(caller[kCallerAddress] - kInstructionBytes);
    fault.frames.resize(std::min(fault.frames.size(), kMostFrames));
    return code;
  }

  void add_others(Fault& fault) const {
    const std::vector<Row> devices = rows(Table::kDevices, {});
    size_t looked_up = 0;
    for (const auto& [launch, count] : faulting_lanes_) {
      const auto& [device, id] = launch;
      if (device == stop_.device.index && id == stop_.block[kGridId]) {
        fault.thread_count = count;
      } else if (++looked_up <= kMostOtherKernels) {
        std::string kernel = kernel_of(devices[device], grid_of(devices[device], id));
        if (!kernel.empty() && kernel != fault.kernel)
          fault.other_kernels.push_back(std::move(kernel));
      }
    }
    drop_repeats(fault.other_kernels);
  }

  [[nodiscard]] Fault with_running_kernel(Fault fault) const {
    for (const Row& device : rows(Table::kDevices, {})) {
      const std::vector<Row> grids = rows(Table::kGrids, device);
      if (grids.empty()) continue;
      fault.device = device[kDeviceId];
      add_launch(device, grids.front(), fault);
      break;
    }
    return fault;
  }

  Sections sections_;
  std::vector<std::pair<Parent, uint32_t>> children_;  // Sorted.
  uint64_t claimed_bytes_ = 0;
  bool is_damaged_ = false;
  Stop stop_;
  std::map<std::pair<uint32_t, uint64_t>, uint64_t> faulting_lanes_;  // By device and grid.
};

bool is_core_file(std::string_view start) {
  return start.starts_with(ELFMAG) &&
         field_at<uint16_t>(start, offsetof(Elf64_Ehdr, e_type)) == ET_CORE;
}

std::string_view what_it_is_instead(std::string_view bytes) {
  if (bytes.empty()) return "it is empty, as when the process is killed before the driver writes";
  if (bytes.starts_with("\x1f\x8b")) return "it is compressed. Unpack it with gunzip";
  if (is_core_file(bytes))
    return "it is a core file of the host's process, and no CUDA core dump. gdb reads those";
  return "it is not a CUDA core dump. The driver's are named core_TIME_HOST_PID.nvcudmp";
}

}  // namespace

bool is_core_dump(std::string_view start) {
  return is_core_file(start) &&
         field_at<uint16_t>(start, offsetof(Elf64_Ehdr, e_machine)) == symbols::kCudaMachine;
}

Fault read_core_dump(const std::string& path, std::string_view bytes,
                     std::vector<std::string>& warnings) {
  const auto refuse = [&](std::string_view why) {
    return read::InputError(fmt::format("cannot read the core dump {}: {}.", path, why));
  };
  if (!is_core_dump(bytes)) throw refuse(what_it_is_instead(bytes));
  Reader reader(bytes);
  Fault fault = reader.read();
  if (const std::string_view damage = reader.damage(fault); !damage.empty()) throw refuse(damage);
  if (reader.is_damaged())
    warnings.push_back(fmt::format(
        "the core dump {} is cut short or damaged. It was read as far as it makes sense.", path));
  fault.path = path;
  return fault;
}

}  // namespace gputrace::dump
