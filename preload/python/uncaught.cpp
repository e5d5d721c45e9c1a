#include "preload/python/uncaught.h"

#include <unistd.h>

#include "preload/loader/import_sweep.h"
#include "preload/python/frames.h"
#include "record/calls/call.h"
#include "record/process/next_function.h"

namespace gputrace::preload::python {
namespace {

using namespace record;

constexpr size_t kDeepestSearch = 4096;
constexpr uint32_t kIsFunction = 1;        // CO_OPTIMIZED
constexpr uint32_t kHasStarArguments = 4;  // CO_VARARGS

using Write = ssize_t(int, const void*, size_t);
constinit Write* real_write = nullptr;

// Only the main thread changes these.
constinit TracebackText printing;
constinit TracebackText uncaught;
constinit uintptr_t printer = 0;  // The code that is printing a traceback; zero if it is native.
constinit uint32_t printing_epoch = 0;
constinit std::atomic<uint32_t> uncaught_epoch{0};
constinit std::atomic<uint32_t> dying_epoch{0};  // A forked worker ends under its parent's frames.

// It shows whether the thread is running the program, or printing how it ended.
struct OutermostFrame {
  uintptr_t code = 0;       // Zero if there is no frame.
  uintptr_t exception = 0;  // Among its arguments, as in sys.excepthook.
};

uintptr_t exception_among_arguments(const Objects& objects, const FrameCursor& frame) {
  const Layout& layout = objects.layout;
  const auto named = objects.at<uint32_t>(frame.code() + layout.code_argument_count);
  for (size_t index = 0; index < std::min(named, 4U); ++index) {
    if (objects.is_exception(frame.local(index))) return frame.local(index);
  }
  if ((objects.at<uint32_t>(frame.code() + layout.code_flags) & kHasStarArguments) == 0) return 0;
  const uintptr_t rest = frame.local(named);
  for (size_t index = 0; index < std::min<size_t>(objects.tuple_size(rest), 4); ++index) {
    if (objects.is_exception(objects.tuple_item(rest, index)))
      return objects.tuple_item(rest, index);
  }
  return 0;
}

// The gputrace package wraps the `write` of stdout and stderr, so that even native code that prints
// has this one frame.
bool is_stream_wrapper(const Objects& objects, uintptr_t code) {
  Text buffer;
  return objects.text(objects.at(code + objects.layout.code_file), buffer)
      .ends_with("/gputrace/shown_exceptions.py");
}

OutermostFrame outermost_frame(const Objects& objects) {
  FrameCursor frame(objects);
  for (size_t left = kDeepestSearch; frame && left > 0; --left) {
    const FrameCursor inner = frame;
    frame.step();
    if (!frame && is_stream_wrapper(objects, inner.code())) break;
    if (!frame) return {inner.code(), exception_among_arguments(objects, inner)};
  }
  return {frame ? frame.code() : 0, 0};
}

// multiprocessing catches what ends a child, prints it, and exits. Returns the code that does.
uintptr_t dying_worker(const Objects& objects) {
  Text buffer;
  const auto field = [&](const FrameCursor& frame, uintptr_t offset) {
    return objects.text(objects.at(frame.code() + offset), buffer);
  };
  FrameCursor frame(objects);
  for (int left = 5; frame && left > 0; --left) {
    const bool prints = field(frame, objects.layout.code_name) == "print_exc";
    frame.step();
    if (prints && frame &&
        field(frame, objects.layout.code_file).ends_with("/multiprocessing/process.py"))
      return frame.code();
  }
  return 0;
}

bool is_top_level_code(const Objects& objects, uintptr_t code) {
  return code != 0 && (objects.at<uint32_t>(code + objects.layout.code_flags) & kIsFunction) == 0;
}

// For a hook that prints something other than a traceback.
void describe_object(const Objects& objects, uintptr_t exception, Thrown& thrown) {
  Text buffer;
  thrown.type << objects.type_name(exception);
  const uintptr_t arguments = objects.at(exception + objects.layout.exception_arguments());
  for (size_t index = 0; index < std::min<size_t>(objects.tuple_size(arguments), 4); ++index) {
    const std::string_view text = objects.text(objects.tuple_item(arguments, index), buffer);
    if (!text.empty()) thrown.text << (thrown.text.empty() ? "" : ", ") << text;
  }
}

[[gnu::noinline]] void parse_output(int descriptor, const void* data, size_t size) {
  const KeepErrno keep_errno;
  const InsideTracer inside;
  const Layout* layout = known_layout();
  if (layout == nullptr || !is_running()) return;
  const Objects objects(*layout, Objects::Pages::kCheckOnce);
  OutermostFrame outermost = outermost_frame(objects);
  if (outermost.code != 0 && outermost.exception == 0) {
    const uintptr_t worker = descriptor == STDERR_FILENO ? dying_worker(objects) : 0;
    if (worker == 0 && is_top_level_code(objects, outermost.code)) forget_exception();
    if (worker == 0) return;
    outermost.code = worker;
    dying_epoch = trace_epoch();
  }
  KnownPages pages;
  if (thread_id() != process_id() || !this_process_is_traced() ||
      !MemoryGuard({}, pages).readable(reinterpret_cast<uintptr_t>(data), size))
    return;

  if (outermost.code != printer || printing_epoch != trace_epoch()) {
    printing.reset();
    printer = outermost.code;
    printing_epoch = trace_epoch();
    if (outermost.exception != 0) describe_object(objects, outermost.exception, printing.exception);
  }
  // With no frame, what goes to stdout is the program's own output being flushed.
  if (descriptor == STDERR_FILENO || outermost.exception != 0)
    printing.add({static_cast<const char*>(data), size});
  if (printing.exception.type.empty()) return;
  uncaught = printing;
  uncaught_epoch = trace_epoch();
}

ssize_t write_for_interpreter(int descriptor, const void* data, size_t size) {
  if ((descriptor == STDERR_FILENO || descriptor == STDOUT_FILENO) && trace_epoch() != 0 &&
      !inside_tracer)
    parse_output(descriptor, data, size);
  return real_write(descriptor, data, size);
}

}  // namespace

void watch_tracebacks(const Module& interpreter) {
  interpreter.image().for_each_import([&](const Import& import) {
    if (import.name != "write") return;
    // Until it is first called, the slot leads to the loader, which would then overwrite it.
    const bool is_bound = !interpreter.range.contains(*import.slot);
    real_write = is_bound ? reinterpret_cast<Write*>(*import.slot) : GPUTRACE_NEXT(write);
    if (real_write != nullptr)
      redirect(interpreter, import.slot, reinterpret_cast<uintptr_t>(write_for_interpreter));
  });
}

void forget_exception() {
  if (uncaught_epoch.load(std::memory_order_relaxed) == 0 || dying_epoch == trace_epoch() ||
      thread_id() != process_id())
    return;
  uncaught_epoch = 0;
  printing_epoch = 0;
}

const TracebackText* uncaught_exception() {
  return uncaught_epoch != 0 && uncaught_epoch == trace_epoch() ? &uncaught : nullptr;
}

}  // namespace gputrace::preload::python
