#include "symbols/binary.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fmt/format.h>
#include <unistd.h>

#include <ranges>
#include <span>

#include "read/file_bytes.h"
#include "symbols/names.h"
#include "symbols/sysroot.h"

namespace gputrace::symbols {
namespace {

namespace fs = std::filesystem;

std::string_view build_id_of(Dwfl_Module* module) {
  const unsigned char* bytes = nullptr;
  GElf_Addr unused = 0;
  const int size = dwfl_module_build_id(module, &bytes, &unused);
  return {reinterpret_cast<const char*>(bytes), static_cast<size_t>(std::max(size, 0))};
}

bool has_build_id(int descriptor, std::string_view wanted) {
  Elf* elf = elf_begin(descriptor, ELF_C_READ_MMAP, nullptr);
  const void* bytes = nullptr;
  const ssize_t size = elf == nullptr ? 0 : dwelf_elf_gnu_build_id(elf, &bytes);
  const bool same = size > 0 && wanted == std::string_view(static_cast<const char*>(bytes),
                                                           static_cast<size_t>(size));
  elf_end(elf);
  return same;
}

// libdw's own search may ask a debuginfod server, and the viewer never uses the network.
int find_debug_file(Dwfl_Module* module, void** /*user*/, const char* /*name*/, Dwarf_Addr /*base*/,
                    const char* file, const char* link, GElf_Word /*checksum*/, char** /*found*/) {
  const std::string_view build_id = build_id_of(module);
  if (build_id.empty() || file == nullptr) return -1;
  const std::string hex = fmt::format(
      "{:02x}",
      fmt::join(std::span(reinterpret_cast<const uint8_t*>(build_id.data()), build_id.size()), ""));
  const fs::path root = "/usr/lib/debug";
  const fs::path folder = fs::path(file).parent_path();
  std::vector<fs::path> candidates =
      local_copies(root / ".build-id" / hex.substr(0, 2) / (hex.substr(2) + ".debug"));
  if (link != nullptr)
    candidates.insert(candidates.end(), {folder / link, folder / ".debug" / link,
                                         root / folder.relative_path() / link});
  for (const fs::path& candidate : candidates) {
    const int descriptor = read::open_regular_file(candidate);
    if (descriptor >= 0 && has_build_id(descriptor, build_id)) return descriptor;
    if (descriptor >= 0) close(descriptor);
  }
  return -1;
}

const char* text_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

Dwarf_Word number_attribute(Dwarf_Die* die, unsigned name) {
  Dwarf_Attribute attribute;
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(die, name, &attribute), &number);
  return number;
}

std::string function_name(Dwarf_Die* die) {
  if (const char* mangled = text_attribute(die, DW_AT_linkage_name))
    return without_signature(demangle(mangled));
  const char* name = text_attribute(die, DW_AT_name);
  return name == nullptr ? "" : name;
}

std::string full_path(Dwarf_Die* unit, const char* file) {
  if (file == nullptr) return {};
  const char* folder = text_attribute(unit, DW_AT_comp_dir);
  return (fs::path(folder != nullptr && *folder == '/' ? folder : "") / file).lexically_normal();
}

// The inlined calls that `address` lies in, outermost first.
std::vector<Dwarf_Die> inlined_calls_at(Dwarf_Die scope, Dwarf_Addr address) {
  std::vector<Dwarf_Die> calls;
  Dwarf_Die child;
  for (int found = dwarf_child(&scope, &child); found == 0;) {
    if (dwarf_haspc(&child, address) != 1) {
      found = dwarf_siblingof(&child, &child);
      continue;
    }
    if (dwarf_tag(&child) == DW_TAG_inlined_subroutine) calls.push_back(child);
    scope = child;
    found = dwarf_child(&scope, &child);
  }
  return calls;
}

}  // namespace

