#pragma once

#include "families/cuda/contexts.h"
#include "families/cuda/devices.h"
#include "families/cuda/history.h"
#include "model/model.h"

namespace gputrace::cuda {

// What the program was told about a kernel, or set for it.
struct Kernel {
  std::optional<uint64_t> max_threads_per_block;
  std::optional<uint64_t> registers_per_thread;
  std::optional<uint64_t> static_shared_bytes;
  std::optional<uint64_t> max_dynamic_shared_bytes;
  uint64_t module = 0;
  uint64_t found_ns = 0;  // When it was taken from that module.
};

// An error that a thread's cudaGetLastError has yet to clear.
struct LastError {
  read::Call source;
  std::optional<read::Call> later_work;  // The latest launch, copy or creation to succeed since.
};

// Lowers CUDA's calls, and keeps what earlier ones have left behind for later ones.
class State : public model::FamilyState {
 public:
  static constexpr api::Family kFamily = api::Family::kCuda;

  explicit State(const read::Process& process);

  void lower(model::Operation& call, const model::Objects& objects) const override;
  void find_operands(const model::Operation& launch, const model::Objects& objects,
                     std::vector<model::Range>& operands) const override;
  void apply(const model::Operation& call, model::Objects& objects) override;

  [[nodiscard]] bool has_forgotten() const override {
    return has_forgotten_ || contexts.has_forgotten() || history.has_forgotten();
  }

  [[nodiscard]] Kernel kernel(const model::Operation& call) const;
  // The thread's latest cudaConfigureCall, which gives a cudaLaunch its geometry.
  [[nodiscard]] const read::Call* configuration(uint32_t thread) const;
  [[nodiscard]] const LastError* last_error(uint32_t thread) const;
  // cuDNN's latest answer to `function`, a query about workspace: for the descriptors and algorithm
  // that `call` has, or with no call, for any.
  [[nodiscard]] const read::Call* workspace_answer(std::string_view function,
                                                   const read::Call* call,
                                                   const model::Objects& objects) const;

  Contexts contexts;
  Devices devices;
  History history;
  const bool launches_block;        // By CUDA_LAUNCH_BLOCKING.
  const bool waits_after_launches;  // By that, or by --sync.

 private:
  void lower_queue(model::Operation& call, const model::Objects& objects) const;
  void lower_revelation(model::Operation& call, const model::Objects& objects) const;
  void lower_copy(model::Operation& call, const model::Objects& objects) const;
  void follow_last_error(const model::Operation& call);
  void learn_kernel(const model::Operation& call);

  const bool shares_events_;  // With another process.
  bool has_forgotten_ = false;
  std::unordered_map<uint64_t, Kernel> kernels_;
  std::map<uint32_t, read::Call> configurations_;
  std::map<uint32_t, LastError> last_errors_;
  std::map<std::pair<std::string_view, uint64_t>, read::Call> workspace_answers_;
};

// Its kernel waits for others like it, across streams, devices and processes.
bool is_collective(const model::Operation& launch);

inline const State& state_of(const model::Model& model) { return model.state<State>(); }
inline const Devices& devices_of(const model::Model& model) { return state_of(model).devices; }

}  // namespace gputrace::cuda
