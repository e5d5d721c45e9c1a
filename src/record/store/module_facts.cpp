#include "record/store/module_facts.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/store/dictionary.h"

namespace gputrace::record {
namespace {

constinit bool forgotten = false;

std::span<const uint8_t> build_id_of(const Module& module) {
  for (const ElfW(Phdr) & segment : module.segments) {
    if (segment.p_type != PT_NOTE) continue;
    const size_t alignment = segment.p_align == 8 ? 8 : 4;
    const auto padded = [&](size_t size) { return (size + alignment - 1) / alignment * alignment; };
    const AddressRange notes{module.bias + segment.p_vaddr,
                             module.bias + segment.p_vaddr + segment.p_memsz};
    // Tools that rewrite libraries can leave a note segment pointing at nothing.
    KnownPages pages;
    if (!MemoryGuard({}, pages).readable(notes.begin, segment.p_memsz)) continue;
    for (uintptr_t next = notes.begin; notes.contains(next, sizeof(ElfW(Nhdr)));) {
      const auto note = load<ElfW(Nhdr)>(next);
      const uintptr_t content = next + padded(sizeof note + note.n_namesz);
      if (!notes.contains(content, note.n_descsz)) break;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof "GNU" && note.n_descsz <= 64) {
        return {as_pointer<uint8_t>(content), note.n_descsz};
      }
      next = content + padded(note.n_descsz);
    }
  }
  return {};
}

template <size_t Capacity>
void append_hex(FixedText<Capacity>& text, uintptr_t number) {
  if (number >= 16) append_hex(text, number / 16);
  text << std::string_view(&"0123456789abcdef"[number % 16], 1);
}

// The loader's name may be a link, or relative to a folder that the program has since left. The
// kernel knows which file is really mapped.
std::string_view mapped_file(const Module& module, std::span<char> buffer) {
  const ElfW(Phdr)* first_segment = module.segment(PT_LOAD);
  if (first_segment == nullptr) return {};
  const auto page = static_cast<uintptr_t>(getpagesize());
  const uintptr_t begin = module.bias + first_segment->p_vaddr;
  FixedText<64> link;
  append_hex(link << "/proc/self/map_files/", begin / page * page);
  append_hex(link << "-", (begin + first_segment->p_filesz + page - 1) / page * page);
  return read_link(link.c_str(), buffer);
}

std::string_view real_path(const Module& module, std::span<char> buffer) {
  std::string_view path = mapped_file(module, buffer);
  if (path.empty() && module.id == 1) path = read_link("/proc/self/exe", buffer);
  if (path.empty()) {
    const File file(module.loader_name, O_PATH);
    FixedText<64> link;
    if (file)
      path = read_link(
          (link << "/proc/self/fd/" << static_cast<uint64_t>(file.descriptor())).c_str(), buffer);
  }
  constexpr std::string_view kDeleted = " (deleted)";
  if (path.ends_with(kDeleted)) path.remove_suffix(kDeleted.size());
  return path.empty() ? module.loader_name : path;
}

}  // namespace

void record_modules(Modules modules) {
  static constinit std::array<char, kPathBytes> buffer{};
  for (Module& module : modules) {
    if (module.recorded && !forgotten) continue;
    module.recorded = true;
    const std::string_view path = real_path(module, buffer);
    const std::span<const uint8_t> build_id = build_id_of(module);
    add_fact("module", [&](format::Encoder& values) {
      values.pair("id", module.id);
      values.pair("path", path);
      values.pair("name", module.loader_name);
      values.pair("soname", module.image().soname());
      values.pair("address", module.bias);
      values.text("build_id");
      values.bytes(build_id.data(), build_id.size());
    });
  }
  forgotten = false;
}

void forget_recorded_modules() { forgotten = true; }

}  // namespace gputrace::record
