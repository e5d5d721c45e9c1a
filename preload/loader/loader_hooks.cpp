// dlopen, dlsym and related functions, which must behave as usual while returning wrappers.
#include <dlfcn.h>

#include <algorithm>

#include "preload/detour.h"
#include "preload/facts/load_facts.h"
#include "preload/loader/bindings.h"
#include "preload/loader/import_sweep.h"
#include "record/calls/call.h"

namespace gputrace::preload {
namespace {

using namespace record;

// Ends a version that nothing has, and is cut from the error message that then quotes it.
constexpr char kBadVersionMark = '\x7f';

struct Caller {
  const char* plugin_name = nullptr;  // Null for a module that came with the program.
  bool binds_deeply = false;
};

Caller describe_caller(uintptr_t address) {
  Caller caller;
  with_modules([&](Modules modules) {
    if (const Module* module = module_at(modules, address)) {
      caller = {module->loaded_at_start ? nullptr : module->loader_name, module->binds_deeply};
    }
  });
  return caller;
}

uintptr_t real_lookup(void* handle, const char* name) {
  return reinterpret_cast<uintptr_t>(GPUTRACE_NEXT(dlsym)(handle, name));
}

uintptr_t find_in_plugin(const Caller& caller, const char* name) {
  void* plugin = caller.plugin_name == nullptr
                     ? nullptr
                     : GPUTRACE_NEXT(dlopen)(caller.plugin_name, RTLD_LAZY | RTLD_NOLOAD);
  if (plugin == nullptr) return 0;
  const uintptr_t address = real_lookup(plugin, name);
  GPUTRACE_NEXT(dlclose)(plugin);
  return address;
}

bool is_searched(Modules modules, void* handle, const Module& caller, const Module& module) {
  if (handle != RTLD_NEXT) return module.is_global || in_local_scope(modules, caller, module);
  if (caller.loaded_at_start) return module.is_global && module.id > caller.id;
  return caller.needs(module) || (module.load == caller.load && module.id > caller.id);
}

// For the look-ups that the loader cannot do on our behalf: RTLD_NEXT depends on the caller's
// address, and with a version it would find our own export.
uintptr_t search_scope(void* handle, const char* name, std::string_view version,
                       uintptr_t caller_address) {
  uintptr_t address = 0;
  with_modules([&](Modules modules) {
    const Module* caller = module_at(modules, caller_address);
    if (caller == nullptr) caller = modules.data();
    for (const Module& module : modules) {
      const Definition found = module.image().find_function(name, version);
      if (!found || module.is_tracer() || (!version.empty() && found.version != version) ||
          !is_searched(modules, handle, *caller, module))
        continue;
      address = found.address;
      return;
    }
  });
  // A look-up that succeeds clears the pending error.
  if (address != 0) real_lookup(RTLD_DEFAULT, "malloc");
  return address;
}

// What dlsym would give the caller. Zero also where we cannot tell, and the real one then answers.
uintptr_t find_as_caller(void* handle, const char* name, uintptr_t caller_address) {
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) return real_lookup(handle, name);
  if (handle == RTLD_NEXT) return search_scope(handle, name, {}, caller_address);
  const Caller caller = describe_caller(caller_address);
  uintptr_t address = caller.binds_deeply ? find_in_plugin(caller, name) : 0;
  if (address == 0) address = real_lookup(RTLD_DEFAULT, name);
  return address != 0 ? address : find_in_plugin(caller, name);
}

// A loader, a front library or a later preload looks up its own API only to pass on a call that is
// already recorded. A program's callback also runs inside a call, but is none of these.
bool passes_calls_on(Modules modules, void* handle, std::string_view name,
                     uintptr_t caller_address) {
  const Module* caller = module_at(modules, caller_address);
  const FunctionInfo* inside = innermost_function();
  if (inside != nullptr && symbol_of(*inside) == name) return true;
  if (caller == nullptr) return false;
  if (inside != nullptr && inside->library == functions_named(name).front().library &&
      is_gpu_module(*caller))
    return true;
  return handle == RTLD_NEXT && caller->loaded_at_start && caller->image().find_function(name) &&
         caller->id > std::ranges::find_if(modules, &Module::is_tracer)->id;
}

bool is_api(const char* name) { return name != nullptr && !functions_named(name).empty(); }

void* return_wrapper(uintptr_t* arguments, uintptr_t real, uintptr_t caller) {
  void* handle = reinterpret_cast<void*>(arguments[0]);
  const char* name = as_pointer<char>(arguments[1]);
  uintptr_t answer = real;
  with_modules([&](Modules modules) {
    if (!inside_tracer && !passes_calls_on(modules, handle, name, caller))
      answer = wrap_symbol(modules, name, real);
  });
  return return_value(arguments, answer);
}

// A version that our exports do not answer to, so that the real dlvsym fails as it should.
const char* unmatchable_version(const char* version) {
  static constinit std::array<std::array<char, sizeof(VersionInfo::name) + 1>, kVersionCount>
      copies{};
  const std::string_view wanted = version;
  for (size_t index = 0; index < kVersionCount; ++index) {
    if (wanted != kVersions[index].name) continue;
    *std::ranges::copy(wanted, copies[index].data()).out = kBadVersionMark;
    return copies[index].data();
  }
  return version;
}

// An earlier preload that replaces dlsym finds the next one by version, and ours has none.
uintptr_t own_loader_function(std::string_view name, uintptr_t caller_address) {
  uintptr_t address = 0;
  if (name != "dlsym" && name != "dlopen" && name != "dlclose") return address;
  with_modules([&](Modules modules) {
    const Module* caller = module_at(modules, caller_address);
    const Module& tracer = *std::ranges::find_if(modules, &Module::is_tracer);
    if (caller != nullptr && caller->id < tracer.id)
      address = tracer.image().find_function(name).address;
  });
  return address;
}

void show_real_address(uintptr_t* arguments, const Registers& caller) {
  if (!is_thunk(arguments[0])) return;
  const KeepErrno keep_errno;
  arguments[0] = real_behind_thunk(arguments[0], caller.pc);
}

}  // namespace

