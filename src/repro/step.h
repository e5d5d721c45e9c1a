#pragma once

#include "model/kernel_source.h"
#include "model/order.h"

namespace gputrace::repro {

// A function as our own tables have it. A trace's line for it is a stranger's text.
struct Function {
  api::Declaration declaration;
  const api::Library* library = nullptr;
  int release = 0;
  std::vector<const api::Type*> types;  // Of each parameter, then the result; null if built in.

  // Absent if the tables lack it.
  static std::optional<Function> of(const read::Signature& signature);
};

struct Step;
using StepPointer = std::shared_ptr<const Step>;

// Tells apart the objects that had one handle in turn: the maker's id, and the handle.
using ObjectId = std::pair<uint64_t, uint64_t>;

// An argument that names what an earlier call made, or points into it.
struct Reference {
  uint64_t word = 0;  // As it was passed.
  ObjectId object;
  std::weak_ptr<const Step> maker;
  uint64_t storage = 0;  // The id of the call that made the memory behind it; zero if it has none.
  bool is_event = false;
  bool is_unfinished = false;       // Of an event.
  std::string_view name = {};       // Of a kernel.
  std::string_view parameter = {};  // That it was passed as, by our tables.
};

// Memory of the program's own that a call is given.
struct HostUse {
  uint64_t address = 0;
  uint64_t size_bytes = 0;
  bool is_written = false;
  bool lasts = false;  // The driver goes on using it.
};

// Memory of the device's that a command uses.
struct Touch {
  Reference memory;
  bool reads = false;
  bool writes = false;
  bool overwrites = false;  // All of it.
};

// What a CUDA thread has chosen to work in.
struct Selection {
  int device = -1;
  std::optional<Reference> context;

  [[nodiscard]] auto key() const {
    return std::pair(device, context ? context->object : ObjectId());
  }
};

// A call, with the earlier calls that it cannot do without.
struct Step {
  uint64_t id = 0;  // They rise with time.
  model::Operation call;
  const Function* function = nullptr;  // Null if the tables lack it.
  model::Place place;
  Selection selection;

  std::vector<StepPointer> needs;
  // What made its events. Only the calls of an aim hold on to commands in this way.
  std::vector<StepPointer> awaited;
  size_t depth = 0;              // Of the longest chain of needs.
  bool is_cut_off = false;       // That chain grew too long, and was dropped.
  bool lacks_arguments = false;  // Its kernel has more than the trace shows being set.

  std::vector<Reference> references;
  std::vector<HostUse> host;
  std::vector<Touch> touches;
  uint64_t storage = 0;
  std::shared_ptr<const model::KernelParameter> parameter;  // The one that it sets.

  [[nodiscard]] const Reference* reference(uint64_t word) const {
    const auto found = std::ranges::find(references, word, &Reference::word);
    return found == references.end() ? nullptr : &*found;
  }
  // Whether it waits of itself, and did not only because of --sync or a variable.
  [[nodiscard]] bool blocks() const {
    return call.completes != model::Operation::Completes::kNothing &&
           call.role() != model::Role::kLaunches;
  }
  [[nodiscard]] bool makes_memory() const {
    return call.effect() == model::Effect::kCreates && !call.signature->is_ordered &&
           (call.signature->subject_type == nullptr ||
            api::is(call.signature->subject_type, Word::kMemory));
  }
};

inline bool is_handle(const api::Type* type) {
  return type != nullptr && type->kind == api::Type::Kind::kHandle;
}
inline bool is_address(std::string_view type) { return type == "ptr" || type == "devptr"; }
inline bool is_callback(const api::Parameter& parameter) {
  return parameter.name.starts_with("pfn_") ||
         is_one_of(parameter.name, "callback fn callbackFunc");
}

}  // namespace gputrace::repro
