#pragma once

#include "model/box.h"
#include "model/launch.h"
#include "model/order.h"

// What a command does to memory.
namespace gputrace::model {

// A launch, a copy, or an allocation or a free, as its accesses remember it.
struct Command {
  read::Call call;
  std::string_view kernel;
  Queue queue;
  Order::Hold hold = Order::Hold::kNone;
  bool is_made_to_block = false;
  // Its accesses' parameters lie in these.
  std::shared_ptr<const std::vector<KernelDeclaration>> declarations = {};
};

struct Access {
  enum class Use : uint8_t {
    kReads,
    kUnknown,   // A pointer in a struct, which is as often an input as an output.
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
  bool has_integer = false;  // Its kernel is given one, which may be an offset.
  bool has_count = false;    // And one of those is the number of elements in its box.
  uint16_t element_bytes = 0;
  int argument = -1;  // A kernel's argument, or the position of a function's parameter.
  const KernelParameter* parameter = nullptr;  // Only from a kernel's source.
  std::shared_ptr<const Command> node = {};  // What was captured, if the command launches a graph.

  [[nodiscard]] const Command& doer() const { return node ? *node : *command; }
  [[nodiscard]] bool is_kernels() const { return doer().call.signature->kernel_parameter >= 0; }
};

// One allocation, buffer or tensor, and the accesses to it that later ones may yet race with.
struct MemoryUse {
  struct Mapping {
    uint64_t pointer = 0;
    Access access;
  };

  std::optional<Buffer> buffer;  // Absent for memory that no traced call made.
  Box box;                       // In addresses, or from zero for a buffer.
  std::vector<Access> accesses = {};
  size_t sweep_at = 0;
  std::vector<Mapping> mappings = {};  // Those for writing.
  // Of a tensor: the release of the one that had this memory before.
  std::optional<read::Call> former_release = {};

  // A program that uses it in parts may well give each queue its own.
  Box first_part = {};
  bool is_in_parts = false;
  bool is_blank = false;  // Nothing has written it.
  bool is_fresh = true;   // Nothing has touched it.
  bool is_on_host = false;

  [[nodiscard]] bool is_image() const { return box.end == UINT64_MAX && buffer; }
};

struct Touch {
  std::shared_ptr<MemoryUse> memory;
  Access access;
};

}  // namespace gputrace::model
