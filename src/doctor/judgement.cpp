#include "doctor/judgement.h"

#include <fmt/format.h>

#include <algorithm>

#include "format/gpu_libraries.h"
#include "installation/compatibility.h"
#include "installation/libraries.h"

namespace gputrace::doctor {
namespace {

using Answer = Judgement::Answer;
using model::Fit;
using model::level_text;
using Kind = model::CodeFit::Kind;

Judgement judge_ptx(const std::string& has, const symbols::GpuTarget& ptx, const Gpu& gpu,
                    std::optional<int> driver_level) {
  const std::optional<int> level = model::level_of_ptx(ptx.ptx_version);
  if (level && driver_level && *level > *driver_level) {
    return {
        gpu, Answer::kNo,
        fmt::format("{} only PTX for it, {}, which is from CUDA {}, and the driver is for CUDA {}",
                    has, ptx.name(), level_text(*level), level_text(*driver_level)),
        fmt::format("install {}, or {}", model::driver_for(*level),
                    model::how_to_build_for(gpu.capability))};
  }
  return {gpu, Answer::kYes,
          fmt::format("{} PTX for {}, which the driver compiles at first use{}", has, ptx.name(),
                      level && !driver_level ? "; that takes " + model::driver_for(*level) : "")};
}

Judgement judge_code(const Code& code, const Gpu& gpu, std::optional<int> driver_level) {
  const std::string has = fmt::format("{} has", base_name(code.path));
  const model::CodeFit fit = model::code_fit(code.targets, gpu.capability);
  if (fit.kind == Kind::kCubin)
    return {gpu, Answer::kYes, fmt::format("{} a cubin for {}", has, fit.target.name())};
  if (fit.kind == Kind::kPtx) return judge_ptx(has, fit.target, gpu, driver_level);
  const std::string help = format::is_gpu_library(base_name(code.path))
                               ? "use a release of that library which supports this GPU"
                               : model::how_to_build_for(gpu.capability);
  if (fit.kind == Kind::kUnpromised)
    return {gpu, Answer::kUnknown,
            fmt::format("{} a cubin for {}, but NVIDIA does not promise that cubins carry over to "
                        "or from a Tegra GPU",
                        has, fit.target.name()),
            help};
  const bool is_known = model::architecture_of(gpu.capability) != nullptr;
  return {gpu, is_known ? Answer::kNo : Answer::kUnknown,
          fmt::format("{} only {}{}", has, model::targets_text(code.targets),
                      is_known ? "" : ", and this gputrace does not know what runs on that GPU"),
          help};
}

std::optional<Judgement> judge_release(const model::LibraryCopy& library, const Gpu& gpu) {
  const std::optional<model::Toolkit> toolkit = model::toolkit_of(library.stem, library.version);
  const model::CudnnFit cudnn = library.stem == "libcudnn"
                                    ? model::cudnn_fit(library.version, gpu.capability)
                                    : model::CudnnFit{};
  const Fit fit = toolkit ? model::toolkit_fit(*toolkit, gpu.capability) : cudnn.fit;
  if (fit == Fit::kUnknown) return std::nullopt;
  if (fit == Fit::kFits) return Judgement{gpu, Answer::kYes, library.title() + " supports it"};
  const model::Architecture& architecture = *model::architecture_of(gpu.capability);
  if (fit == Fit::kGpuIsNewer) {
    // The runtime has no kernels, so the program's PTX can carry it to a later GPU.
    if (library.stem == "libcudart") return std::nullopt;
    return Judgement{
        gpu, Answer::kUnknown,
        library.title() + " predates this GPU, so it may fail, or stall while its PTX is compiled",
        fmt::format("use a build for CUDA {} or newer", level_text(architecture.first_level))};
  }
  if (toolkit) {
    return Judgement{
        gpu, Answer::kNo,
        fmt::format("{} is from CUDA {}, which has dropped this GPU", library.title(),
                    toolkit->text()),
        fmt::format("use a build for CUDA {} or older", level_text(architecture.last_level))};
  }
  return Judgement{gpu, Answer::kNo,
                   fmt::format("{} needs compute capability {} or more", library.title(),
                               model::capability_text(cudnn.oldest)),
                   cudnn.last_to_support.empty()
                       ? "use a newer GPU"
                       : fmt::format("pin cuDNN to {}", cudnn.last_to_support)};
}

std::optional<Judgement> judge_build(const Package& package, const Gpu& gpu) {
  const Fit fit =
      package.toolkit ? model::toolkit_fit(*package.toolkit, gpu.capability) : Fit::kUnknown;
  if (fit != Fit::kFits && fit != Fit::kGpuIsOlder) return std::nullopt;
  const std::string built =
      fmt::format("{} is built for CUDA {}, which", package.wheel.title(), package.toolkit->text());
  return fit == Fit::kFits
             ? Judgement{gpu, Answer::kYes, built + " supports it"}
             : Judgement{gpu, Answer::kNo, built + " has dropped this GPU", "use another build"};
}

// A library that is not here is judged by the name that is asked for.
model::LibraryCopies releases_needed(const ExaminedFile& file) {
  model::LibraryCopies releases = file.gpu_libraries;
  for (const Dependency& each : file.linked) {
    if (!each.would_load()) model::add_copy(releases, each.name, each.name);
  }
  return releases;
}

}  // namespace

Judgement judge(const ExaminedFile& file, const Gpu& gpu, std::optional<int> driver_level) {
  std::vector<Judgement> parts;
  for (const Code& code : file.code) {
    if (!code.targets.empty()) parts.push_back(judge_code(code, gpu, driver_level));
  }
  for (const model::LibraryCopy& library : releases_needed(file)) {
    if (std::optional<Judgement> part = judge_release(library, gpu))
      parts.push_back(std::move(*part));
  }
  if (std::optional<Judgement> part = file.package ? judge_build(*file.package, gpu) : std::nullopt)
    parts.push_back(std::move(*part));
  if (parts.empty())
    return {gpu, Answer::kUnknown,
            "it holds no CUDA code, and no library that it is linked to decides the matter"};
  Judgement worst = *std::ranges::max_element(parts, {}, &Judgement::answer);
  // Its user cannot rebuild it, though pip can pin its cuDNN.
  if (file.package && file.package->is_installed() && !worst.help.empty() &&
      !worst.help.starts_with("pin "))
    worst.help = model::which_build_to_install(file.package->wheel, gpu.capability, driver_level);
  return worst;
}

}  // namespace gputrace::doctor
