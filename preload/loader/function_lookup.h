#pragma once

#include <optional>

#include "record/function_table.h"
#include "record/process/modules.h"

// From a symbol to the library that defines it, and from there to the line that describes it.
namespace gputrace::preload {

// The lines for `symbol`, one for each range of releases; empty for a name that we do not wrap.
std::span<const record::FunctionInfo> functions_named(std::string_view symbol);

struct Provider {
  const record::Module* module = nullptr;
  uintptr_t address = 0;
  bool in_scope = false;  // Otherwise it is a guess: as far as we know, the importer cannot see it.
  bool is_ambiguous = false;  // Another importer might be given another.
};

// Whether a plugin's own dependencies, or those of the plugin that brought it, include `module`.
bool in_local_scope(record::Modules modules, const record::Module& plugin,
                    const record::Module& module);

// The one of `modules` that the loader would bind `importer` to without us. `importer` may be null.
Provider find_provider(record::Modules modules, const record::Module* importer,
                       std::string_view symbol, std::string_view version);

struct Identified {
  const record::FunctionInfo* function;
  uint16_t release;
};

// Nothing if `provider` is a release whose signature for `symbol` we do not know.
std::optional<Identified> identify(record::Modules modules, const record::Module& provider,
                                   std::string_view symbol);

// Whether `provider` is a GPU library of a release that the tables do not have.
bool is_unknown_release(const record::Module& provider, std::string_view symbol);

inline std::string_view library_of(const record::FunctionInfo& function) {
  return record::kLibraries[function.library].name;
}

}  // namespace gputrace::preload