GPUTRACE_BEFORE(dlopen) {
  const KeepErrno keep_errno;
  sweep_new_modules();
  if (const char* name = as_pointer<char>(arguments[0])) {
    const auto flags = static_cast<int>(arguments[1]);
    if ((flags & RTLD_NOLOAD) == 0) note_load_attempt(name, caller);
    expect_modules(name, flags);
  }
  return GPUTRACE_CONTINUE(dlopen);
}

GPUTRACE_BEFORE(dlsym) {
  void* handle = reinterpret_cast<void*>(arguments[0]);
  const char* name = as_pointer<char>(arguments[1]);
  // Sanitizers and allocators use these two handles before libc is ready, so that path calls
  // nothing.
  if (handle != RTLD_DEFAULT && handle != RTLD_NEXT) sweep_new_modules();
  if (is_api(name) && !inside_tracer) {
    const KeepErrno keep_errno;
    if (const uintptr_t real = find_as_caller(handle, name, caller.pc))
      return return_wrapper(arguments, real, caller.pc);
  }
  return GPUTRACE_CONTINUE(dlsym);
}

GPUTRACE_BEFORE(dlvsym) {
  void* handle = reinterpret_cast<void*>(arguments[0]);
  const char* name = as_pointer<char>(arguments[1]);
  const char* version = as_pointer<char>(arguments[2]);
  if (name == nullptr || version == nullptr || *version == '\0') return GPUTRACE_CONTINUE(dlvsym);
  const KeepErrno keep_errno;
  const uintptr_t own = handle == RTLD_NEXT ? own_loader_function(name, caller.pc) : 0;
  if (own != 0 && GPUTRACE_NEXT(dlvsym)(RTLD_NEXT, name, version) != nullptr)
    return return_value(arguments, own);
  if (!is_api(name)) return GPUTRACE_CONTINUE(dlvsym);
  const bool is_scope = handle == RTLD_DEFAULT || handle == RTLD_NEXT;
  uintptr_t real = is_scope
                       ? search_scope(handle, name, version, caller.pc)
                       : reinterpret_cast<uintptr_t>(GPUTRACE_NEXT(dlvsym)(handle, name, version));
  // The program's own handle stands for the global scope.
  if (is_thunk(real)) real = search_scope(RTLD_DEFAULT, name, version, 0);
  if (real != 0) return return_wrapper(arguments, real, caller.pc);
  arguments[2] = reinterpret_cast<uintptr_t>(unmatchable_version(version));
  return GPUTRACE_CONTINUE(dlvsym);
}

// Programs find where a library is installed from the address of one of its functions.
GPUTRACE_BEFORE(dladdr) {
  show_real_address(arguments, caller);
  return GPUTRACE_CONTINUE(dladdr);
}

GPUTRACE_BEFORE(dladdr1) {
  show_real_address(arguments, caller);
  return GPUTRACE_CONTINUE(dladdr1);
}

}  // namespace gputrace::preload

#pragma GCC visibility push(default)

extern "C" int dlclose(void* handle) noexcept {
  gputrace::preload::sweep_new_modules();
  const int result = GPUTRACE_NEXT(dlclose)(handle);
  gputrace::preload::sweep_new_modules();
  return result;
}

extern "C" char* dlerror() noexcept {
  char* message = GPUTRACE_NEXT(dlerror)();
  if (message != nullptr) {
    const gputrace::record::KeepErrno keep_errno;
    const std::string_view text = message;
    if (text.ends_with(gputrace::preload::kBadVersionMark)) message[text.size() - 1] = '\0';
    gputrace::preload::note_loader_error(message);
  }
  return message;
}

#pragma GCC visibility pop
