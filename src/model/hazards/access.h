#pragma once

#include "model/hazards/box.h"
#include "model/launch.h"
#include "model/order.h"

// What a command does to memory.
namespace gputrace::model {

// A launch's range, once that has been asked.
struct Items {
  uint64_t count = 0;
  uint64_t skipped = 0;  // By its offset.
  bool is_line = true;   // If not, and it has an offset, the pitch of its rows is not known.
};

// A launch, a copy, or an allocation or a free, as its accesses remember it.
struct Command {
  read::Call call;
  std::string_view kernel;
  Queue queue;
  Order::Hold hold = Order::Hold::kNone;
  bool is_made_to_block = false;
  mutable std::optional<Items> items = {};
  // Its accesses' parameters lie in these.
  std::shared_ptr<const std::vector<KernelDeclaration>> declarations = {};
};

struct Access {
  enum class Use : uint8_t {
    kReads,
    kUnknown,   // It could write, but is more likely an input.
    kMayWrite,  // A kernel's pointer that is not const.
    kWrites,
    kAllocates,
    kFrees,
  };

  std::shared_ptr<const Command> command;
  Place place;
  Box box;  // If it is not certain, all that its pointer can reach.
  Use use = Use::kReads;
  bool is_certain = false;
  bool has_integer = false;   // Its kernel is given one, which may be an offset.
  bool has_offset = false;    // One is, by its name.
  bool is_pinned = false;     // A shared copy names it, so no later one takes its place.
  bool is_disturbed = false;  // Another lane has an access that could conflict with it.
  bool is_first = false;      // To touch its memory.
  uint16_t element_bytes = 0;
  uint64_t count = 0;  // The largest of those that could be a number of its elements.
  int argument = -1;   // A kernel's argument, or the position of a function's parameter.
  const KernelParameter* parameter = nullptr;  // Only from a kernel's source.
  std::shared_ptr<const Command> node = {};  // What was captured, if the command launches a graph.

  [[nodiscard]] const Command& doer() const { return node ? *node : *command; }
  [[nodiscard]] bool is_kernels() const { return doer().call.signature->kernel_parameter >= 0; }
};

// Whether anything that conflicts with `earlier` does so as surely with `later`.
inline bool stands_for(const Access& later, const Access& earlier) {
  if (later.use < earlier.use && later.use != Access::Use::kWrites) return false;
  if (later.is_certain) return later.box.covers(earlier.box);
  return !earlier.is_certain && later.box.start == earlier.box.start &&
         later.box.end == earlier.box.end &&
         later.doer().kernel.data() == earlier.doer().kernel.data();
}

}  // namespace gputrace::model
