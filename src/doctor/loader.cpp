#include "doctor/loader.h"

#include <elf.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <sstream>

#include "doctor/system.h"
#include "format/library_cache.h"
#include "text/strings.h"

namespace gputrace::doctor {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostDependencies = 4096;

std::vector<std::pair<std::string, std::string>> read_cache() {
  struct Entry {
    uint32_t flags, name, path, os_version;
    uint64_t hardware;
  };
  constexpr size_t kCountOffset = 20;
  constexpr size_t kHeaderBytes = 48;
  std::ostringstream file;
  file << std::ifstream(format::kLibraryCachePath).rdbuf();
  std::string cache = file.str();
  // Before glibc 2.32, a table in an older format comes first.
  cache.erase(0, cache.find("glibc-ld.so.cache1.1"));
  std::vector<std::pair<std::string, std::string>> entries;
  if (cache.size() < kHeaderBytes) return entries;
  uint32_t count = 0;
  std::memcpy(&count, &cache[kCountOffset], sizeof count);
  for (size_t index = 0;
       index < std::min<size_t>(count, (cache.size() - kHeaderBytes) / sizeof(Entry)); ++index) {
    Entry entry{};
    std::memcpy(&entry, &cache[kHeaderBytes + index * sizeof entry], sizeof entry);
    if (entry.name < cache.size() && entry.path < cache.size())
      entries.emplace_back(&cache[entry.name], &cache[entry.path]);
  }
  return entries;
}

std::string triplet_of(const ElfFile& file) {
  switch (file.machine) {
    case EM_X86_64:
      return "x86_64-linux-gnu";
    case EM_386:
      return "i386-linux-gnu";
    case EM_AARCH64:
      return "aarch64-linux-gnu";
    case EM_ARM:
      return "arm-linux-gnueabihf";
    case EM_PPC64:
      return "powerpc64le-linux-gnu";
    default:
      return {};
  }
}

std::string expand(std::string text, const Dependency& owner) {
  const std::string origin = fs::path(owner.path).parent_path();
  const std::string multiarch = "lib/" + triplet_of(owner.elf);
  std::error_code absent;
  const std::string lib = fs::exists("/usr/" + multiarch, absent) ? multiarch
                          : owner.elf.word_class == ELFCLASS64    ? "lib64"
                                                                  : "lib";
  for (const auto& [token, value] :
       {std::pair("${ORIGIN}", origin), {"$ORIGIN", origin}, {"${LIB}", lib}, {"$LIB", lib}}) {
    for (size_t at = 0; (at = text.find(token, at)) != std::string::npos; at += value.size())
      text.replace(at, std::strlen(token), value);
  }
  return text;
}

// An empty entry means the current folder.
void add_folders(const std::string& list, const Dependency& owner,
                 std::vector<std::string>& folders) {
  std::istringstream entries(list.empty() ? "" : list + ":");
  for (std::string entry; std::getline(entries, entry, ':');)
    folders.push_back(entry.empty() ? "." : expand(entry, owner));
}

void check_versions(const Dependency& user, Dependency& library, const std::string& name) {
  const auto wanted = user.elf.needed_versions.find(name);
  // A library that has no versions at all only earns a warning.
  if (wanted == user.elf.needed_versions.end() || library.elf.defined_versions.empty()) return;
  for (const std::string& version : wanted->second) {
    if (library.elf.defined_versions.contains(version)) continue;
    library.refusal = library.elf.soname == name || library.elf.soname.empty()
                          ? fmt::format("it lacks the symbol version {}", version)
                          : fmt::format("it is really {}, and lacks the symbol version {}",
                                        library.elf.soname, version);
  }
}

}  // namespace

std::string real_path(const fs::path& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real;
}

Loader::Loader() : cache_(read_cache()), plain_program_(1) {
  set_library_path(variable("LD_LIBRARY_PATH"));
  ElfFile& elf = plain_program_.front().elf;
  elf = read_elf("/proc/self/exe").value_or(ElfFile{});
  elf.rpath.reset();
  elf.runpath.reset();
}

void Loader::set_library_path(std::string folders) {
  library_path_ = std::move(folders);
  std::ranges::replace(library_path_, ';', ':');
}

std::vector<std::string> Loader::default_folders_for(const ElfFile& file) {
  std::vector<std::string> folders;
  for (const std::string& lib :
       {"/lib/" + triplet_of(file),
        std::string(file.word_class == ELFCLASS64 ? "/lib64" : "/lib32"), std::string("/lib")})
    folders.insert(folders.end(), {lib, "/usr" + lib});
  return folders;
}

std::vector<std::string> Loader::cached_paths() const {
  std::vector<std::string> paths;
  paths.reserve(cache_.size());
  for (const auto& [name, path] : cache_) paths.push_back(path);
  return paths;
}

std::vector<std::string> Loader::search_folders(const Dependencies& loaded, size_t caller) const {
  std::vector<std::string> folders;
  const std::optional<std::string>& runpath = loaded[caller].elf.runpath;
  // An RPATH is inherited and comes first. A RUNPATH serves only its own file, after the variable.
  for (size_t owner = caller; !runpath && owner != Dependency::kNone;
       owner = loaded[owner].needed_by)
    add_folders(loaded[owner].elf.rpath.value_or(""), loaded[owner], folders);
  add_folders(library_path_, loaded.front(), folders);
  add_folders(runpath.value_or(""), loaded[caller], folders);
  return folders;
}

Dependency Loader::find(const std::string& name, const Dependencies& loaded, size_t caller) const {
  std::vector<fs::path> candidates;
  if (contains(name, '/')) {
    candidates.emplace_back(expand(name, loaded[caller]));
  } else {
    for (const fs::path folder : search_folders(loaded, caller))
      candidates.push_back(folder / name);
    if (!loaded[caller].elf.shuns_default_folders) {
      for (const auto& [cached_name, path] : cache_) {
        if (cached_name == name) candidates.emplace_back(path);
      }
      for (const fs::path folder : default_folders_for(loaded.front().elf))
        candidates.push_back(folder / name);
    }
  }
  for (const fs::path& candidate : candidates) {
    if (access(candidate.c_str(), R_OK) != 0) continue;
    const std::optional<ElfFile> elf = read_elf(candidate);
    if (!elf) return {name, candidate, "it is not an ELF file", caller, {}};
    if (elf->has_architecture_of(loaded.front().elf)) return {name, candidate, "", caller, *elf};
  }
  return {name, "", "", caller, {}};
}

Dependencies Loader::dependencies_of(const fs::path& path) const {
  const std::optional<ElfFile> elf = read_elf(path);
  if (!elf) return {};
  // A program's $ORIGIN is where it really lies, and a library's is where it was found.
  Dependencies loaded = {
      {path, elf->interpreter.empty() ? (fs::path(".") / path).string() : real_path(path), "",
       Dependency::kNone, *elf}};
  for (size_t user = 0; user < loaded.size() && loaded.size() < kMostDependencies; ++user) {
    for (const std::string& name : std::vector(loaded[user].elf.needed)) {
      auto known = std::ranges::find_if(loaded, [&](const Dependency& each) {
        return each.name == name || each.elf.soname == name;
      });
      if (known == loaded.end()) {
        const bool is_interpreter = name == fs::path(elf->interpreter).filename();
        Dependency found = find(is_interpreter ? elf->interpreter : name, loaded, user);
        found.name = name;
        known = loaded.insert(known, std::move(found));
      }
      check_versions(loaded[user], *known, name);
    }
  }
  return loaded;
}

}  // namespace gputrace::doctor
