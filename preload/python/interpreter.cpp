#include "preload/python/interpreter.h"

#include <algorithm>

#include "preload/python/stacks.h"
#include "preload/python/uncaught.h"
#include "record/store/dictionary.h"
#include "record/store/python_frames.h"

namespace gputrace::preload::python {
namespace {

using namespace record;

// Written under with_modules. The functions only read a variable each; faulthandler calls them from
// signal handlers.
struct Interpreter {
  uint32_t module = 0;
  std::atomic<uint32_t> unloads{0};  // When the module was last seen to be there.
  FixedText<32> version;
  std::atomic<bool> is_readable{false};
  Layout layout;
  int (*is_initialized)() = nullptr;
  uintptr_t (*thread_state)() = nullptr;
};

constinit Interpreter interpreter;

void record_interpreter() {
  add_fact("python", [](format::Encoder& values) {
    values.pair("version", interpreter.version.view());
    values.pair("module", interpreter.module);
    values.pair("readable", interpreter.is_readable ? 1U : 0U);
  });
}

std::optional<Layout> choose_layout(const ElfImage& image, std::string_view version) {
  // Layouts move until the first release candidate.
  if (!version.starts_with("3.") || version.find_first_of("ab") != std::string_view::npos)
    return std::nullopt;
  const auto minor = static_cast<int>(leading_number(after(version, 2)));
  // Before 3.13, a build with Py_TRACE_REFS has wider objects.
  if (minor < 13 && image.find_function("_Py_ForgetReference")) return std::nullopt;
  return layout_of(minor, image.find_variable("_PyRuntime").address);
}

void examine(const Module& module) {
  if (interpreter.module != 0) return;
  const ElfImage image = module.image();
  const Definition thread_state = image.find_function("PyGILState_GetThisThreadState");
  if (!thread_state) return;
  const Definition is_initialized = image.find_function("Py_IsInitialized");
  const Definition get_version = image.find_function("Py_GetVersion");
  if (!is_initialized || !get_version) return;

  std::string_view banner = reinterpret_cast<const char* (*)()>(get_version.address)();
  interpreter.version.clear() << take_until(banner, ' ');
  interpreter.module = module.id;
  interpreter.unloads = unload_count.load();
  if (const std::optional<Layout> layout = choose_layout(image, interpreter.version.view())) {
    interpreter.layout = *layout;
    interpreter.is_initialized = reinterpret_cast<int (*)()>(is_initialized.address);
    interpreter.thread_state = reinterpret_cast<uintptr_t (*)()>(thread_state.address);
    interpreter.is_readable = true;
    offer_stacks();
    watch_tracebacks(module);
  }
  record_interpreter();
}

[[gnu::noinline]] void check_still_loaded() {
  with_modules([](Modules modules) {
    if (std::ranges::count(modules, interpreter.module, &Module::id) == 0) {
      interpreter.is_readable = false;
      interpreter.module = 0;
    }
    interpreter.unloads = unload_count.load();
  });
}

}  // namespace

void look_for_interpreter() {
  examine_module_in_stack = examine;
  with_modules([](Modules modules) {
    if (interpreter.module != 0) record_interpreter();  // Found before a fork.
    // Any other may be halfway through another thread's dlopen, and not yet fit to be called.
    for (const Module& module : modules) {
      if (module.loaded_at_start) examine(module);
    }
  });
}

const Layout* known_layout() {
  if (interpreter.is_readable && interpreter.unloads != unload_count) check_still_loaded();
  return interpreter.is_readable ? &interpreter.layout : nullptr;
}

bool is_running() { return interpreter.is_initialized() != 0; }

uintptr_t innermost_frame(const Objects& objects) {
  // As it shuts down, Python frees the frames of threads that are still in native code.
  const uintptr_t thread = is_running() ? interpreter.thread_state() : 0;
  if (thread == 0) return 0;
  const Layout& layout = objects.layout;
  const uintptr_t frame = objects.at(thread + layout.thread_frame);
  return layout.cframe_frame == kNoField ? frame : objects.at(frame + layout.cframe_frame);
}

}  // namespace gputrace::preload::python
