#pragma once

#include "model/objects.h"

namespace gputrace::cuda {

struct Context {
  int device = -1;
  bool is_primary = false;
  uint64_t references = 0;
  std::optional<read::Call> created;
  std::optional<read::Call> ended;  // The destroy, reset or last release, until it starts again.
};

// Which context each thread is using. A device's primary context has one id, whether it is reached
// through the runtime or through the driver.
class Contexts {
 public:
  explicit Contexts(const read::Process& process);

  // The id of the context that the call put an end to, or zero.
  uint64_t apply(const model::Operation& call);

  // Where a call's work goes and its objects live.
  [[nodiscard]] model::Owner owner_of(const read::Call& call) const;
  [[nodiscard]] uint64_t id_of(uint64_t handle) const;
  // Zero if the thread was not seen to have one.
  [[nodiscard]] uint64_t current(uint32_t thread) const;
  [[nodiscard]] const Context* find(uint64_t id) const;
  // The thread's latest call that changed its context; null if there was none.
  [[nodiscard]] const read::Call* last_switch(uint32_t thread) const;
  [[nodiscard]] const std::map<uint64_t, Context>& all() const { return contexts_; }
  [[nodiscard]] bool has_forgotten() const { return has_forgotten_; }

 private:
  struct Thread {
    std::vector<uint64_t> stack;
    std::optional<read::Call> last_switch;
  };

  uint64_t start_primary(int device, const read::Call& call);
  void switch_to(uint64_t id, const read::Call& call, bool replaces);
  void use_runtime(const read::Call& call);
  uint64_t follow_primary(const model::Operation& call);
  uint64_t end(uint64_t id, const read::Call& call);

  std::map<uint64_t, Context> contexts_;
  std::map<uint64_t, uint64_t> primary_ids_;  // By the driver's handle.
  std::map<uint32_t, Thread> threads_;
  bool may_have_hidden_references_;
  bool has_forgotten_ = false;
};

// Absent unless the id is that of a primary context.
std::optional<int> primary_device(uint64_t id);

bool is_runtime(const read::Signature& signature);
bool is_driver(const read::Signature& signature);

}  // namespace gputrace::cuda
