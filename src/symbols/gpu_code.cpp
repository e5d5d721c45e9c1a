#include "symbols/gpu_code.h"

#include <gelf.h>
#include <unistd.h>

#include <charconv>
#include <cstring>

#include "read/file_bytes.h"
#include "text/strings.h"

namespace gputrace::symbols {
namespace {

constexpr uint32_t kContainerMagic = 0xba55ed50;
constexpr size_t kContainerHeaderBytes = 16;
constexpr size_t kEntryHeaderBytes = 48;

template <class T>
T field(std::string_view bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof value);
  return value;
}

// nvcc's link step adds an empty cubin for its default architecture, on which nothing could run.
bool is_empty_cubin(std::string_view payload) {
  constexpr size_t kLargestEmptyBytes = 4096;
  return payload.size() <= kLargestEmptyBytes && payload.starts_with(ELFMAG) &&
         !contains(payload, ".text.");
}

void add_entries(std::string_view entries, std::set<GpuTarget>& targets) {
  constexpr size_t kMostTargets = 256;
  while (entries.size() >= kEntryHeaderBytes && targets.size() < kMostTargets) {
    const auto kind = field<uint16_t>(entries, 0);
    const auto header_bytes = field<uint32_t>(entries, 4);
    const auto payload_bytes = field<uint64_t>(entries, 8);
    const auto flags = field<uint64_t>(entries, 40);
    if (header_bytes < kEntryHeaderBytes || header_bytes > entries.size() ||
        payload_bytes > entries.size() - header_bytes)
      return;
    const char suffix = (flags >> 20U & 1U) != 0 ? 'a' : (flags >> 21U & 1U) != 0 ? 'f' : '\0';
    const auto capability = field<uint32_t>(entries, 28);
    const uint32_t version = field<uint16_t>(entries, 26) * 10U + field<uint16_t>(entries, 24);
    if (kind == 1) targets.insert({true, capability, suffix, version});
    if (kind == 2 && !is_empty_cubin(entries.substr(header_bytes, payload_bytes)))
      targets.insert({false, capability, suffix});
    entries.remove_prefix(header_bytes + payload_bytes);
  }
}

// Removes the digits that follow `directive`, and all before them.
uint32_t take_number_after(std::string_view& text, std::string_view directive) {
  const size_t start = text.find(directive);
  uint32_t number = 0;
  if (start == std::string_view::npos) return number;
  text.remove_prefix(start + directive.size());
  text.remove_prefix(
      static_cast<size_t>(std::from_chars(text.begin(), text.end(), number).ptr - text.begin()));
  return number;
}

std::set<GpuTarget> targets_of_ptx(std::string_view text) {
  constexpr size_t kLongestPreambleBytes = 8192;
  text = text.substr(0, kLongestPreambleBytes);
  const uint32_t major = take_number_after(text, ".version ");
  const uint32_t minor = take_number_after(text, ".");
  const uint32_t capability = take_number_after(text, ".target sm_");
  if (major == 0 || capability == 0) return {};
  const char suffix = text.starts_with('a') || text.starts_with('f') ? text.front() : '\0';
  return {{true, capability, suffix, major * 10 + minor}};
}

std::string_view section_named(Elf* elf, std::string_view wanted) {
  size_t names = 0;
  for (Elf_Scn* section = nullptr;
       elf_getshdrstrndx(elf, &names) == 0 && (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    const char* name = gelf_getshdr(section, &header) == nullptr
                           ? nullptr
                           : elf_strptr(elf, names, header.sh_name);
    const Elf_Data* data =
        name != nullptr && name == wanted ? elf_rawdata(section, nullptr) : nullptr;
    if (data != nullptr && data->d_buf != nullptr)
      return {static_cast<const char*>(data->d_buf), data->d_size};
  }
  return {};
}

GpuTarget target_of_cubin(Elf* elf, const GElf_Ehdr& header) {
  constexpr uint8_t kSecondLayout = 8;
  constexpr uint32_t kSpecificFlag = 0x800;
  if (header.e_ident[EI_ABIVERSION] < kSecondLayout)
    return {false, header.e_flags & 0xffU, (header.e_flags & kSpecificFlag) != 0 ? 'a' : '\0'};
  const bool is_specific = section_named(elf, ".nv.compat").starts_with("\x02\x09\x01");
  return {false, header.e_flags >> 8U & 0xffU, is_specific ? 'a' : '\0'};
}

std::set<GpuTarget> targets_of_elf(Elf* elf) {
  GElf_Ehdr header;
  if (gelf_getehdr(elf, &header) == nullptr) return {};
  if (header.e_machine == kCudaMachine) return {target_of_cubin(elf, header)};
  std::set<GpuTarget> targets = gpu_targets_in(section_named(elf, ".nv_fatbin"));
  // What -rdc leaves to be linked later.
  return targets.empty() ? gpu_targets_in(section_named(elf, "__nv_relfatbin")) : targets;
}

}  // namespace

std::string GpuTarget::name() const {
  return (is_ptx ? "compute_" : "sm_") + std::to_string(capability) +
         (suffix == '\0' ? "" : std::string(1, suffix));
}

std::set<GpuTarget> gpu_targets_in(std::string_view fat_binaries) {
  std::set<GpuTarget> targets;
  while (fat_binaries.size() >= kContainerHeaderBytes) {
    // Containers are aligned, with padding between them.
    if (field<uint32_t>(fat_binaries, 0) != kContainerMagic) {
      fat_binaries.remove_prefix(4);
      continue;
    }
    const auto size = field<uint64_t>(fat_binaries, 8);
    fat_binaries.remove_prefix(
        std::min(fat_binaries.size(),
                 std::max<size_t>(field<uint16_t>(fat_binaries, 6), kContainerHeaderBytes)));
    const std::string_view entries = fat_binaries.substr(0, size);
    add_entries(entries, targets);
    fat_binaries.remove_prefix(entries.size());
  }
  return targets;
}

std::set<GpuTarget> gpu_targets_of_file(const std::filesystem::path& path) {
  const int descriptor = read::open_regular_file(path);
  if (descriptor < 0) return {};
  elf_version(EV_CURRENT);
  Elf* file = elf_begin(descriptor, ELF_C_READ_MMAP, nullptr);
  std::set<GpuTarget> targets;
  if (elf_kind(file) == ELF_K_AR) {
    Elf_Cmd next = ELF_C_READ_MMAP;
    while (Elf* member = elf_begin(descriptor, next, file)) {
      targets.merge(targets_of_elf(member));
      next = elf_next(member);
      elf_end(member);
    }
  } else if (elf_kind(file) == ELF_K_ELF) {
    targets = targets_of_elf(file);
  } else if (size_t size = 0; const char* start = elf_rawfile(file, &size)) {
    const std::string_view bytes(start, size);
    const bool is_fat = size >= 4 && field<uint32_t>(bytes, 0) == kContainerMagic;
    targets = is_fat ? gpu_targets_in(bytes) : targets_of_ptx(bytes);
  }
  elf_end(file);
  close(descriptor);
  return targets;
}

}  // namespace gputrace::symbols
