#pragma once

#include "model/hazards/memory_use.h"
#include "model/hazards/tensor_blocks.h"
#include "model/hazards/untyped_launches.h"
#include "model/model.h"

namespace gputrace::model {

// Finds the memory that each operation touches. It sees them after the model has.
class AccessReader {
 public:
  // A number that is tiny, or NaN, as the float that a kernel takes it for.
  struct Misread {
    int argument = 0;
    const KernelParameter* parameter = nullptr;
    uint64_t bits = 0;
    uint16_t size_bytes = 0;
  };
  // How long memory that the trace shows no write to may have been written all the same.
  enum class Hides { kNothing, kNow, kFromNowOn };

  explicit AccessReader(const Model& model);

  // These hold until the next operation is read. The touches have no command or place yet.
  void read(const Operation& operation);
  std::vector<Touch> touches;
  std::optional<Misread> misread;
  std::shared_ptr<const std::vector<KernelDeclaration>> declarations;
  Hides hides = Hides::kNothing;

  // Whether an argument turned out to be none, but the start of another launch's array.
  [[nodiscard]] bool is_spurious(const Access& access) const;
  // Drops the accesses that are revealed from all memory, and returns how many are left. With no
  // order, it drops all.
  size_t sweep(const Order* order);
  // Arguments that were set by now may have been set again unseen.
  void forget_arguments() { kernels_.clear(); }

 private:
  struct Argument {
    std::shared_ptr<MemoryUse> memory;
    Access access;
    uint64_t integer = 0;
    bool is_known = false;
    bool is_offset = false;
  };
  struct Kernel {
    std::shared_ptr<const std::vector<KernelDeclaration>> declarations;
    std::span<const KernelParameter> parameters;
    std::vector<Argument> arguments;
  };

  // A launch that is given the same bytes touches the same memory, until an object changes.
  struct Repeat {
    std::string_view entry;
    std::string_view returned;
    const read::Signature* signature = nullptr;
    uint64_t epoch = 0;
    std::vector<Touch> touches;
    std::optional<Misread> misread;
    Hides hides = Hides::kNothing;
  };

  const std::shared_ptr<MemoryUse>& use_of(const Object& object);
  const std::shared_ptr<MemoryUse>* memory_at(uint64_t address);
  [[nodiscard]] Box box_of(const Object& buffer) const;
  void read_launch(const Operation& launch);
  void read_unless_repeated(const Operation& launch);
  void tell_inputs(const Operation& launch);
  void read_operands(const Operation& launch);
  void read_creation(const Operation& operation);
  void read_release(const Operation& operation);
  void read_setting(const Operation& setter);
  void read_copy(const Operation& copy);
  void read_unmap(const Operation& unmap);
  void read_range(const Range& range);
  void read_set_arguments(const Operation& launch);
  void read_passed_arguments(const Operation& launch);
  void read_untyped_arguments(const Operation& launch);
  Access& add(const std::shared_ptr<MemoryUse>& memory, Access::Use use, int argument);
  void add_certain(const std::shared_ptr<MemoryUse>& memory, Access::Use use, const Box& box,
                   int argument = -1);
  void add_pointer(uint64_t address, Access::Use use, size_t argument,
                   const KernelParameter* parameter = nullptr);
  void note_integers(bool has_offset);

  const Model& model_;
  const Objects& objects_;
  const api::Type* buffer_type_ = nullptr;
  TensorBlocks tensors_;
  std::deque<std::pair<const api::Type*, uint64_t>>
      used_;                // The objects that have a use, oldest first.
  uint64_t forgot_ns_ = 0;  // One that was made by then may have had a use before.
  std::unordered_map<uint64_t, Kernel> kernels_;
  // The host's own memory, and any other that the trace does not know.
  std::shared_ptr<MemoryUse> elsewhere_;
  UntypedLaunches untyped_;
  std::unordered_map<const char*, uint64_t>
      outputs_;  // By a kernel's name, a bit for each argument.
  std::vector<Repeat> repeats_;
  uint64_t epoch_ = 0;
  uint64_t launches_in_epoch_ = 0;
  // These only keep their room from one operation to the next.
  std::vector<Range> operands_;
  std::vector<PassedValue> values_;
  std::vector<uint64_t> words_;
  std::vector<uint64_t> integers_;
};

}  // namespace gputrace::model
