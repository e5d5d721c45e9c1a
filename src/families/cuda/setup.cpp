#include "families/cuda/setup.h"

#include "installation/libraries.h"

namespace gputrace::cuda {
namespace {

using model::Fit;

// cuDNN and cuBLAS each take a few hundred megabytes to start.
constexpr uint64_t kAmpleBytes = uint64_t{768} << 20U;

std::optional<model::Toolkit> toolkit_of(const model::Model& model, const model::Library& library) {
  const read::Process& process = model.process();
  for (const read::Value& fact : process.facts("built_for")) {
    const auto level = static_cast<int>(fact["level"].number() % 1'000'000 / 10 * 10);
    if (process.module(fact["module"].number()) == library.module) return {{level, level}};
  }
  const std::optional<model::Toolkit> by_name = model::toolkit_of(library.stem, library.version);
  const std::optional<int> told = devices_of(model).runtime_version();
  if (library.stem == "libcudart" && told && (!by_name || by_name->overlaps({*told, *told})))
    return {{*told, *told}};
  return by_name;
}

std::vector<Component> main_components(const model::Model& model) {
  std::vector<Component> components;
  for (const std::string_view stem : {"libcudart", "libcublas", "libcudnn"}) {
    if (std::optional<Component> component = component_of(model, stem))
      components.push_back(std::move(*component));
  }
  return components;
}

}  // namespace

std::string Driver::name() const {
  const std::string& known = build.empty() ? kernel_build : build;
  return known.empty() ? "the driver" : fmt::format("the driver ({})", known);
}

bool Driver::is_too_old_for(const model::Toolkit& toolkit) const {
  return level && *level < model::lowest_driver_level(toolkit.oldest);
}

std::optional<Driver> driver_of(const model::Model& model) {
  const read::Process& process = model.process();
  const read::Module* library = model::cuda_driver(process);
  const int told = devices_of(model).driver_version().value_or(0);
  if ((library == nullptr && told <= 0) || model::stub_driver(process) != nullptr)
    return std::nullopt;
  Driver driver;
  driver.kernel_build = process.fact("system")["nvidia_driver"].text();
  if (library != nullptr) {
    driver.path = library->path;
    driver.level = model::level_of(library->version);
    // Jetson's and WSL's are named libcuda.so.1.1.
    if (model::level_of_driver(model::version_in(library->path)))
      driver.build = model::version_in(library->path);
  }
  if (!driver.level && told > 0) driver.level = told;
  if (!driver.level)
    driver.level =
        model::level_of_driver(driver.build.empty() ? driver.kernel_build : driver.build);
  return driver;
}

std::optional<Component> component_of(const model::Model& model, std::string_view stem,
                                      const read::Call* call) {
  // A call with no module went to a runtime that is linked in, whatever copies lie beside it.
  if (call != nullptr && stem == "libcudart" && call->signature->api == "cudart" &&
      call->signature->module == 0)
    return std::nullopt;
  std::vector<model::Library> libraries = model::gpu_libraries(model.process());
  // A wheel may rename its copy, as libcudart-d0da41ae.so.11.0.
  for (model::Library& library : libraries)
    library.stem.resize(std::min(library.stem.size(), library.stem.find('-')));
  std::erase_if(libraries, [&](const model::Library& library) { return library.stem != stem; });
  const read::Module* served =
      call == nullptr ? nullptr : model.process().module(call->signature->module);
  auto chosen = std::ranges::find(libraries, served, &model::Library::module);
  if (libraries.size() == 1) chosen = libraries.begin();
  if (chosen == libraries.end()) return std::nullopt;
  return Component{{std::string(chosen->module->path), chosen->stem, chosen->version, {}},
                   toolkit_of(model, *chosen)};
}

std::optional<Component> library_of(const Case& c) {
  if (!is_layered(c.call)) return std::nullopt;
  return component_of(c.model, c.call.signature->library->annotations.argument("file"), &c.call);
}

std::optional<Gpu> gpu_of(const model::Model& model, const model::Operation* call) {
  const Device device =
      call == nullptr ? devices_of(model).device(0) : devices_of(model).device_of(*call);
  const std::optional<int> capability = device.capability();
  if (!capability) return std::nullopt;
  return Gpu{*capability, device.describe() + " has " + model::describe_capability(*capability)};
}

Fit fit_of(const Component& component, int capability) {
  const Fit by_toolkit =
      component.toolkit ? model::toolkit_fit(*component.toolkit, capability) : Fit::kUnknown;
  if (component.copy.stem != "libcudnn" || by_toolkit == Fit::kGpuIsNewer ||
      by_toolkit == Fit::kGpuIsOlder)
    return by_toolkit;
  return model::cudnn_fit(component.copy.version, capability).fit;
}

bool starts_library(const Case& c) { return is_layered(c.call) && c.call.has(Word::kStarts); }

bool failed_within_library(const Case& c) {
  if (!is_layered(c.call) ||
      c.call.status_has({Word::kNoMemory, Word::kExhausted, Word::kBadValue}))
    return false;
  // Anywhere else, NOT_INITIALIZED is a bad handle.
  return starts_library(c) || c.call.status_has({Word::kInternal});
}

bool has_plainer_cause(const Case& c) {
  const auto free = devices_of(c.model).free_memory(c.call, c.model.objects());
  const Device device = devices_of(c.model).device_of(c.call);
  const uint64_t held_bytes = c.model.objects().held_bytes(api::Family::kCuda, device.ordinal);
  const bool is_short =
      free ? free->free_bytes < kAmpleBytes
           : device.memory_bytes != 0 && held_bytes + kAmpleBytes > device.memory_bytes;
  return is_short || c.call.fault != nullptr ||
         std::ranges::any_of(c.inner_failures, [](const read::Call& inner) {
           return inner.status_has({Word::kNoMemory, Word::kSticky, Word::kNotInitialised,
                                    Word::kUnavailable}) ||
                  inner.status_is({"cudaErrorNoDevice"});
         });
}

std::string driver_is_fine(const model::Model& model) {
  const std::optional<Driver> driver = driver_of(model);
  if (!driver || !driver->level) return {};
  bool has_evidence = false;
  for (const Component& component : main_components(model)) {
    if (component.toolkit && driver->is_too_old_for(*component.toolkit)) return {};
    has_evidence = has_evidence || component.toolkit;
  }
  return has_evidence ? fmt::format(". T{} is fine: it is for CUDA {}, which runs these libraries",
                                    driver->name().substr(1), model::level_text(*driver->level))
                      : "";
}

std::string memory_is_fine(const Case& c) {
  const auto free = devices_of(c.model).free_memory(c.call, c.model.objects());
  if (!free || free->free_bytes < kAmpleBytes) return {};
  return fmt::format(". Memory is ample: {} were free", exact_bytes(free->free_bytes));
}

std::string gpu_is_fine(const model::Model& model, const model::Operation* call) {
  const std::optional<Gpu> gpu = gpu_of(model, call);
  const std::vector<Component> components = main_components(model);
  if (!gpu || components.empty() || std::ranges::any_of(components, [&](const Component& each) {
        return fit_of(each, gpu->capability) != Fit::kFits;
      }))
    return {};
  return fmt::format(". The GPU is supported: {}", gpu->text);
}

std::vector<std::string> installation_notes(const Outcome& outcome) {
  const model::Model& model = outcome.model;
  std::vector<std::string> notes;
  const std::optional<Driver> driver = driver_of(model);
  const std::optional<Gpu> gpu = gpu_of(model, nullptr);
  std::vector<std::string> too_new;
  std::vector<std::string> too_old;
  for (const Component& component : main_components(model)) {
    if (driver && component.toolkit && driver->is_too_old_for(*component.toolkit))
      too_new.push_back(component.copy.title());
    if (gpu && fit_of(component, gpu->capability) == Fit::kGpuIsNewer)
      too_old.push_back(component.copy.title());
  }
  if (driver && driver->level && !too_new.empty()) {
    notes.push_back(
        fmt::format("The driver is for CUDA {}, which is too old for {}. If the program was slow, "
                    "it may have fallen back to the CPU.",
                    model::level_text(*driver->level), listed(too_new)));
  }
  if (gpu && !too_old.empty()) {
    notes.push_back(
        fmt::format("The GPU is newer than {}: {}. Libraries that predate a GPU can stall for "
                    "minutes, or give wrong results with no error.",
                    listed(too_old), gpu->text));
  }
  for (const model::Mix& mix : model::mixes_among(model::loaded_copies(model.process()))) {
    if (mix.versions_differ && mix.kind != model::Mix::Kind::kToolkits)
      notes.push_back(mix.text + ". Nothing links that to a failure in this run.");
  }
  return notes;
}

}  // namespace gputrace::cuda
