#include "installation/wheels.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "installation/libraries.h"
#include "symbols/python_frames.h"
#include "text/wording.h"

namespace gputrace::model {
namespace {

using symbols::package_of;

constexpr size_t kMostWheels = 16;
constexpr uint64_t kMostStacks = 4096;

// What follows "cuda" or "cu" in a word: "13" in cuda13x, "124" in cu124.
std::string_view cuda_digits(std::string_view word) {
  if (!word.starts_with("cu")) return {};
  word.remove_prefix(word.starts_with("cuda") ? 4 : 2);
  return word.substr(0, word.find_first_not_of("0123456789"));
}

// The name without the words that tell its builds and parts apart: "onnxruntime" for
// onnxruntime-gpu, and "jax" for jax_cuda13_plugin.
std::string product_of(std::string_view name) {
  static const std::set<std::string_view> kVariants = {
      "backends", "bindings", "contrib", "cpu",    "cuda",    "gpu",   "headless",
      "libs",     "nightly",  "pjrt",    "plugin", "plugins", "python"};
  static const std::map<std::string, std::string> kOtherNames = {
      {"cv2", "opencv"}, {"paddlepaddle", "paddle"}, {"tf", "tensorflow"}};
  std::vector<std::string> words = split<std::string>(lower_case(name), "-_.");
  while (words.size() > 1 &&
         (kVariants.contains(words.back()) || !cuda_digits(words.back()).empty()))
    words.pop_back();
  const std::string product = joined(words, "_");
  return kOtherNames.contains(product) ? kOtherNames.at(product) : product;
}

// Where two folders have one wheel, that of the folder whose files were loaded counts.
std::vector<Wheel> installed_wheels(const read::Process& process) {
  std::set<std::pair<std::string_view, std::string>> loaded;
  for (const auto& [id, module] : process.modules()) {
    if (const std::string_view package = package_of(module.loader_name); !package.empty())
      loaded.emplace(symbols::packages_folder_of(module.loader_name), product_of(package));
  }
  std::vector<Wheel> wheels;
  std::map<std::string, size_t> positions;
  std::string_view folder;
  for (const read::Value& fact : process.facts("python_packages")) {
    if (fact["folder"]) folder = fact["folder"].text();
    if (!fact["package"]) continue;
    Wheel wheel = Wheel::named(fact["package"].text());
    const auto [known, is_new] = positions.try_emplace(wheel.name, wheels.size());
    if (is_new) {
      wheels.push_back(std::move(wheel));
    } else if (loaded.contains({folder, product_of(wheel.name)})) {
      wheels[known->second] = std::move(wheel);
    }
  }
  return wheels;
}

void add_packages_on(const read::Process& process, const read::Value& stack,
                     std::set<std::string_view>& packages) {
  const std::vector<read::Value> values = stack.items();
  for (size_t index = 0; index + 1 < values.size(); index += 2) {
    const read::Module* module = process.module(values[index].number());
    packages.insert(
        package_of(module != nullptr ? module->path : values[index + 1].item(0).text()));
  }
}

// PyTorch's builds for later minor releases leave out the GPUs before Volta, and those for earlier
// ones lack Blackwell.
std::string torch_tag(int major, std::optional<int> capability) {
  constexpr int kFirstBlackwell = 100;
  if (major == 12) return capability.value_or(0) >= kFirstBlackwell ? "cu128" : "cu126";
  return major == 11 ? "cu118" : major == 13 ? "cu130" : "";
}

// How its makers name the build for a major release of CUDA; empty if that is not known.
std::string build_named(const Wheel& wheel, int major, std::optional<int> capability) {
  const std::string product = product_of(wheel.name);
  if (product == "torch") {
    const std::string tag = torch_tag(major, capability);
    return tag.empty() ? "" : fmt::format("the {} build that pytorch.org lists", tag);
  }
  if (product == "jax" || product == "jaxlib") return fmt::format("jax[cuda{}]", major);
  std::vector<std::string> words = split<std::string>(wheel.name, "-_");
  for (std::string& word : words) {
    const std::string digits(cuda_digits(word));
    if (digits.size() != 2 || digits == std::to_string(major)) continue;
    word.replace(word.find(digits), 2, std::to_string(major));
    return joined(words, "-");
  }
  return {};
}

}  // namespace

Wheel Wheel::named(std::string_view title) {
  constexpr size_t kLongestTitle = 128;
  title = title.substr(0, kLongestTitle);
  const std::string_view name = take_until(title, ' ');
  return {std::string(name), std::string(title)};
}

std::string Wheel::title() const { return version.empty() ? name : name + " " + version; }

std::optional<Toolkit> Wheel::toolkit() const {
  for (const std::string& word : split<std::string>(title(), " -_+.")) {
    const std::string digits(cuda_digits(word));
    if (digits.size() != 2 && digits.size() != 3) continue;
    const int number = std::stoi(digits);
    // Two digits were once a major and a minor, as in cu92.
    if (digits.size() == 2 && number < 80) return Toolkit::of_major(number);
    const int level = number / 10 * 1000 + number % 10 * 10;
    return Toolkit{level, level};
  }
  return std::nullopt;
}

bool Wheel::provides(std::string_view package) const {
  return product_of(name) == product_of(package);
}

Wheel wheel_for(std::string_view package, std::span<const Wheel> installed) {
  const Wheel* best = nullptr;
  const auto rank = [&](const Wheel& wheel) {
    return std::pair(lower_case(wheel.name) == lower_case(package), wheel.toolkit().has_value());
  };
  for (const Wheel& wheel : installed) {
    if (wheel.provides(package) && (best == nullptr || rank(wheel) > rank(*best))) best = &wheel;
  }
  return best != nullptr ? *best : Wheel{std::string(package), ""};
}

std::vector<Wheel> wheels_in_use(const read::Process& process) {
  std::vector<Wheel> wheels = installed_wheels(process);
  // A shared copy has only these.
  if (!process.is_shared() && !wheels.empty()) {
    std::set<std::string_view> packages;
    for (uint64_t id = 1; id <= kMostStacks; ++id)
      add_packages_on(process, process.stack(id), packages);
    for (const read::Value& load : process.facts("load"))
      add_packages_on(process, load["stack"], packages);
    for (const auto& [id, module] : process.modules()) {
      const std::string_view package = package_of(module.path);
      if (symbols::is_gpu_framework(package) || module.is_gpu_library) packages.insert(package);
    }
    std::set<std::string> products;
    for (const std::string_view package : packages) {
      if (!package.empty() && !symbols::is_host(package)) products.insert(product_of(package));
    }
    std::erase_if(wheels,
                  [&](const Wheel& wheel) { return !products.contains(product_of(wheel.name)); });
  }
  std::ranges::sort(wheels, {}, [](const Wheel& wheel) {
    const std::string product = product_of(wheel.name);
    return std::tuple(!symbols::is_gpu_framework(product), product == "cuda", wheel.name);
  });
  wheels.resize(std::min(wheels.size(), kMostWheels));
  return wheels;
}

std::optional<Wheel> wheel_holding(const read::Process& process, std::string_view path) {
  if (!process.fact("python")) return std::nullopt;
  if (const std::string_view package = package_of(path); !package.empty())
    return wheel_for(package, installed_wheels(process));
  // conda keeps a package's libraries outside its folder: libtorch_cuda.so is torch's.
  const std::string_view stem = stem_of(path);
  if (!stem.starts_with("lib") || symbols::is_system_module(path)) return std::nullopt;
  const std::string product = product_of(stem.substr(3));
  if (!symbols::is_gpu_framework(product)) return std::nullopt;
  return wheel_for(product, installed_wheels(process));
}

std::optional<Wheel> wheel_on(const read::Process& process, const symbols::Frames& frames) {
  for (const symbols::Frame& frame : frames) {
    // Further out is only what ran the program.
    if (!frame.file.empty() && symbols::origin_of(frame) == symbols::Origin::kUser &&
        !symbols::is_system_module(frame.module))
      break;
    const std::string_view path = frame.is_python ? frame.file : frame.module;
    if (package_of(path) == "nvidia" || symbols::is_host(package_of(path))) continue;
    if (std::optional<Wheel> wheel = wheel_holding(process, path)) return wheel;
  }
  return std::nullopt;
}

std::string which_build_to_install(const Wheel& wheel, std::optional<int> capability,
                                   std::optional<int> driver_level) {
  const Architecture* gpu = architecture_of(capability.value_or(0));
  const std::string build = "install a build of " + product_of(wheel.name);
  const std::string with_code = capability ? fmt::format(" with code for sm_{}", *capability) : "";
  // From 11 on, a driver runs every build for its major release.
  std::optional<int> newest = driver_level;
  if (gpu != nullptr && gpu->last_level != 0)
    newest = std::min(newest.value_or(gpu->last_level), gpu->last_level);
  if (gpu != nullptr && newest && *newest / 1000 < gpu->first_level / 1000) newest.reset();
  if (!newest && gpu == nullptr) return build + with_code;
  const int major = newest ? *newest / 1000 : std::max(gpu->first_level / 1000, 12);
  std::string releases = !newest      ? level_text(gpu->first_level) + " or newer"
                         : major < 11 ? level_text(*newest) + " or older"
                                      : fmt::format("{}.x", major);
  if (newest && gpu != nullptr && gpu->last_level == 0 && gpu->first_level / 1000 == major &&
      gpu->first_level % 1000 != 0)
    releases = level_text(gpu->first_level) + fmt::format(" or a later {}.x", major);
  const std::string example = major < 11 ? "" : build_named(wheel, major, capability);
  return fmt::format("{} for CUDA {}{}{}{}", build, releases, with_code,
                     example.empty() ? "" : ", such as " + example,
                     gpu != nullptr && gpu->last_level != 0
                         ? "; as this GPU is old, that may take an older release"
                         : "");
}

}  // namespace gputrace::model