Binary::Binary(const fs::path& path) : path_(path) {
  static const Dwfl_Callbacks kCallbacks = {nullptr, find_debug_file, dwfl_offline_section_address,
                                            nullptr};
  const int descriptor = read::open_regular_file(path);
  if (descriptor < 0) return;
  session_ = dwfl_begin(&kCallbacks);
  module_ = dwfl_report_elf(session_, "", path.c_str(), descriptor, 0, true);
  dwfl_report_end(session_, nullptr, nullptr);
  if (module_ == nullptr) close(descriptor);
}

Binary::~Binary() { dwfl_end(session_); }

std::string_view Binary::build_id() const { return build_id_of(module_); }

void Binary::add_ranges(Dwarf_Die die, Ranges& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t offset = 0; (offset = dwarf_ranges(&die, offset, &base, &begin, &end)) > 0;) {
    // The linker moves code that it discarded to the bottom of memory.
    if (begin > 1) ranges.try_emplace(begin, Range{end, die});
  }
}

Dwarf_Die* Binary::find_in(Ranges& ranges, Dwarf_Addr address) {
  const auto later = ranges.upper_bound(address);
  if (later == ranges.begin()) return nullptr;
  auto& range = std::prev(later)->second;
  return address < range.end ? &range.die : nullptr;
}

// libdw's own look-up needs .debug_aranges, which clang leaves out.
Dwarf_Die* Binary::unit_at(Dwarf* dwarf, Dwarf_Addr address) {
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr; !units_listed_ && dwarf_get_units(dwarf, unit, &unit, nullptr,
                                                                   nullptr, &die, nullptr) == 0;) {
    add_ranges(die, units_);
  }
  units_listed_ = true;
  return find_in(units_, address);
}

Dwarf_Die* Binary::function_at(Dwarf_Die* unit, Dwarf_Addr address) {
  const auto [entry, is_new] = functions_by_unit_.try_emplace(dwarf_dieoffset(unit));
  const auto add = [](Dwarf_Die* function, void* ranges) -> int {
    add_ranges(*function, *static_cast<Ranges*>(ranges));
    return DWARF_CB_OK;
  };
  if (is_new) dwarf_getfuncs(unit, add, &entry->second, 0);
  return find_in(entry->second, address);
}

std::string Binary::symbol_at(uint64_t address) const {
  GElf_Off offset = 0;
  GElf_Sym symbol{};
  const char* name =
      dwfl_module_addrinfo(module_, address, &offset, &symbol, nullptr, nullptr, nullptr);
  // In a stripped library, the nearest exported symbol is some other function.
  if (name == nullptr || offset >= symbol.st_size) return {};
  const std::string_view versioned = name;
  return without_signature(demangle(versioned.substr(0, versioned.find('@'))));
}

Frames Binary::frames_at(uint64_t address) {
  Frames frames(1);
  Dwarf_Addr bias = 0;
  Dwarf* dwarf = dwfl_module_getdwarf(module_, &bias);
  Dwarf_Die* unit = dwarf == nullptr ? nullptr : unit_at(dwarf, address - bias);
  if (Dwarf_Line* line = unit == nullptr ? nullptr : dwarf_getsrc_die(unit, address - bias)) {
    frames.back().file = full_path(unit, dwarf_linesrc(line, nullptr, nullptr));
    dwarf_lineno(line, &frames.back().line);
  }
  if (Dwarf_Die* function = unit == nullptr ? nullptr : function_at(unit, address - bias)) {
    Dwarf_Files* files = nullptr;
    dwarf_getsrcfiles(unit, &files, nullptr);
    std::vector<Dwarf_Die> calls = inlined_calls_at(*function, address - bias);
    for (Dwarf_Die& call : std::views::reverse(calls)) {
      frames.back().function = function_name(&call);
      frames.back().inlined = true;
      Frame& caller = frames.emplace_back();
      caller.file = full_path(
          unit, dwarf_filesrc(files, number_attribute(&call, DW_AT_call_file), nullptr, nullptr));
      caller.line = static_cast<int>(number_attribute(&call, DW_AT_call_line));
    }
    frames.back().function = function_name(function);
  }
  if (frames.back().function.empty()) frames.back().function = symbol_at(address);
  return frames;
}

}  // namespace gputrace::symbols
