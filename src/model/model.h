#pragma once

#include <memory>

#include "model/decode.h"
#include "model/graphs.h"
#include "model/order.h"
#include "model/recurrence.h"
#include "read/process.h"

namespace gputrace::model {

struct KernelParameter;
struct Launch;

// A call together with what its handles meant at the time, which a later state may no longer know.
struct CallInContext {
  read::Call call;
  std::string kernel;  // Demangled; empty if it concerns none.
  // For a parameter, the call that described it.
  std::vector<std::pair<size_t, read::Call>> descriptors;
  // For a call that sets an argument of a kernel: that parameter, if it is known.
  std::shared_ptr<const KernelParameter> parameter = {};

  // One of them, with only the kernel and its parameter applied.
  [[nodiscard]] Decoded argument(size_t position) const;
  // Every parameter, with kernels by name and descriptors by their contents.
  [[nodiscard]] std::vector<Decoded> arguments() const;
};

// What one family of APIs knows that the tables cannot say. It sees only its own calls.
class FamilyState {
 public:
  using Make = std::unique_ptr<FamilyState> (*)(const read::Process&);

  // One of these at namespace scope adds a family to the program.
  struct Registration {
    Registration(api::Family family, Make make);
  };

  virtual ~FamilyState() = default;
  virtual void lower(Operation& operation, const Objects& objects) const = 0;
  // Adds the memory that a library's function works on. One whose extent is not known starts at its
  // pointer.
  virtual void find_operands(const Operation& /*launch*/, const Objects& /*objects*/,
                             std::vector<Range>& /*operands*/) const {}
  // Before `objects` has seen the operation.
  virtual void apply(const Operation& operation, Objects& objects) = 0;
  // Whether it has dropped something to bound the viewer's memory.
  [[nodiscard]] virtual bool has_forgotten() const = 0;
};

// The state of one process's GPU work, replayed call by call.
class Model {
 public:
  explicit Model(const read::Process& process);

  // The result holds until the next call is lowered.
  const Operation& lower(const read::Call& call);
  void apply(const Operation& operation);
  // For a launch that is a library's function.
  void find_operands(const Operation& launch, std::vector<Range>& operands) const;

  [[nodiscard]] const read::Process& process() const { return *process_; }
  [[nodiscard]] const Objects& objects() const { return objects_; }
  [[nodiscard]] const Order& order() const { return order_; }
  [[nodiscard]] const Graphs& graphs() const { return graphs_; }
  [[nodiscard]] const Recurrence& recurrence() const { return recurrence_; }
  // Whether the run was made with --deep; and the first launches in which it saw something wrong,
  // or which never returned.
  [[nodiscard]] bool is_deep() const { return is_deep_; }
  [[nodiscard]] std::span<const std::shared_ptr<const Launch>> flagged() const { return flagged_; }
  template <class State>
  [[nodiscard]] const State& state() const {
    return static_cast<const State&>(*families_[static_cast<size_t>(State::kFamily)]);
  }

  // Whether every earlier call is known, so that what was not seen did not happen.
  [[nodiscard]] bool saw_everything() const {
    return !process_->has_gaps() && objects_.is_complete();
  }
  // Whether, besides, a handle that is not known can never have been valid.
  [[nodiscard]] bool knows_every_handle() const {
    return saw_everything() && !objects_.forgot_released();
  }
  [[nodiscard]] bool a_family_has_forgotten() const;
  [[nodiscard]] CallInContext in_context(const read::Call& call) const;

 private:
  void flag(const Operation& launch);

  const read::Process* process_;
  Objects objects_;
  Order order_;
  Graphs graphs_;
  Recurrence recurrence_;
  bool is_deep_;
  std::vector<std::shared_ptr<const Launch>> flagged_;
  std::array<std::unique_ptr<FamilyState>, api::kFamilies.size()> families_;
  Operation operation_;
  Resolved blank_;  // To copy one is faster than the compiler's way of clearing it.
};

}  // namespace gputrace::model
