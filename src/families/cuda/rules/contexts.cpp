// Work in a context that is gone, in the wrong one or in none, and errors left from earlier.

#include "families/cuda/evidence.h"

namespace gputrace::cuda {
namespace {

using model::Object;
using read::Call;

struct Used {
  Key parameter;
  std::string name;
  const Object* object;
};

const Object* module_of_kernel(const Case& c) {
  const Kernel kernel = state_of(c.model).kernel(c.call);
  const Object* module = c.model.objects().find("CUmodule", kernel.module);
  return module != nullptr && module->created.start_ns < kernel.found_ns ? module : nullptr;
}

// What the call was given that lives in a context.
std::vector<Used> objects_used(const Case& c) {
  const read::Signature& signature = *c.call.signature;
  std::vector<Used> used;
  for (size_t position = 0; position < signature.result_index(); ++position) {
    const api::Parameter& parameter = signature.declaration.parameters[position];
    if (parameter.direction != api::Direction::kValue) continue;
    if (parameter.type == "kernel") {
      used.push_back({parameter.name, "the module of " + c.kernel(), module_of_kernel(c)});
    } else if (signature.types[position] != nullptr) {
      used.push_back({parameter.name, "its " + parameter.name,
                      c.model.objects().named_by(c.call, static_cast<int>(position))});
    }
  }
  for (const Operand& operand : operands_of(c.call)) {
    const Object* memory = c.model.objects().memory_at(operand.base);
    if (memory != nullptr && (operand.side != Operand::Side::kHost || memory->is_host_memory()))
      used.push_back({operand.parameter, "its " + operand.name, memory});
  }
  if (c.call.has(Word::kHost) && c.call.effect() == model::Effect::kReleases)
    used.push_back({{}, "its pointer", c.model.objects().memory_at(c.call.at(0).number())});
  std::erase_if(used, [](const Used& each) {
    return each.object == nullptr || each.object->owner.context == 0;
  });
  return used;
}

bool lacks_context(const Case& c) { return c.failure_with(Word::kBadContext) != nullptr; }

bool refused_an_object(const Case& c) {
  return crashed_inside(c) || lacks_context(c) ||
         c.call.status_has({Word::kBadValue, Word::kBadHandle, Word::kBadPointer, Word::kInternal});
}

std::string origin_of(const Case& c, const Object& object) {
  return object.type == nullptr ? "points into " + describe_allocation(c, object)
                                : "came from " + c.describe(object.created);
}

std::string describe_context(const Case& c, uint64_t id) {
  const Context* context = state_of(c.model).contexts.find(id);
  if (context != nullptr && context->is_primary)
    return fmt::format("the primary context of device {}", context->device);
  return fmt::format(
      "context {:#x}{}", id,
      context != nullptr && context->created ? " from " + c.describe(*context->created) : "");
}

Verdict context_destroyed(const Case& c) {
  if (!lacks_context(c) || c["ctx"]) return std::nullopt;
  const Contexts& contexts = state_of(c.model).contexts;
  uint64_t id = contexts.current(c.call.thread);
  // Destroying a context also takes it off the caller's own stack.
  if (const Call* last = contexts.last_switch(c.call.thread);
      id == 0 && last != nullptr && last->name() == "cuCtxDestroy")
    id = last->at(0).number();
  const Context* context = contexts.find(id);
  if (context == nullptr || !context->ended) return std::nullopt;
  const Call& end = *context->ended;
  return Reason{
      .confidence = c.if_nothing_was_missed(),
      .why = fmt::format("this thread was using {}, which had been destroyed by {}{}",
                         describe_context(c, id), c.describe(end), if_on_another_thread(c, end)),
      .help =
          "destroy a context only after everything that uses it has finished and been "
          "freed, destructors included"};
}

Verdict outlived_context(const Case& c) {
  if (!refused_an_object(c)) return std::nullopt;
  for (const auto& [parameter, name, object] : objects_used(c)) {
    if (!object->went_with_its_context) continue;
    return Reason{
        .confidence = c.if_nothing_was_missed(),
        .why = fmt::format("{} {}, and was destroyed with its context by {}", name,
                           origin_of(c, *object), c.describe(*object->released)),
        .help = fmt::format("finish with it and free it before {}, or create it again afterwards",
                            object->released->name()),
        .marked = parameter,
        .label = "its context is gone"};
  }
  return std::nullopt;
}

Verdict module_unloaded(const Case& c) {
  const Object* module = refused_an_object(c) ? module_of_kernel(c) : nullptr;
  if (module == nullptr || !module->released) return std::nullopt;
  return Reason{
      .confidence = c.if_nothing_was_missed(),
      .why = fmt::format("{} belongs to the module from {}, which had been unloaded by {}",
                         c.kernel(), c.describe(module->created), c.describe(*module->released)),
      .help = "keep the module loaded for as long as its kernels are used"};
}

Verdict no_context(const Case& c) {
  const Contexts& contexts = state_of(c.model).contexts;
  if (!c.status_is({"CUDA_ERROR_INVALID_CONTEXT"}) || c["ctx"] ||
      contexts.current(c.call.thread) != 0)
    return std::nullopt;
  std::string history = "the process had not created one";
  std::string help = "first call cuDevicePrimaryCtxRetain, and cuCtxSetCurrent with its context";
  for (const auto& [id, context] : contexts.all()) {
    if (!context.created || context.ended) continue;
    history = fmt::format("{}, made on thread {}, was never made current on this one",
                          describe_context(c, id), context.created->thread);
    help = context.created->thread == c.call.thread
               ? "call cuCtxSetCurrent: cuDevicePrimaryCtxRetain does not make its context current"
               : "each thread needs its own cuCtxSetCurrent or cuCtxPushCurrent";
  }
  if (const Call* last = contexts.last_switch(c.call.thread)) {
    history = c.describe(*last) + " left it without one";
    help = fmt::format("make this call before that {}, or make the context current again",
                       last->name());
  }
  return Reason{.confidence = c.if_nothing_was_missed(),
                .why = fmt::format("thread {} has no current context: {}", c.call.thread, history),
                .help = help};
}

Verdict wrong_context(const Case& c) {
  const uint64_t current = state_of(c.model).contexts.owner_of(c.call).context;
  if (current == 0 || !refused_an_object(c) ||
      c.is_any({"cudaMemcpyPeer", "cudaMemcpyPeerAsync", "cudaMemcpy3DPeer",
                "cudaMemcpy3DPeerAsync", "cuMemcpyPeer", "cuMemcpyPeerAsync", "cuMemcpy3DPeer",
                "cuMemcpy3DPeerAsync"}))
    return std::nullopt;
  for (const auto& [parameter, name, object] : objects_used(c)) {
    if (object->released || object->owner.context == current || object->is_host_memory()) continue;
    // Memory can often be reached from another context, so it may not be what was refused.
    const bool is_proved = object->type != nullptr && c.model.saw_everything() &&
                           c.call.status_has({Word::kBadHandle, Word::kBadContext});
    return Reason{
        .confidence = confirmed_if(is_proved),
        .why = fmt::format("{} {} and belongs to {}, but this thread was using {}", name,
                           origin_of(c, *object), describe_context(c, object->owner.context),
                           describe_context(c, current)),
        .help =
            "switch back to its context or device before using it, or share one context, such as "
            "the device's primary one",
        .marked = parameter,
        .label = "from another context"};
  }
  return std::nullopt;
}

Verdict event_has_no_time(const Case& c) {
  if (!c.is_any({"cudaEventElapsedTime", "cuEventElapsedTime"}) ||
      !c.call.status_has({Word::kBadHandle}))
    return std::nullopt;
  for (const auto& [parameter, name, event] : objects_used(c)) {
    const bool is_untimed = (event->created.at(1).number() & CU_EVENT_DISABLE_TIMING) != 0;
    if (event->released || (!is_untimed && event->bound_ns != 0)) continue;
    return Reason{.confidence = confirmed_if(is_untimed || c.model.saw_everything()),
                  .why = fmt::format("{} {}{}", name, origin_of(c, *event),
                                     is_untimed ? " with timing disabled"
                                                : ", and was never recorded on a stream"),
                  .help = is_untimed
                              ? "create it without cudaEventDisableTiming"
                              : "call cudaEventRecord on both events, and wait for the later",
                  .marked = parameter,
                  .label = "has no time",
                  .is_a_mistake = true};
  }
  return std::nullopt;
}

Verdict stale_last_error(const Case& c) {
  const LastError* last = stale_error_read_by(c);
  if (last == nullptr || !last->later_work) return std::nullopt;
  const std::string kernel = describe_kernel(c.model.objects().kernel_symbol(*last->later_work));
  const bool is_launch = last->later_work->signature->kernel_parameter >= 0;
  return Reason{
      .confidence = c.if_nothing_was_missed(),
      .why = fmt::format("the program went on from this failure but never cleared it, so {} later "
                         "returned it as a stale last error, although {}{} had succeeded",
                         c.describe(c.call), c.describe(*last->later_work),
                         is_launch ? ", of " + kernel + "," : ""),
      .help = fmt::format("call cudaGetLastError() where the failure of {} is handled, to clear it",
                          last->source.name()),
      .blames = last->source};
}

// Before the rules for handles and pointers, which would call these objects released or freed.
const RuleSet kRules(
    kCuda, Priority::kHandles,
    {
        {.id = "cuda-context-destroyed",
         .explanation =
             "The thread's context had been destroyed or reset, perhaps by another thread or by a "
             "library's clean-up. The finding names the call that did it.",
         .failed = context_destroyed},
        {.id = "cuda-object-outlived-context",
         .explanation = "cudaDeviceReset and cuCtxDestroy take every allocation, stream, event, "
                        "module and library handle of the context with them. The runtime then "
                        "starts a new context, in which the old ones mean nothing.",
         .failed = outlived_context,
         .never_returned = outlived_context},
        {.id = "cuda-module-unloaded",
         .explanation = "A kernel's handle is only valid while its module is loaded.",
         .failed = module_unloaded,
         .never_returned = module_unloaded},
        {.id = "cuda-no-current-context",
         .explanation = "The driver API works in the calling thread's current context. A new "
                        "thread has none, and neither has one that popped its last.",
         .failed = no_context},
        {.id = "cuda-stale-last-error",
         .explanation = "The runtime keeps a thread's last error until cudaGetLastError reads it, "
                        "and later successes do not clear it. A check after a good launch then "
                        "reports a failure that was handled long before.",
         .failed = stale_last_error},
    });

// After the rules for arguments, since some calls do take another context's objects.
const RuleSet kLateRules(
    kCuda, Priority::kResources,
    {
        {.id = "cuda-event-has-no-time",
         .explanation = "The time between two events exists only if both have been recorded, and "
                        "neither was created with timing disabled.",
         .failed = event_has_no_time},
        {.id = "cuda-wrong-context",
         .explanation = "Streams, events, kernels and library handles belong to the context, and "
                        "so to the device, that was current when they were made. The call was made "
                        "with another one current.",
         .failed = wrong_context},
    });

}  // namespace
}  // namespace gputrace::cuda
