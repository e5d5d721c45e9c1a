#include "installation/library_copies.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>

#include "installation/compatibility.h"
#include "installation/libraries.h"

namespace gputrace::model {
namespace {

using Parts = std::vector<const LibraryCopy*>;

std::string_view product_of(std::string_view stem) {
  constexpr auto kProducts = std::to_array<std::pair<std::string_view, std::string_view>>({
      {"libcudart", "the CUDA runtime"},
      {"libcublas", "cuBLAS"},
      {"libcublasLt", "cuBLASLt"},
      {"libcudnn", "cuDNN"},
      {"libcufft", "cuFFT"},
      {"libcurand", "cuRAND"},
      {"libcusolver", "cuSOLVER"},
      {"libcusparse", "cuSPARSE"},
      {"libcutensor", "cuTENSOR"},
      {"libnccl", "NCCL"},
      {"libnvinfer", "TensorRT"},
      {"libnvinfer_plugin", "TensorRT's plugins"},
      {"libnvrtc", "NVRTC"},
      {"libclblast", "CLBlast"},
  });
  for (const auto& [known, product] : kProducts) {
    if (known == stem) return product;
  }
  return stem;
}

// Two whole releases side by side, each under its own soname, are no mix.
std::map<int, Parts> parts_by_major(std::span<const LibraryCopy> copies, std::string_view family) {
  std::map<int, Parts> parts;
  for (const LibraryCopy& copy : copies) {
    const std::vector<int> numbers = version_numbers(copy.version);
    if (copy.stem.starts_with(family) && !numbers.empty()) parts[numbers[0]].push_back(&copy);
  }
  return parts;
}

std::string sides_of(const Parts& parts) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<std::string>> sides;
  for (const LibraryCopy* part : parts)
    sides[{part->version, part->folder()}].emplace_back(part->file_name());
  std::vector<std::string> texts;
  for (const auto& [side, names] : sides) {
    const bool is_telling = version_numbers(side.first).size() > 1;
    texts.push_back(fmt::format("{}{} in {}", is_telling ? fmt::format("{}: ", side.first) : "",
                                listed(names, 4), side.second));
  }
  texts.resize(std::min<size_t>(texts.size(), 6));
  return fmt::to_string(fmt::join(texts, "; "));
}

void add_mixed_parts(std::span<const LibraryCopy> copies, std::string_view family, Mix::Kind kind,
                     std::vector<Mix>& mixes) {
  for (const auto& [major, parts] : parts_by_major(copies, family)) {
    bool versions_differ = false;
    bool folders_differ = false;
    for (const LibraryCopy* one : parts) {
      for (const LibraryCopy* other : parts) {
        // A part with a match of its own beside it belongs to a second, whole install.
        if (one->stem == other->stem || std::ranges::any_of(parts, [&](const LibraryCopy* third) {
              return third != other && third->stem == other->stem &&
                     third->folder() == one->folder();
            }))
          continue;
        const bool are_known =
            version_numbers(one->version).size() > 2 && version_numbers(other->version).size() > 2;
        versions_differ = versions_differ || !versions_agree(one->version, other->version);
        folders_differ = folders_differ || (!are_known && one->folder() != other->folder());
      }
    }
    if (!versions_differ && !folders_differ) continue;
    mixes.push_back({kind, versions_differ,
                     fmt::format("{}'s files are from different {} ({})", product_of(family),
                                 versions_differ ? "releases" : "installs", sides_of(parts))});
  }
}

void add_mixed_toolkits(std::span<const LibraryCopy> copies, std::vector<Mix>& mixes) {
  for (const LibraryCopy& blas : copies) {
    const std::optional<Toolkit> own = toolkit_of(blas.stem, blas.version);
    if (blas.stem != "libcublas" || !own) continue;
    std::string other;
    bool has_match = false;
    for (const LibraryCopy& runtime : copies) {
      const std::optional<Toolkit> theirs = toolkit_of(runtime.stem, runtime.version);
      if (runtime.stem != "libcudart" || !theirs) continue;
      has_match = has_match || own->overlaps(*theirs);
      other = fmt::format("the runtime ({}) is from CUDA {}", runtime.path, theirs->text());
    }
    if (has_match || other.empty()) continue;
    mixes.push_back(
        {Mix::Kind::kToolkits, true,
         fmt::format("{} is from CUDA {}, but {}", blas.describe(), own->text(), other)});
  }
}

}  // namespace

std::string_view LibraryCopy::folder() const { return folder_of(path); }

std::string_view LibraryCopy::file_name() const { return base_name(path); }

std::string_view LibraryCopy::link_named(std::string_view name) const {
  const auto found = std::ranges::find(links, name, base_name);
  return found == links.end() ? std::string_view() : *found;
}

std::string LibraryCopy::title() const {
  return fmt::format("{}{}{}", product_of(stem), version.empty() ? "" : " ", version);
}

std::string LibraryCopy::describe() const { return fmt::format("{} ({})", title(), path); }

void add_copy(LibraryCopies& copies, std::string_view path, std::string_view real_path) {
  auto copy = std::ranges::find(copies, real_path, &LibraryCopy::path);
  if (copy == copies.end()) {
    copy = copies.insert(copy, {std::string(real_path),
                                std::string(stem_of(path)),
                                std::string(version_in(real_path)),
                                {}});
  }
  if (copy->version.empty()) copy->version = version_in(path);
  if (std::ranges::count(copy->links, path) == 0) copy->links.emplace_back(path);
}

LibraryCopies loaded_copies(const read::Process& process) {
  LibraryCopies copies;
  for (const Library& library : gpu_libraries(process)) {
    copies.push_back({std::string(library.module->path),
                      library.stem,
                      library.version,
                      {std::string(library.module->loader_name)}});
  }
  return copies;
}

LibraryCopies installed_copies(const read::Process& process) {
  constexpr size_t kMostCopies = 1024;
  LibraryCopies copies;
  for (const read::Value& fact : process.facts("installed")) {
    if (copies.size() == kMostCopies) break;
    add_copy(copies, fact["path"].text(),
             (fact["real_path"] ? fact["real_path"] : fact["path"]).text());
  }
  return copies;
}

std::string meaning_of(std::string_view name) {
  const std::string_view stem = stem_of(name);
  const std::string_view version = version_in(name);
  if (const std::optional<Toolkit> toolkit = toolkit_of(stem, version))
    return "CUDA " + toolkit->text();
  if (!stem.starts_with("libcudnn") || version.empty()) return {};
  return fmt::format("{}cuDNN {}", stem == "libcudnn" ? "" : "a part of ", version);
}

std::vector<Mix> mixes_among(std::span<const LibraryCopy> copies) {
  constexpr size_t kMostCompared = 128;
  copies = copies.first(std::min(copies.size(), kMostCompared));
  std::vector<Mix> mixes;
  add_mixed_parts(copies, "libcudnn", Mix::Kind::kCudnnParts, mixes);
  add_mixed_parts(copies, "libcublas", Mix::Kind::kCublasParts, mixes);
  add_mixed_toolkits(copies, mixes);
  return mixes;
}

}  // namespace gputrace::model
