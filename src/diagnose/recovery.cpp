#include "diagnose/redo.h"

#include <algorithm>
#include <array>
#include <set>

#include "diagnose/harmless.h"
#include "model/kernel_source.h"
#include "model/launch.h"
#include "model/wording.h"
#include "symbols/names.h"

namespace gputrace::diagnose {
namespace {

using read::Call;
using Effect = read::Signature::Effect;
using Role = read::Signature::Role;
using Kernels = std::vector<model::KernelDeclaration>;

bool same_place(const Call& one, const Call& other) {
  return one.stack_id != 0 && one.stack_id == other.stack_id;
}

// A kernel's name without the words that tell its variants apart: "gemm" for "gemm_tiled".
std::string purpose_of(std::string_view symbol) {
  constexpr std::array<std::string_view, 22> kVariants = {
      "fallback", "naive", "simple", "generic", "basic", "plain", "portable", "optimized",
      "opt",      "fast",  "slow",   "safe",    "tiled", "local", "global",   "shared",
      "fp16",     "fp32",  "fp64",   "half",    "float", "double"};
  std::string name = model::lower_case(symbols::without_signature(symbols::demangle(symbol)));
  std::erase(name, '_');
  for (const std::string_view word : kVariants) {
    if (name.ends_with(word)) name.resize(name.size() - word.size());
    if (name.starts_with(word)) name.erase(0, word.size());
  }
  return name;
}

Kernels kernels_of(const Attempt& build) {
  return build.program ? model::kernels_in(model::own_source_of(*build.program)) : Kernels();
}

bool share_a_purpose(const Kernels& some, const Kernels& others) {
  std::set<std::string> purposes;
  for (const model::KernelDeclaration& kernel : some) purposes.insert(purpose_of(kernel.name));
  return std::ranges::any_of(others, [&](const model::KernelDeclaration& kernel) {
    return purposes.contains(purpose_of(kernel.name));
  });
}

bool redoes_build(const Attempt& success, const Attempt& failure, Interval interval) {
  if (failure.program && success.program && failure.program->is(*success.program)) return true;
  const Kernels wanted = kernels_of(failure);
  const Kernels built = kernels_of(success);
  // A kernel with no parameters can do nothing: it was built to see what the compiler takes.
  const bool was_a_test = std::ranges::all_of(
      wanted, [](const model::KernelDeclaration& kernel) { return kernel.parameters.empty(); });
  if (was_a_test || built.empty())
    return same_place(success.call, failure.call) || !interval.other_attempts;
  return share_a_purpose(wanted, built);
}

bool redoes_launch(const Attempt& success, const Attempt& failure, Interval interval) {
  const read::Signature& signature = *failure.call.signature;
  // A library that refuses one algorithm is asked for another.
  if (signature.kernel_parameter < 0) {
    const bool was_unsupported =
        failure.call.status_name().find("NOT_SUPPORTED") != std::string_view::npos;
    return was_unsupported || (success.call.name() == signature.name && !interval.other_work);
  }
  if (success.kernel != failure.kernel) {
    return !interval.other_attempts && !failure.kernel.empty() && !success.kernel.empty() &&
           purpose_of(success.kernel) == purpose_of(failure.kernel);
  }
  const model::Launch refused = model::Launch::of(failure.call);
  const model::Launch accepted = model::Launch::of(success.call);
  const uint64_t wanted = model::product(refused.grid);
  const bool covers = !signature.is_opencl() || (model::product(accepted.grid) >= wanted &&
                                                 model::product(accepted.grid) / 4 < wanted);
  // Later, and over another range, it is the same kernel doing other work.
  if (accepted.group != refused.group || accepted.shared_bytes != refused.shared_bytes)
    return covers || !interval.other_attempts || same_place(success.call, failure.call);
  // With the same groups it is a redo only if it came at once, and padded the range or split the
  // grid.
  return !interval.other_work && covers && wanted != 0;
}

bool redoes_creation(const Attempt& success, const Attempt& failure, Interval interval) {
  const read::Signature& signature = *failure.call.signature;
  if (signature.kernel_parameter >= 0 && signature.kernel_parameter == signature.subject) {
    const std::string_view status = failure.call.status_name();
    const bool asked_by_name =
        status == "CL_INVALID_KERNEL_NAME" || status == "CUDA_ERROR_NOT_FOUND";
    return success.kernel == failure.kernel ||
           (!interval.other_attempts &&
            (asked_by_name || purpose_of(success.kernel) == purpose_of(failure.kernel)));
  }
  if (signature.size_parameter < 0 || !interval.other_attempts) return true;
  const Call& made = success.call;
  const uint64_t place = failure.call.input(static_cast<size_t>(signature.subject)).bits;
  return same_place(made, failure.call) ||
         made.at(made.signature->size_parameter).number() ==
             failure.call.at(signature.size_parameter).number() ||
         (place != 0 && made.input(static_cast<size_t>(made.signature->subject)).bits == place);
}

// The same memory at one end or the other.
bool redoes_copy(const Call& success, const Call& failure) {
  const auto same = [&](size_t position) {
    return success.input(position).number() == failure.input(position).number();
  };
  const bool same_function = success.name() == failure.name();
  if (!failure.signature->is_opencl())
    return same_function ? same(0) || same(1) : same(0) && same(1);
  // A program that cannot map reads or writes instead.
  if (!same_function) return same(1) && failure.name().starts_with("clEnqueueMap");
  return same(1) && (success["offset"].number() == failure["offset"].number() ||
                     (failure["ptr"] && success["ptr"].bits == failure["ptr"].bits));
}

// How many work-items or threads in all.
uint64_t range_of(const Call& call, const model::Launch& launch) {
  return model::product({model::product(launch.grid),
                         call.signature->is_opencl() ? 1 : model::product(launch.group)});
}

}  // namespace

Attempt Attempt::of(const Call& call, const model::Model& model) {
  Attempt attempt{call, model.kernel_symbol(call), {}};
  if (!call.signature->is_opencl()) return attempt;
  const model::Object* kernel = model.objects().named_by(call, "kernel");
  const model::Object* program =
      model.objects().named_by(kernel == nullptr ? call : kernel->created, "program");
  if (program != nullptr) attempt.program = program->created;
  return attempt;
}

std::string family_of(const read::Signature& signature) {
  const std::string prefix = signature.is_opencl() ? "opencl " : "cuda ";
  if (signature.role == Role::kLaunches) return prefix + "launch";
  if (signature.role == Role::kBuilds) return prefix + "build";
  if (signature.role == Role::kCopies) return prefix + "copy";
  if (signature.role == Role::kWaits || signature.subject < 0) return signature.name;
  std::string type = signature.type_name(static_cast<size_t>(signature.subject));
  if (signature.subject_is_memory() || type == "cl_mem") type = "memory";
  if (signature.effect == Effect::kCreates) return prefix + "create " + type;
  return signature.effect == Effect::kDescribes ? prefix + "describe " + type : signature.name;
}

bool redoes(const Attempt& success, const Attempt& failure, Interval interval) {
  const Call& done = success.call;
  const Call& failed = failure.call;
  const read::Signature& signature = *failed.signature;
  const bool same_object = done.input(0).number() == failed.input(0).number();
  if (signature.role == Role::kLaunches) return redoes_launch(success, failure, interval);
  if (signature.role == Role::kBuilds) return redoes_build(success, failure, interval);
  if (signature.role == Role::kCopies) return !interval.other_work && redoes_copy(done, failed);
  if (signature.effect == Effect::kCreates) return redoes_creation(success, failure, interval);
  if (model::sets_kernel_argument(signature))
    return same_object && done.input(1).number() == failed.input(1).number() &&
           !interval.other_work;
  if (signature.effect == Effect::kDescribes)
    return done.subject().number() == failed.subject().number() && !interval.other_work;
  if (ran_out(failed) && signature.role == Role::kAsks)
    return same_place(done, failed) && same_object && !interval.other_attempts;
  if (signature.role == Role::kWaits) return same_object && !interval.other_work;
  return is_probe(failed) || same_object || signature.types.empty() ||
         signature.types.front() == nullptr;
}

bool repeats(const Attempt& success, const Attempt& failure) {
  const auto source = [](const Attempt& attempt) {
    return model::own_source_of(attempt.program.value_or(attempt.call));
  };
  return same_place(success.call, failure.call) && success.kernel == failure.kernel &&
         model::Launch::of(success.call) == model::Launch::of(failure.call) &&
         success.call["size"].number() == failure.call["size"].number() &&
         success.call["options"].text() == failure.call["options"].text() &&
         source(success) == source(failure);
}

void Trials::add(const Call& success, const model::Model& model) {
  constexpr size_t kMostRecent = 32;
  // A tuner times each configuration several times.
  if (success.signature->role == Role::kLaunches && !recent_.empty() &&
      recent_.back().call.entry == success.entry)
    return;
  if (recent_.size() == kMostRecent) recent_.pop_front();
  recent_.push_back(Attempt::of(success, model));
}

bool Trials::has_others_like(const Attempt& failure) const {
  const bool builds = failure.call.signature->role == Role::kBuilds;
  const Kernels wanted = builds ? kernels_of(failure) : Kernels();
  const model::Launch refused = model::Launch::of(failure.call);
  const uint64_t range = range_of(failure.call, refused);
  std::set<std::vector<uint64_t>> groups;
  std::set<uint64_t> programs;
  for (const Attempt& other : recent_) {
    if (!same_place(other.call, failure.call) || other.kernel != failure.kernel ||
        (builds && !share_a_purpose(wanted, kernels_of(other))))
      continue;
    if (other.program && (builds || !failure.program || !other.program->is(*failure.program)))
      programs.insert(builds ? other.call.start_ns : other.program->start_ns);
    const model::Launch accepted = model::Launch::of(other.call);
    const uint64_t done = range_of(other.call, accepted);
    // The range may have been padded to whole groups.
    if (accepted.group != refused.group && done <= range && range / 2 < done)
      groups.insert(accepted.group);
  }
  return groups.size() >= 2 || programs.size() >= 2;
}

}  // namespace gputrace::diagnose
