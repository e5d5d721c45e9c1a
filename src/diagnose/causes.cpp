#include "diagnose/walk_back.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "diagnose/harmless.h"
#include "diagnose/rules/cuda/evidence.h"
#include "format/sticky_statuses.h"
#include "model/cuda_state.h"
#include "model/cuda_work.h"
#include "model/kernel_pointers.h"
#include "symbols/names.h"

namespace gputrace::diagnose {
namespace {

using read::Call;
using read::Signature;
using Effect = Signature::Effect;

// The latest incident that fits, preferring one that was never put right.
template <class Fits>
Incident* latest_where(Incidents& incidents, const Call& before, Fits fits) {
  Incident* best = nullptr;
  const auto rank = [](const Incident& incident) {
    return std::pair(incident.open_count > 0, incident.latest.start_ns);
  };
  for (Incident& incident : incidents) {
    if (incident.first.call.start_ns > before.start_ns || incident.first.call.is(before) ||
        !fits(incident))
      continue;
    if (best == nullptr || rank(incident) > rank(*best)) best = &incident;
  }
  return best;
}

// Where a call would have put an object of this type, or -1.
int output_for(const Signature& signature, const api::Type* type) {
  if (signature.effect == Effect::kCreates &&
      signature.types[static_cast<size_t>(signature.subject)] == type)
    return signature.subject;
  for (size_t position = 0; type != nullptr && position < signature.result_index(); ++position) {
    if (signature.types[position] == type &&
        signature.declaration.parameters[position].direction == api::Direction::kOut)
      return static_cast<int>(position);
  }
  return -1;
}

Link maker_of_bad_handle(const Call& symptom, size_t position, uint64_t handle,
                         const model::Model& model, Incidents& earlier) {
  const api::Type* type = symptom.signature->types[position];
  // These three numbers name the default streams.
  if ((type->name == "cudaStream_t" || type->name == "CUstream") && handle <= 2) return {};
  if (model.objects().find(type, handle) != nullptr || model.opencl_device(handle)) return {};
  Incident* maker = latest_where(earlier, symptom, [&](const Incident& incident) {
    const int output = output_for(*incident.latest.signature, type);
    if (output < 0) return false;
    const read::Value left = incident.latest.at(output);
    // A list of devices or platforms is not read after a failure, so what it held is not known.
    return left.is_integer() ? left.number() == handle : incident.open_count > 0;
  });
  return {maker,
          fmt::format("its {} was {}", symptom.signature->declaration.parameters[position].name,
                      handle == 0 ? "the null that the failure left"
                                  : fmt::format("{:#x}, which the failure left unset", handle))};
}

Link maker_of_bad_pointer(const Call& symptom, size_t position, const model::Model& model,
                          Incidents& earlier) {
  const uint64_t address = symptom.input(position).number();
  if (model.objects().memory_at(address) != nullptr) return {};
  Incident* maker = latest_where(earlier, symptom, [&](const Incident& incident) {
    const Call& failure = incident.latest;
    if (output_for(*failure.signature, nullptr) < 0 ||
        failure.signature->is_opencl() != symptom.signature->is_opencl())
      return false;
    // A small offset from what was left is the same mistake; a huge request must not claim every
    // address.
    constexpr uint64_t kLongestOffset = uint64_t{1} << 32U;
    return address - failure.subject().number() <=
           std::min(failure.at(failure.signature->size_parameter).number(), kLongestOffset);
  });
  return {maker, fmt::format("its {} was the pointer that the failure left {}",
                             symptom.signature->declaration.parameters[position].name,
                             address == 0 ? "null" : "unset")};
}

// A program that did not build, or a descriptor whose shape was refused.
Link refused_description(const Call& symptom, size_t position, const model::Model& model,
                         Incidents& earlier) {
  const model::Object* object =
      model.objects().find(symptom.signature->types[position], symptom.input(position).number());
  if (object == nullptr || (symptom.signature->effect != Effect::kCreates &&
                            symptom.signature->subject == static_cast<int>(position)))
    return {};
  const uint64_t since_ns =
      object->described ? object->described->start_ns : object->created.start_ns;
  Incident* setter = latest_where(earlier, symptom, [&](const Incident& incident) {
    const Call& failure = incident.latest;
    return failure.signature->effect == Effect::kDescribes &&
           failure.subject().number() == object->handle && failure.start_ns > since_ns;
  });
  return {setter, fmt::format("its {} was the one that the failure left unready",
                              symptom.signature->declaration.parameters[position].name)};
}

// A kernel that was found is recorded with its name, so a bare number was never one.
Link lookup_of_bad_kernel(const Call& symptom, const read::Value& kernel, Incidents& earlier) {
  if (!kernel.is_null() && !kernel.is_integer()) return {};
  Incident* lookup = latest_where(earlier, symptom, [&](const Incident& incident) {
    const Call& failure = incident.latest;
    return (failure.name().ends_with("GetFunction") || failure.name().ends_with("GetKernel")) &&
           (kernel.is_null() || failure.at(0).number() == kernel.number());
  });
  return {lookup, kernel.is_null() ? "its kernel was the null that the failure left"
                                   : "its kernel was the handle that the failure left unset"};
}

Link bad_input(const Call& symptom, const model::Model& model, Incidents& earlier) {
  const Signature& signature = *symptom.signature;
  for (size_t position = 0; position < signature.result_index(); ++position) {
    const api::Parameter& parameter = signature.declaration.parameters[position];
    const api::Type* type = signature.types[position];
    const read::Value value = symptom.input(position);
    if (parameter.direction == api::Direction::kOut) continue;
    Link link;
    if (type != nullptr && type->kind == api::Type::Kind::kHandle) {
      for (const uint64_t handle :
           value.is_integer() ? std::vector{value.number()} : value.numbers()) {
        if (link.cause == nullptr)
          link = maker_of_bad_handle(symptom, position, handle, model, earlier);
      }
      if (link.cause == nullptr) link = refused_description(symptom, position, model, earlier);
    } else if (parameter.type == "kernel") {
      link = lookup_of_bad_kernel(symptom, value, earlier);
    } else if (value.is_integer() &&
               (parameter.type == "devptr" ||
                (parameter.type == "ptr" && signature.role == Signature::Role::kCopies))) {
      link = maker_of_bad_pointer(symptom, position, model, earlier);
    }
    if (link.cause != nullptr) return link;
  }
  return {};
}

Link refused_setter(const Call& launch, const model::Model& model, Incidents& earlier) {
  const model::Object* kernel =
      model.objects().named_by(launch, launch.signature->kernel_parameter);
  if (kernel == nullptr || launch.status_name() != "CL_INVALID_KERNEL_ARGS") return {};
  Incident* setter = latest_where(earlier, launch, [&](const Incident& incident) {
    const Call& failure = incident.latest;
    return model::sets_kernel_argument(*failure.signature) &&
           failure.input(0).number() == kernel->handle &&
           failure.start_ns > kernel->created.start_ns &&
           !kernel->kernel_arguments.contains(failure.input(1).number());
  });
  return {setter, "an argument of its kernel was still unset"};
}

// Error paths are seldom tested: they wait on what they have released, or release it twice.
Link start_of_clean_up(const Call& symptom, const model::Model& model, Incidents& earlier) {
  constexpr uint64_t kMostCallsBetween = 16;
  if (is_progress(*symptom.signature) || symptom.signature->result_index() == 0 ||
      !symptom.input(0).is_integer())
    return {};
  const model::Object* object = model.objects().named_by(symptom, 0);
  if (object == nullptr || !object->released) return {};
  return {latest_where(earlier, symptom,
                       [&](const Incident& incident) {
                         const Call& failure = incident.latest;
                         if (failure.signature->effect == Effect::kRetains)
                           return failure.subject().number() == object->handle;
                         return incident.is_open() && loses_work(failure) &&
                                failure.thread == symptom.thread &&
                                symptom.number - failure.number <= kMostCallsBetween &&
                                object->released->start_ns > failure.start_ns;
                       }),
          "it used an object that the clean-up after the failure had already released"};
}

// A kernel that faulted on the pointer of an allocation that had failed.
Link maker_of_kernels_null(const Call& messenger, const model::Model& model, Incidents& earlier) {
  Incident* allocation = latest_where(earlier, messenger, [](const Incident& incident) {
    return incident.open_count > 0 && output_for(*incident.latest.signature, nullptr) >= 0;
  });
  if (allocation == nullptr) return {};
  for (const model::Unfinished& suspect : model.in_flight().suspects(false, messenger.thread)) {
    const std::string_view kernel = model.kernel_symbol(suspect.latest);
    for (const auto [index, address] : model::kernel_pointers(suspect.latest, kernel)) {
      if (address == 0 && suspect.latest.start_ns > allocation->first.call.start_ns) {
        return {allocation,
                fmt::format("it reports the fault of kernel {}, whose argument {} was the null "
                            "that the failure left",
                            model::quoted(symbols::without_signature(symbols::demangle(kernel))),
                            index)};
      }
    }
  }
  return {};
}

bool is_failed_start(const Call& failure) {
  constexpr std::array<std::string_view, 8> kStatuses = {
      "cudaErrorInsufficientDriver",   "cudaErrorNoDevice",
      "cudaErrorInitializationError",  "cudaErrorStubLibrary",
      "cudaErrorSystemDriverMismatch", "cudaErrorDevicesUnavailable",
      "CUDA_ERROR_NOT_INITIALIZED",    "CUDA_ERROR_STUB_LIBRARY"};
  return std::ranges::count(kStatuses, failure.status_name()) != 0;
}

// The same error told again.
Link echo(const Call& symptom, Incidents& earlier) {
  const auto earliest = [&](auto fits) -> Incident* {
    const auto found = std::ranges::find_if(earlier, [&](const Incident& incident) {
      return !incident.first.call.is(symptom) && fits(incident.first.call);
    });
    return found == earlier.end() ? nullptr : &*found;
  };
  if (symptom.signature->is_opencl() || !symptom.failed()) return {};
  if (Incident* fault = earliest(is_sticky))
    return {fault, "after a kernel's fault, all work in the context fails"};
  const auto is_same_start = [&](const Call& failure) {
    return failure.status_name() == symptom.status_name() && loses_work(failure);
  };
  if (Incident* start = is_failed_start(symptom) ? earliest(is_same_start) : nullptr)
    return {start, "CUDA had still not started"};
  if (symptom.status_name() == "CUDA_ERROR_NOT_INITIALIZED") {
    return {earliest([](const Call& failure) { return failure.name() == "cuInit"; }),
            "the driver had not started"};
  }
  return {};
}

// A failure that lost work is the fault however late it is read. One that the program had dealt
// with is not, and then the fault is that it was never cleared.
Link source_of_last_error(const Call& symptom, const model::Model& model, Incidents& earlier) {
  if (!reads_last_error(symptom)) return {};
  Incident* source = nullptr;
  for (Incident& incident : earlier) {
    const Call& failure = incident.latest;
    const bool fits = failure.thread == symptom.thread && failure.status == symptom.status &&
                      failure.signature->api == "cudart" && !reads_last_error(failure);
    if (fits && (source == nullptr || failure.number > source->latest.number)) source = &incident;
  }
  const model::LastError* last = stale_error_read_by(symptom, model);
  if (source == nullptr || last == nullptr) return {source, "it only repeats the last error"};
  const bool is_a_fault = loses_work(source->latest) || source->explained.reason.is_always_a_fault;
  if (!source->is_open() || !is_a_fault) return {};
  return {source, fmt::format("it only repeats the stale last error; the {} before it succeeded",
                              last->later_work->name())};
}

Link spoiler_of_capture(const Call& symptom, const model::Model& model, Incidents& earlier) {
  const auto& captures = model.cuda_work().captures();
  if (captures.empty() || !cuda::status_has(symptom, {"captureinvalidated"})) return {};
  uint64_t since_ns = UINT64_MAX;
  for (const auto& [stream, begin] : captures) since_ns = std::min(since_ns, begin.start_ns);
  const auto spoils = [](const Call& failure) {
    return cuda::status_has(failure, {"capture"}) &&
           !cuda::status_has(failure, {"captureinvalidated"}) &&
           !failure.name().ends_with("IsCapturing") && !reads_last_error(failure);
  };
  const auto spoiler = std::ranges::find_if(earlier, [&](const Incident& incident) {
    return incident.latest.start_ns > since_ns &&
           (spoils(incident.latest) || std::ranges::any_of(incident.inner_failures, spoils));
  });
  return {spoiler == earlier.end() ? nullptr : &*spoiler, "the failure had spoilt the capture"};
}

Link source_of_missing_context(const Call& symptom, const model::Model& model, Incidents& earlier) {
  if (symptom.status_name() != "CUDA_ERROR_INVALID_CONTEXT" ||
      model.cuda().contexts().current(symptom.thread) != 0)
    return {};
  return {latest_where(earlier, symptom,
                       [](const Incident& incident) {
                         const std::string& name = incident.latest.name();
                         return incident.is_open() &&
                                (name == "cuCtxCreate" || name == "cuDevicePrimaryCtxRetain");
                       }),
          "the failure had left its thread without a context"};
}

// cuDNN leaves zeros when it cannot work out an output's shape, and programs pass them straight on.
Link source_of_empty_shape(const Call& symptom, Incidents& earlier) {
  if (!symptom.name().starts_with("cudnnSetTensor")) return {};
  constexpr uint64_t kMostCallsBetween = 4;
  return {latest_where(earlier, symptom,
                       [&](const Incident& incident) {
                         const Call& failure = incident.latest;
                         return incident.is_open() && failure.name().ends_with("OutputDim") &&
                                failure.thread == symptom.thread &&
                                symptom.number - failure.number <= kMostCallsBetween;
                       }),
          "its shape was the one that the failure did not give"};
}

}  // namespace

int32_t sticky_status(const Call& failure) {
  if (!failure.failed() || failure.signature->is_opencl()) return 0;
  if (failure.signature->api != "cudart" && failure.signature->api != "cuda")
    return static_cast<int32_t>(failure.notes()["context_error"].number());
  // By name, as an older runtime has other numbers.
  const api::Type* current =
      api::built_in_catalog().type(failure.signature->api == "cudart" ? "cudaError" : "CUresult");
  const std::string_view name = failure.status_name();
  for (const int32_t code : format::kStickyStatuses) {
    const api::Enumerator* known = current->enumerator(code);
    if (known != nullptr && known->name == name) return code;
  }
  return 0;
}

const model::LastError* stale_error_read_by(const Call& call, const model::Model& model) {
  const model::LastError* last = model.cuda_work().last_error(call.thread);
  const bool is_stale = reads_last_error(call) && last != nullptr && last->later_work &&
                        last->source.status == call.status && !is_sticky(call);
  return is_stale ? last : nullptr;
}

Link find_cause(const Call& symptom, const model::Model& model, Incidents& earlier) {
  Link link = echo(symptom, earlier);
  if (link.cause == nullptr && is_sticky(symptom))
    return maker_of_kernels_null(symptom, model, earlier);
  if (link.cause == nullptr) link = source_of_last_error(symptom, model, earlier);
  if (link.cause == nullptr) link = spoiler_of_capture(symptom, model, earlier);
  if (link.cause == nullptr) link = source_of_missing_context(symptom, model, earlier);
  if (link.cause == nullptr) link = source_of_empty_shape(symptom, earlier);
  if (link.cause == nullptr) link = bad_input(symptom, model, earlier);
  if (link.cause == nullptr) link = refused_setter(symptom, model, earlier);
  if (link.cause == nullptr) link = start_of_clean_up(symptom, model, earlier);
  return link;
}

Link find_cause_of_null_argument(const Call& launch, const model::Model& model,
                                 Incidents& earlier) {
  const model::Object* kernel =
      model.objects().named_by(launch, launch.signature->kernel_parameter);
  if (kernel == nullptr) return {};
  for (const auto& [index, setter] : kernel->kernel_arguments) {
    const read::Value value = setter["arg_value"];
    if (value.bytes_as_number() != 0 || value.data.size() != model.process().header().pointer_bytes)
      continue;
    const api::Type* buffer = api::built_in_catalog().type("cl_mem");
    return {latest_where(earlier, setter,
                         [&](const Incident& incident) {
                           return output_for(*incident.latest.signature, buffer) >= 0;
                         }),
            fmt::format("argument {} of its kernel was the null that the failure left", index)};
  }
  return {};
}

}  // namespace gputrace::diagnose
