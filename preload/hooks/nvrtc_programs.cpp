#include "preload/hooks/cuda.h"
#include "record/process/library_query.h"
#include "record/process/system.h"
#include "record/store/dictionary.h"

namespace gputrace::preload::cuda {
namespace {

constexpr int32_t kInvalidInput = 3;
constexpr int32_t kInvalidProgram = 4;
constexpr size_t kLongestLog = size_t{16} << 20U;

void note_log(uint32_t module, uintptr_t program, format::Encoder& notes) {
  auto* get_size =
      record::library_function<int(uintptr_t, size_t*)>(module, "nvrtcGetProgramLogSize");
  auto* get_log = record::library_function<int(uintptr_t, char*)>(module, "nvrtcGetProgramLog");
  size_t size = 0;
  if (get_size == nullptr || get_log == nullptr || get_size(program, &size) != 0) return;
  if (size <= 1 || size > kLongestLog) return;
  auto* log = static_cast<char*>(record::map_memory(size + 1));
  if (log != nullptr && get_log(program, log) == 0) {
    notes.text("build_log");
    record::encode_text(notes, log);
  }
  record::unmap_memory(log, size + 1);
}

void note_version(uint32_t module, format::Encoder& notes) {
  auto* get_version = record::library_function<int(uint32_t*, uint32_t*)>(module, "nvrtcVersion");
  if (uint32_t major = 0, minor = 0; get_version != nullptr && get_version(&major, &minor) == 0)
    notes.pair("compiler_version", 1000 * major + 10 * minor);
}

void note_architectures(uint32_t module, format::Encoder& notes) {
  auto* get_count = record::library_function<int(uint32_t*)>(module, "nvrtcGetNumSupportedArchs");
  auto* get_list = record::library_function<int(uint32_t*)>(module, "nvrtcGetSupportedArchs");
  std::array<uint32_t, 64> room{};
  uint32_t count = 0;
  if (get_count == nullptr || get_list == nullptr || get_count(&count) != 0) return;
  if (count > room.size() || get_list(room.data()) != 0) return;
  notes.text("architectures");
  notes.marked(format::kList, count);
  for (const uint32_t architecture : std::span(room.data(), count)) notes.number(architecture);
}

}  // namespace

void note_failed_compile(const Invocation& invocation, format::Encoder& notes) {
  const record::Call& call = invocation.call;
  const uint32_t module = invocation.binding->module;
  const auto status = static_cast<int32_t>(call.arguments[call.function->parameter_count]);
  // These two come before the handle is used, so it may be dangling and asking could crash.
  if (status != kInvalidInput && status != kInvalidProgram)
    note_log(module, static_cast<uintptr_t>(call.arguments[0]), notes);
  note_version(module, notes);
  note_architectures(module, notes);
}

}  // namespace gputrace::preload::cuda
