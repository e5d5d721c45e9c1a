#include "report/diff/normalize.h"

#include <fmt/format.h>

#include <algorithm>

#include "diagnose/failure_kinds.h"
#include "model/kernel_source.h"

namespace gputrace::report::diff {
namespace {

using model::Decoded;
using read::Call;
using Effect = read::Signature::Effect;
using Role = read::Signature::Role;

constexpr const char* kAddress = "an address";
constexpr size_t kWhole = size_t{1} << 24U;

bool looks_like_address(uint64_t number) { return number >> 40U != 0 && number >> 48U == 0; }

// Temporary folders, and the folders of two machines, differ.
std::string without_paths(std::string_view text) {
  std::string rest;
  while (!text.empty()) {
    const std::string_view word = text.substr(0, std::min(text.find(' '), text.size() - 1) + 1);
    text.remove_prefix(word.size());
    const bool is_path = contains(word, '/') && !word.starts_with("-D");
    rest += !is_path ? word : word.ends_with(' ') ? "PATH " : "PATH";
  }
  return rest;
}

void mask_varying_parts(Decoded& value) {
  const bool is_address = value.kind == Decoded::Kind::kWord &&
                          (value.text.starts_with("0x") || value.text.starts_with('&'));
  if (is_address) value.text = kAddress;
  if (value.kind == Decoded::Kind::kUnreadable) value.text = kAddress;
  if (value.kind == Decoded::Kind::kText) value.text = without_paths(value.text);
  for (Decoded& part : value.parts) {
    // The unused fields of a struct hold whatever was on the stack.
    if (value.kind == Decoded::Kind::kRecord && part.kind == Decoded::Kind::kUnsigned &&
        looks_like_address(part.bits))
      part.bits = 0;
    mask_varying_parts(part);
  }
}

std::string describe(const model::Object& object) {
  std::string text = object.released ? "a released " : "a ";
  text += object.type == nullptr ? "device address" : object.type->name;
  if (object.type != nullptr && object.size_bytes != 0)
    text += " of " + counted(object.size_bytes, "byte");
  return text;
}

// A kernel's argument or an attribute, whose type is not known.
std::string describe_bytes(const Call& call, const read::Value& value,
                           const model::Objects& objects) {
  const std::optional<uint64_t> number = value.bytes_as_number();
  // Anything larger may hold padding or pointers.
  if (!number) return counted(std::max<uint64_t>(value.full_length, value.data.size()), "byte");
  if (value.data.size() == call.process->header().pointer_bytes) {
    for (const char* type : {"cl_mem", "cl_sampler", "cl_command_queue"}) {
      if (const model::Object* object = objects.find(type, *number)) return describe(*object);
    }
    if (looks_like_address(*number) ||
        (call.signature->family != api::Family::kOpencl && *number > 0xfffff))
      return kAddress;
  }
  return *number > 0xffffff ? fmt::format("{:#x}", *number) : std::to_string(*number);
}

bool is_event(const api::Type* type) { return type != nullptr && type->name == "cl_event"; }

// Programs drop the events that have already finished from a wait list.
bool varies_between_runs(const api::Parameter& parameter, const api::Type* type) {
  return parameter.direction == api::Direction::kOut ||
         parameter.direction == api::Direction::kInOut || is_event(type) ||
         parameter.name.starts_with("num_events") || parameter.name == "lengths";
}

}  // namespace

std::vector<Argument> normalized_arguments(const Call& call, const model::Model& model,
                                           const Comparable& comparable) {
  const read::Signature& signature = *call.signature;
  const model::CallInContext seen = model.in_context(call);
  std::vector<Decoded> arguments = seen.arguments();
  std::vector<Argument> normalized;
  for (size_t position = 0; position < arguments.size(); ++position) {
    const api::Parameter& parameter = signature.declaration.parameters[position];
    if (varies_between_runs(parameter, signature.types[position])) continue;
    Decoded& argument = arguments[position];
    const read::Value value = call.input(position);
    const bool is_word = argument.kind == Decoded::Kind::kWord;
    const model::Object* object =
        is_word && signature.types[position] != nullptr
            ? model.objects().find(signature.types[position], value.number())
            : nullptr;
    std::string text;
    if (parameter.type == "str" && parameter.name == call.clause(Word::kSource).first().text) {
      if (!comparable.source) continue;
      text = model::source_of(call);
    } else if (std::cmp_equal(position, signature.kernel_parameter)
                   ? comparable.changed.contains("kernel")
                   : parameter.type == "str" && comparable.changed.contains(parameter.name)) {
      continue;
    } else if (value.kind == read::Value::Kind::kBytes) {
      text = describe_bytes(call, value, model.objects());
    } else if (object != nullptr && (object->released || object->size_bytes != 0)) {
      text = describe(*object);
    } else if (parameter.type == "u64" && value.number() != 0 &&
               (looks_like_address(value.number()) || parameter.name == "handle" ||
                signature.subject == static_cast<int>(position))) {
      text = kAddress;
    } else {
      mask_varying_parts(argument);
      text = model::to_text(argument, kWhole);
    }
    normalized.push_back({parameter.name, std::move(text)});
  }
  return normalized;
}

Category category_of(const Call& call) {
  const read::Signature& signature = *call.signature;
  if (call.depth > 0) return Category::kIgnored;
  if (call.failed() && (!diagnose::routine_reason(call).empty() ||
                        call.status_name() == "CL_PROFILING_INFO_NOT_AVAILABLE"))
    return Category::kIgnored;
  if (signature.role == Role::kAsks) return Category::kProbe;
  if (!call.succeeded()) return Category::kWork;

  // These come with each turn of a polling loop.
  if (call.is_any(
          {"clFlush", "cudaSetDevice", "cuCtxSetCurrent", "cuCtxPushCurrent", "cuCtxPopCurrent"}))
    return Category::kIgnored;
  if (signature.role == Role::kWaits) return Category::kWait;
  const api::Type* subject =
      signature.subject < 0 ? nullptr : signature.types[static_cast<size_t>(signature.subject)];
  if (api::is(subject, Word::kProgram)) return Category::kProgram;
  if (signature.effect == Effect::kRetains || signature.effect == Effect::kReleases) {
    // Wrappers retain and release whatever a query hands them, in each turn of a polling loop.
    const bool is_handed_out =
        subject != nullptr && signature.family == api::Family::kOpencl && subject->name != "cl_mem";
    return is_handed_out ? Category::kIgnored : Category::kCleanUp;
  }
  return Category::kWork;
}

}  // namespace gputrace::report::diff
