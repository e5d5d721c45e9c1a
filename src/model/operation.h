#pragma once

#include <optional>
#include <utility>

#include "read/call.h"

namespace gputrace::model {

using Role = read::Signature::Role;
using Effect = read::Signature::Effect;

// The context that work goes to or an object lives in, and its device.
struct Owner {
  uint64_t context = 0;  // Zero if unknown, or if the family has no current context.
  int device = -1;
};

// A stream or a command queue.
struct Queue {
  enum class Kind : uint8_t {
    kInOrder,
    kOutOfOrder,
    kLegacy,    // In order, and ordered with every blocking queue of its context.
    kBlocking,  // In order, and ordered with the legacy queue.
  };

  api::Family family = {};
  uint64_t context = 0;
  uint64_t handle = 0;  // Zero for the default one.
  Kind kind = Kind::kInOrder;
  bool is_known = true;  // If not, the trace lacks the call that made it or chose it.

  // The handle that stands for a thread's own default queue.
  static uint64_t own_to(uint32_t thread) { return ~uint64_t{thread}; }
  [[nodiscard]] auto key() const { return std::tuple(family, context, handle); }
};

// The memory at one end of a copy or a fill: `slices` of `rows` of `width_bytes`.
struct Range {
  enum class Side : uint8_t { kEither, kDevice, kHost };

  const api::Operand* memory;  // The argument that holds the pointer or the buffer.
  const api::Operand* extent;  // And the one that gives its size.
  bool is_written = false;
  Side side = Side::kEither;  // Where the call was told that it is.
  uint64_t base = 0;          // The pointer, or the buffer's handle.
  uint64_t offset_bytes = 0;
  uint64_t width_bytes = 0;
  uint64_t rows = 1;
  uint64_t slices = 1;
  uint64_t pitch_bytes = 0;  // As given, so zero may mean packed.
  uint64_t slice_pitch_bytes = 0;
  bool is_extent_known = false;         // If not, its width is zero.
  std::array<uint64_t, 3> origin = {};  // In bytes, rows and slices.
  bool is_staged = false;               // The call is done with this memory when it returns.

  [[nodiscard]] bool is_at_pointer() const { return *memory && memory->type == nullptr; }
  [[nodiscard]] uint64_t size_bytes() const;
  // From the base to just past the last byte touched.
  [[nodiscard]] uint64_t reach_bytes() const;
};

// A launch's geometry.
struct Geometry {
  std::vector<uint64_t> grid;   // OpenCL's global size, in work-items; CUDA's grid, in blocks.
  std::vector<uint64_t> group;  // Empty if left to the driver.
  uint64_t shared_bytes = 0;

  bool operator==(const Geometry&) const = default;
  // Empty for a call that has none.
  static Geometry of(const read::Call& call);
};

// The plain fields of an operation, apart so that one assignment clears them.
struct Resolved {
  // What its success shows to have finished.
  enum class Completes : uint8_t { kNothing, kWhatItFollows, kContext };

  // What the program can have learnt, by it or through it, to have finished.
  enum class Reveals : uint8_t { kNothing, kWhatCameBefore, kItself, kContext, kEverything };
  enum class Mapping : uint8_t { kNone, kToRead, kToUpdate, kToOverwrite };

  Owner owner;
  std::optional<Queue> queue;  // For a command, a wait or a poll.

  uint64_t signalled_event = 0;
  Completes completes = Completes::kNothing;
  // gputrace's own waits reveal nothing, and a callback reveals what no wait has completed.
  Reveals reveals = Reveals::kNothing;
  bool found_unfinished = false;  // It is a poll, and the answer was "not yet".
  bool is_held = false;           // It waits for something that the trace does not show.
  bool is_made_to_block = false;  // By a setting of the user's, and not by the program.
  Mapping mapping = Mapping::kNone;

  std::string_view kernel;  // Still mangled. Only for a launch, a creation or a failure.
  uint64_t kernel_handle = 0;

  // Of what it creates.
  uint64_t size_bytes = 0;
  uint64_t element_bytes = 0;
  uint64_t part_of = 0;       // The buffer whose memory it uses.
  uint64_t host_address = 0;  // Or the program's own memory, which it uses.
  bool is_read_only = false;  // To kernels.

  bool is_probe = false;                   // Programs make this call to see what is there.
  const api::Enumerator* fault = nullptr;  // The sticky status that it returned or disguised.
  int64_t late_status = 0;                 // Of the work that it found to have failed.
};

// A call with its meaning resolved against the state in which it was made.
struct Operation : read::Call, Resolved {
  std::vector<uint64_t> awaited_events;
  std::vector<Range> ranges;

  [[nodiscard]] api::Family family() const { return signature->family; }
  [[nodiscard]] Role role() const { return signature->role; }
  [[nodiscard]] Effect effect() const { return signature->effect; }
};

class Objects;

// Fills in what the tables alone can say, over blank fields. The family does the rest.
void lower_by_tables(const read::Call& call, const Objects& objects, Operation& operation);

// A kernel whose name the recorder knows is a list of its handle and that name.
inline uint64_t kernel_handle(const read::Value& kernel) {
  return kernel.is_integer() ? kernel.number() : kernel.item(0).number();
}

// Saturates rather than overflowing.
uint64_t product(const std::vector<uint64_t>& sizes);

}  // namespace gputrace::model
