#include "preload/loader/function_lookup.h"

#include <algorithm>

#include "format/gpu_libraries.h"
#include "generated/tables.h"
#include "record/fixed_text.h"

namespace gputrace::preload {
namespace {

using namespace record;

// The symbol version comes first because Python wheels rename their copies' sonames.
std::optional<uint16_t> release_of(const Module& module, std::string_view symbol, uint8_t library) {
  const ElfImage image = module.image();
  const Definition definition = image.find_function(symbol);
  const std::string_view name = definition.version.empty() ? image.soname() : definition.version;
  for (const VersionInfo& version : std::span(kVersions, kVersionCount)) {
    if (definition && version.library == library && name == version.name) return version.release;
  }
  return std::nullopt;
}

// Another preloaded library has no version of its own: it stands in front of one that does.
std::optional<uint16_t> release_behind(Modules modules, const Module& provider,
                                       std::string_view symbol, uint8_t library) {
  const ElfImage image = provider.image();
  if (!provider.loaded_at_start || !image.find_function(symbol).version.empty() ||
      format::is_gpu_library(image.soname())) {
    return std::nullopt;
  }
  std::optional<uint16_t> found;
  for (const Module& module : modules) {
    const auto release = release_of(module, symbol, library);
    if (release && found && release != found) return std::nullopt;
    if (release) found = release;
  }
  return found;
}

// Later is better.
enum class Rank { kNone, kOutOfScope, kLocal, kGlobal, kLocalAndDeep };

Rank rank_of(Modules modules, const Module* importer, const Module& module) {
  const bool is_local = importer != nullptr && (importer->binds_deeply || !module.is_global) &&
                        in_local_scope(modules, *importer, module);
  if (is_local && importer->binds_deeply) return Rank::kLocalAndDeep;
  if (module.is_global) return Rank::kGlobal;
  return is_local ? Rank::kLocal : Rank::kOutOfScope;
}

}  // namespace

bool in_local_scope(Modules modules, const Module& plugin, const Module& module) {
  if (plugin.loaded_at_start) return false;
  return module.load == plugin.load || plugin.needs(module) ||
         std::ranges::any_of(modules, [&](const Module& sibling) {
           return sibling.load == plugin.load && sibling.needs(module);
         });
}

Provider find_provider(Modules modules, const Module* importer, std::string_view symbol,
                       std::string_view version) {
  Provider best;
  Rank best_rank = Rank::kNone;
  for (const Module& module : modules) {
    const Definition found =
        module.is_tracer() ? Definition() : module.image().find_function(symbol, version);
    if (!found) continue;
    const Rank rank = rank_of(modules, importer, module);
    if (module.loaded_at_start && (importer == nullptr || !importer->binds_deeply))
      return {&module, found.address, true, false};
    best.is_ambiguous = best_rank != Rank::kNone;
    if (rank <= best_rank) continue;
    best = {&module, found.address, rank != Rank::kOutOfScope, best.is_ambiguous};
    best_rank = rank;
  }
  return best;
}

std::span<const FunctionInfo> functions_named(std::string_view symbol) {
  return std::ranges::equal_range(std::span(kFunctions, kFunctionCount), symbol, {}, symbol_of);
}

std::optional<Identified> identify(Modules modules, const Module& provider,
                                   std::string_view symbol) {
  for (const FunctionInfo& function : functions_named(symbol)) {
    if (!kLibraries[function.library].has_releases) return Identified{&function, 0};
    auto release = release_of(provider, symbol, function.library);
    if (!release) release = release_behind(modules, provider, symbol, function.library);
    if (release && function.first_release <= *release && *release <= function.last_release) {
      return Identified{&function, *release};
    }
  }
  return std::nullopt;
}

bool is_unknown_release(const Module& provider, std::string_view symbol) {
  const auto functions = functions_named(symbol);
  return !functions.empty() && kLibraries[functions.front().library].has_releases &&
         is_gpu_module(provider) && !release_of(provider, symbol, functions.front().library);
}

}  // namespace gputrace::preload
