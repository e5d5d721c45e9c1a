#include "preload/loader/import_sweep.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cupti/client.h"
#include "cupti/exit_handlers.h"
#include "preload/deep/host_watch.h"
#include "preload/facts/load_facts.h"
#include "preload/hooks/tensors.h"
#include "preload/loader/bindings.h"
#include "preload/session.h"
#include "preload/settings.h"
#include "record/calls/call.h"
#include "record/fixed_text.h"
#include "record/process/next_function.h"
#include "record/store/module_facts.h"

namespace gputrace::preload {
namespace {

using namespace record;

// Every implementation of an API has at least one of these.
constexpr std::string_view kProviderFunctions =
    "clGetPlatformIDs cuInit cuGetProcAddress_v2 cudaMalloc cudaGetLastError cudnnCreate "
    "cublasCreate_v2 cublasLtCreate";

// Guarded by with_modules. Until there is a provider, a program has nothing worth sweeping. But
// under --deep, `free` must have one address from the start.
constinit bool provider_seen = false;

bool provides_gpu_api(const Module& module) {
  const ElfImage image = module.image();
  for (std::string_view rest = kProviderFunctions; !rest.empty();) {
    if (image.find_function(take_until(rest, ' '))) return true;
  }
  return is_gpu_module(module);
}

// Under with_modules. It may be asked before libc has an environment, and before an ordinary run's
// settings are to be read.
bool watches_frees() {
  static constinit std::optional<bool> answer;
  if (!answer && environ != nullptr) answer = !variable("GPUTRACE_DEEP").empty() && deep_setting();
  return answer.value_or(false);
}

bool needs_sweep(const Module& module) {
  const bool worth_retrying =
      module.retry_sweep_after != 0 && module.retry_sweep_after != load_generation;
  return (!module.swept || worth_retrying) && !module.is_tracer() &&
         (provider_seen || module.binds_deeply || watches_frees());
}

// What a sweep leaves to be done once the list of modules is released.
struct Findings {
  bool unknown_release = false;
  std::optional<MissingSymbol> missing;
  bool missing_at_start = false;
};

// A deeply bound module reaches libc's dlsym, abort and the rest directly, unless it is given ours.
uintptr_t own_replacement(Modules modules, std::string_view name, uintptr_t real) {
  const Module* provider = module_at(modules, real);
  const std::string_view soname = provider == nullptr ? "" : provider->image().soname();
  if (soname != "libc.so.6" && soname != "libdl.so.2" && soname != "libpthread.so.0") return 0;
  return std::ranges::find_if(modules, &Module::is_tracer)->image().find_function(name).address;
}

bool is_lazy(const Module& module, const Import& import) {
  return module.range.contains(*import.slot);
}

// What the slot holds, or what the loader will put there at the first call. Zero if we cannot tell
// yet.
uintptr_t target_of(Modules modules, Module& module, const Import& import) {
  if (!is_lazy(module, import)) return *import.slot;
  const Provider provider = find_provider(modules, &module, import.name, import.version);
  if (!provider.in_scope) module.retry_sweep_after = load_generation;
  return provider.in_scope ? provider.address : 0;
}

// Our export answers to this import whether or not a library does, and for every copy of one.
void correct_export(Modules modules, const Module& module, const Import& import,
                    Findings& findings) {
  const bool lazy = is_lazy(module, import);
  if (!lazy && !is_thunk(*import.slot)) return;
  const Provider provider = find_provider(modules, &module, import.name, import.version);
  if (provider.in_scope && !provider.module->loaded_at_start) {
    // An export can tell copies apart only by the return address, which a tail call falsifies.
    const uintptr_t wrapped = wrap_symbol(modules, import.name, provider.address);
    if (is_thunk(wrapped)) redirect(module, import.slot, wrapped);
  } else if (!lazy && import.is_weak && !provider.in_scope) {
    redirect(module, import.slot, 0);
  } else if (!lazy && provider.address == 0 && !findings.missing) {
    findings.missing = {module.loader_name, import.name, import.version};
    findings.missing_at_start = module.loaded_at_start;
  }
}

bool is_cudnn_part(const Module& module) {
  return module.image().soname().starts_with("libcudnn_");
}

// A GPU library that is preloaded ahead of us, as Oclgrind's is, takes the calls and passes none on
// to our exports. Any other library there is taken for a shim, whose calls do reach them.
bool is_answered_before_us(Modules modules, const Import& import) {
  for (const Module& module : modules) {
    if (module.is_tracer()) break;
    if (module.image().find_function(import.name, import.version)) return is_gpu_module(module);
  }
  return false;
}

void watch_tensors(Modules modules, Module& module, const Import& import) {
  const uintptr_t real = target_of(modules, module, import);
  const Module* provider = module_at(modules, real);
  if (provider != nullptr && !provider->is_tracer() && tensors_setting())
    redirect(module, import.slot, tensors::watch(import.name, real));
}

// Any other slot that points into its own module is a variable, which the program has set.
bool is_in_call_table(const Module& module, const Import& import) {
  constexpr size_t kReservedSlots = 3;
  uintptr_t table = 0;
  size_t count = 0;
  for (const ElfW(Dyn)* entry = module.dynamic; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_PLTGOT) table = entry->d_un.d_ptr;
    if (entry->d_tag == DT_PLTRELSZ)
      count = entry->d_un.d_val / (sizeof(void*) == 8 ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel)));
  }
  if (!module.range.contains(table)) table += module.bias;
  return reinterpret_cast<uintptr_t>(import.slot) - table <
         (kReservedSlots + count) * sizeof(uintptr_t);
}

