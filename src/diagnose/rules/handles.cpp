// Handles that name nothing.

#include "diagnose/rule.h"

namespace gputrace::diagnose {
namespace {

struct HandleArgument {
  const api::Parameter* parameter;
  uint64_t handle;
  const model::Object* object;
};

std::vector<HandleArgument> handles_given(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  std::vector<HandleArgument> given;
  for (size_t position = 0; position < signature.result_index(); ++position) {
    const api::Type* type = signature.types[position];
    const api::Parameter& parameter = signature.declaration.parameters[position];
    if (type == nullptr || type->kind != api::Type::Kind::kHandle ||
        parameter.direction == api::Direction::kOut)
      continue;
    const read::Value value = c.call.input(position);
    for (const uint64_t handle : value.handles()) {
      given.push_back({&parameter, handle, c.model.objects().find(type, handle)});
    }
  }
  return given;
}

// Any of these statuses can be a library's way of refusing a handle.
bool may_be_about_a_handle(const Case& c) {
  if (!c.call.failed()) return c.died_inside() && c.ending.crashed();
  return c.call.status_has(
      {Word::kBadHandle, Word::kBadValue, Word::kBadContext, Word::kNotInitialised});
}

Verdict used_after_release(const Case& c) {
  if (!may_be_about_a_handle(c) || c.process().lost_calls() != 0) return std::nullopt;
  for (const auto& [parameter, handle, object] : handles_given(c)) {
    if (object == nullptr || !object->released) continue;
    return Reason{.why = fmt::format("its {} ({:#x}) was made by {} and had been released by {}",
                                     parameter->name, handle, c.describe(object->created),
                                     c.describe(*object->released)),
                  .help = "release it once, after its last use",
                  .marked = parameter->name,
                  .label = "already released",
                  .is_always_a_fault = c.call.failed()};
  }
  return std::nullopt;
}

Verdict null_handle(const Case& c) {
  if (!may_be_about_a_handle(c)) return std::nullopt;
  for (const auto& [parameter, handle, object] : handles_given(c)) {
    if (handle != 0 || api::is(api::built_in_catalog().type(parameter->type), Word::kOptional))
      continue;
    // cuDNN has optional descriptors, so past the first, only the status shows that it is needed.
    const bool is_needed = c.call.status_has({Word::kBadHandle}) ||
                           !api::is(c.call.signature->library, Word::kLayered) ||
                           parameter == c.call.signature->declaration.parameters.data();
    return Reason{.confidence = confirmed_if(is_needed),
                  .why = fmt::format("its {} is null, where a {} is needed", parameter->name,
                                     parameter->type),
                  .help = "create it before this call, and check that the creation succeeded",
                  .marked = parameter->name,
                  .label = "null"};
  }
  return std::nullopt;
}

const RuleSet kRules(
    api::Family::kNone, Priority::kHandles,
    {
        {.id = "handle-used-after-release",
         .explanation = "The call was given an object whose last reference the program had already "
                        "dropped. The finding names where it was made and where it was released.",
         .failed = used_after_release,
         .never_returned = used_after_release},
        {.id = "handle-null",
         .explanation = "The call was given a null handle, and no recorded failure left it so. It "
                        "was never created, or was overwritten.",
         .failed = null_handle,
         .never_returned = null_handle},
    });

}  // namespace
}  // namespace gputrace::diagnose
