#include "record/process/elf_image.h"

#include <utility>

#include "record/process/guarded_read.h"

namespace gputrace::record {
namespace {

constexpr uint16_t kHiddenVersion = 0x8000;

uint32_t gnu_hash(std::string_view name) {
  uint32_t hash = 5381;
  for (const char c : name) hash = hash * 33 + static_cast<uint8_t>(c);
  return hash;
}

uint32_t system_v_hash(std::string_view name) {
  uint32_t hash = 0;
  for (const char c : name) {
    hash = (hash << 4U) + static_cast<uint8_t>(c);
    hash = (hash ^ ((hash & 0xf0000000) >> 24U)) & 0x0fffffff;
  }
  return hash;
}

template <class T>
const T* at_offset(const void* base, size_t offset) {
  return reinterpret_cast<const T*>(static_cast<const char*>(base) + offset);
}

// Only relocations that fill a slot with a function's address can be redirected.
bool holds_function_address(uint32_t type) {
#if defined(__x86_64__)
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
#elif defined(__i386__)
  return type == R_386_JMP_SLOT || type == R_386_GLOB_DAT || type == R_386_32;
#elif defined(__aarch64__)
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
#elif defined(__arm__)
  return type == R_ARM_JUMP_SLOT || type == R_ARM_GLOB_DAT || type == R_ARM_ABS32;
#endif
}

}  // namespace

uintptr_t ElfImage::value(ElfW(Sxword) tag) const {
  for (const ElfW(Dyn)* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// The loader adds the bias to some of these entries, on some systems.
template <class T>
const T* ElfImage::table(ElfW(Sxword) tag) const {
  const uintptr_t address = value(tag);
  return address == 0 ? nullptr : as_pointer<T>(address < bias_ ? address + bias_ : address);
}

ElfImage::ElfImage(uintptr_t bias, const ElfW(Dyn) * dynamic)
    : bias_(bias),
      dynamic_(dynamic),
      symbols_(table<ElfW(Sym)>(DT_SYMTAB)),
      strings_(table<char>(DT_STRTAB)),
      versions_(table<ElfW(Half)>(DT_VERSYM)) {}

void ElfImage::for_each_candidate(std::string_view name, FunctionRef<bool(uint32_t)> visit) const {
  if (const auto* header = table<uint32_t>(DT_GNU_HASH)) {
    const uint32_t bucket_count = header[0];
    const uint32_t first_symbol = header[1];
    const auto* buckets = at_offset<uint32_t>(header + 4, header[2] * sizeof(uintptr_t));
    const uint32_t hash = gnu_hash(name);
    uint32_t index = bucket_count == 0 ? 0 : buckets[hash % bucket_count];
    for (; index != 0; ++index) {
      const uint32_t chained = buckets[bucket_count + index - first_symbol];
      if (((chained ^ hash) >> 1U == 0 && visit(index)) || (chained & 1U) != 0) return;
    }
  } else if (const auto* classic = table<uint32_t>(DT_HASH);
             classic != nullptr && classic[0] != 0) {
    const uint32_t* chains = classic + 2 + classic[0];
    uint32_t index = classic[2 + system_v_hash(name) % classic[0]];
    while (index != 0 && !visit(index)) index = chains[index];
  }
}

Definition ElfImage::find_function(std::string_view name, std::string_view version) const {
  return find(STT_FUNC, name, version);
}

Definition ElfImage::find_variable(std::string_view name) const {
  return find(STT_OBJECT, name, {});
}

Definition ElfImage::find(unsigned type, std::string_view name, std::string_view version) const {
  Definition found;
  for_each_candidate(name, [&](uint32_t index) {
    const ElfW(Sym) & symbol = symbols_[index];
    if (symbol.st_shndx == SHN_UNDEF || ELF32_ST_TYPE(symbol.st_info) != type ||
        name != strings_ + symbol.st_name) {
      return false;
    }
    const uint16_t version_index = versions_ == nullptr ? 0 : versions_[index];
    const std::string_view own = defined_version(version_index & ~kHiddenVersion);
    const bool is_default = (version_index & kHiddenVersion) == 0;
    if (version.empty() ? !is_default : !own.empty() && own != version) return false;
    found = {bias_ + symbol.st_value, symbol.st_size, own};
    return true;
  });
  return found;
}

std::string_view ElfImage::defined_version(uint16_t index) const {
  const auto* entry = index <= VER_NDX_GLOBAL ? nullptr : table<ElfW(Verdef)>(DT_VERDEF);
  for (; entry != nullptr; entry = at_offset<ElfW(Verdef)>(entry, entry->vd_next)) {
    if (entry->vd_ndx == index)
      return strings_ + at_offset<ElfW(Verdaux)>(entry, entry->vd_aux)->vda_name;
    if (entry->vd_next == 0) break;
  }
  return {};
}

std::string_view ElfImage::needed_version(uint16_t index) const {
  const auto* file = index <= VER_NDX_GLOBAL ? nullptr : table<ElfW(Verneed)>(DT_VERNEED);
  for (; file != nullptr; file = at_offset<ElfW(Verneed)>(file, file->vn_next)) {
    const auto* entry = at_offset<ElfW(Vernaux)>(file, file->vn_aux);
    for (int left = file->vn_cnt; left > 0; --left) {
      if ((entry->vna_other & ~kHiddenVersion) == index) return strings_ + entry->vna_name;
      entry = at_offset<ElfW(Vernaux)>(entry, entry->vna_next);
    }
    if (file->vn_next == 0) break;
  }
  return {};
}

std::string_view ElfImage::soname() const {
  const uintptr_t offset = value(DT_SONAME);
  return offset == 0 ? std::string_view() : strings_ + offset;
}

void ElfImage::for_each_needed(FunctionRef<void(std::string_view)> visit) const {
  for (const ElfW(Dyn)* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_NEEDED) visit(strings_ + entry->d_un.d_val);
  }
}

std::string_view ElfImage::search_path() const {
  const uintptr_t offset = value(DT_RUNPATH) != 0 ? value(DT_RUNPATH) : value(DT_RPATH);
  return offset == 0 || strings_ == nullptr ? "" : strings_ + offset;
}

bool ElfImage::needs(std::string_view soname) const {
  bool found = false;
  for_each_needed([&](std::string_view needed) { found = found || needed == soname; });
  return found;
}

void ElfImage::for_each_import(FunctionRef<void(const Import&)> visit) const {
  constexpr bool kWide = sizeof(void*) == 8;
  constexpr unsigned kTypeBits = kWide ? 32 : 8;
  constexpr size_t kEntryBytes = kWide ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
  // Relocations without a symbol come first, and are most of a large library's.
  const auto scan = [&](ElfW(Sxword) table_tag, ElfW(Sxword) size_tag, size_t first_entry) {
    const auto* entries = table<char>(table_tag);
    const size_t count = entries == nullptr ? 0 : value(size_tag) / kEntryBytes;
    // Virtual tables name one symbol thousands of times in a row, and finding its version is slow.
    size_t described = 0;
    Import import{};
    for (size_t entry = first_entry; entry < count; ++entry) {
      const auto* relocation = at_offset<ElfW(Rel)>(entries, entry * kEntryBytes);
      const auto index = static_cast<size_t>(relocation->r_info >> kTypeBits);
      const auto type = static_cast<uint32_t>(relocation->r_info - (index << kTypeBits));
      if (index == 0 || !holds_function_address(type) || symbols_[index].st_shndx != SHN_UNDEF)
        continue;
      const char* name = strings_ + symbols_[index].st_name;
      // Of C++ functions, only `delete` and PyTorch's reports of its tensors matter.
      if (name[0] == '_' && name[1] == 'Z' && name[2] != 'd' &&
          std::strncmp(name, "_ZN3c1027report", 15) != 0)
        continue;
      if (std::exchange(described, index) != index) {
        import.name = name;
        import.version =
            needed_version(versions_ == nullptr ? 0 : versions_[index] & ~kHiddenVersion);
        import.is_weak = ELF32_ST_BIND(symbols_[index].st_info) == STB_WEAK;
      }
      import.slot = reinterpret_cast<uintptr_t*>(bias_ + relocation->r_offset);
      visit(import);
    }
  };
  scan(kWide ? DT_RELA : DT_REL, kWide ? DT_RELASZ : DT_RELSZ,
       value(kWide ? DT_RELACOUNT : DT_RELCOUNT));
  scan(DT_JMPREL, DT_PLTRELSZ, 0);
}

namespace {

template <class Find>
Definition find_after(const ElfW(Dyn) * dynamic, Find find) {
  const link_map* module = _r_debug.r_map;
  while (module != nullptr && module->l_ld != dynamic) module = module->l_next;
  while (module != nullptr && (module = module->l_next) != nullptr) {
    if (const Definition found = find(ElfImage(module->l_addr, module->l_ld))) return found;
  }
  return {};
}

}  // namespace

Definition find_function_after(const ElfW(Dyn) * dynamic, std::string_view name) {
  return find_after(dynamic, [&](const ElfImage& image) { return image.find_function(name); });
}

Definition find_variable_after(const ElfW(Dyn) * dynamic, std::string_view name) {
  return find_after(dynamic, [&](const ElfImage& image) { return image.find_variable(name); });
}

}  // namespace gputrace::record