void watch_frees(Modules modules, Module& module, const Import& import) {
  if (is_lazy(module, import) && !is_in_call_table(module, import)) return;
  const uintptr_t real = target_of(modules, module, import);
  const Module* provider = module_at(modules, real);
  if (provider == nullptr || provider->is_tracer()) return;
  if (const uintptr_t own = deep::watch_deallocator(import.name, *provider, real); own != real)
    redirect(module, import.slot, own);
}

void sweep(Modules modules, Module& module, Findings& findings) {
  const ElfImage tracer = std::ranges::find_if(modules, &Module::is_tracer)->image();
  module.swept = true;
  module.retry_sweep_after = 0;
  module.image().for_each_import([&](const Import& import) {
    if (import.name == "__cxa_atexit" && module.image().soname().starts_with("libcupti"))
      return redirect(module, import.slot, cupti::own_at_exit());
    if (tensors::is_report(import.name)) return watch_tensors(modules, module, import);
    if (deep::is_deallocator(import.name))
      return watches_frees() ? watch_frees(modules, module, import) : void();
    const bool is_api = !functions_named(import.name).empty();
    if (!is_api && !(module.binds_deeply && tracer.find_function(import.name))) return;
    if (is_api && !import.version.empty() && tracer.find_function(import.name, import.version) &&
        (!module.binds_deeply || is_thunk(*import.slot)) &&
        !is_answered_before_us(modules, import)) {
      return correct_export(modules, module, import, findings);
    }
    const uintptr_t real = target_of(modules, module, import);
    const Module* provider = module_at(modules, real);
    if (provider == nullptr || provider->is_tracer()) return;
    // Their calls to one another lie inside a call to libcudnn, so no gap in the trace comes of
    // them.
    if (is_cudnn_part(module) && is_cudnn_part(*provider)) return;
    const uintptr_t target = is_api ? wrap_symbol(modules, import.name, real)
                                    : own_replacement(modules, import.name, real);
    if (target != 0 && target != real) redirect(module, import.slot, target);
    if (target == real && is_unknown_release(*provider, import.name))
      findings.unknown_release = true;
  });
}

void act_on(const Findings& findings) {
  if (findings.missing && findings.missing_at_start) die_of_missing_symbol(*findings.missing);
  if (findings.missing) note_missing_symbol(*findings.missing);
  // No call of that release will open the trace, and the report must say what it cannot show.
  if (findings.unknown_release && !inside_tracer) {
    const InsideTracer inside;
    ensure_trace();
  }
}

}  // namespace

void redirect(const Module& module, uintptr_t* slot, uintptr_t target) {
  const auto address = reinterpret_cast<uintptr_t>(slot);
  const auto covers = [&](const ElfW(Phdr) & segment) {
    return address - (module.bias + segment.p_vaddr) < segment.p_memsz;
  };
  const bool is_data = std::ranges::any_of(module.segments, [&](const ElfW(Phdr) & segment) {
    return segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0 && covers(segment);
  });
  if (!is_data) return;

  // The loader protects only the pages that end within the RELRO segment.
  const uintptr_t page_bytes = getauxval(AT_PAGESZ);
  const uintptr_t page = address / page_bytes * page_bytes;
  const ElfW(Phdr)* relro = module.segment(PT_GNU_RELRO);
  const bool is_protected = relro != nullptr && page + page_bytes > module.bias + relro->p_vaddr &&
                            page + page_bytes <= module.bias + relro->p_vaddr + relro->p_memsz;
  if (is_protected &&
      mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ | PROT_WRITE) != 0)
    return;
  __atomic_store_n(slot, target, __ATOMIC_RELEASE);
  if (is_protected) mprotect(reinterpret_cast<void*>(page), page_bytes, PROT_READ);
}

void sweep_new_modules() {
  const KeepErrno keep_errno;
  uint32_t newest = 0;
  with_modules([&](Modules modules) {
    for (Module& module : modules) {
      if (!std::exchange(module.examined, true) && provides_gpu_api(module)) provider_seen = true;
    }
    for (const Module& module : modules) {
      if (needs_sweep(module)) newest = module.id;
    }
    if (trace_epoch() != 0) record_modules(modules);
  });
  cupti::check_new_modules();
  if (newest == 0) return;

  // Another thread's dlopen lists a module before relocating it. dladdr waits for that to finish,
  // and unlike the other dl functions leaves dlerror alone.
  Dl_info unused;
  if (const auto wait_for_loader = GPUTRACE_NEXT(dladdr)) wait_for_loader(nullptr, &unused);
  Findings findings;
  with_modules([&](Modules modules) {
    for (Module& module : modules) {
      if (module.id <= newest && needs_sweep(module)) sweep(modules, module, findings);
    }
  });
  act_on(findings);
}

}  // namespace gputrace::preload

// The start-up code of every library calls this if it exists, as a profiler's hook: after the
// library is relocated and before its constructors, which is just when it should be swept.
extern "C" [[gnu::visibility("default")]] void
__gmon_start__() {  // NOLINT(*-reserved-identifier,*-naming)
  gputrace::record::claim_new_modules();
  gputrace::preload::sweep_new_modules();
}
