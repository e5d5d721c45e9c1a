#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "model/objects.h"

namespace gputrace::model {

// What the program was told about a kernel, or set for it.
struct CudaKernel {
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

// The live objects of one type that take device memory, of a size that no call gives.
struct UnsizedObjects {
  uint64_t count = 0;
  read::Call latest;  // To create one.
};

// What earlier calls have left behind that a later launch or library call depends on.
class CudaWork {
 public:
  explicit CudaWork(const read::Process& process);

  void apply(const read::Call& call, const Objects& objects);

  // For the kernel that a call names.
  [[nodiscard]] CudaKernel kernel(const read::Call& call) const;
  // The thread's latest cudaConfigureCall, which gives a cudaLaunch its geometry.
  [[nodiscard]] const read::Call* configuration(uint32_t thread) const;
  [[nodiscard]] const LastError* last_error(uint32_t thread) const;
  // The call that began each capture now under way, by its stream.
  [[nodiscard]] const std::map<uint64_t, read::Call>& captures() const { return captures_; }
  // Whether an event has been recorded on a stream, or may be by a graph.
  [[nodiscard]] bool was_recorded(const Object& event) const;
  // By type: library handles, arrays and contexts.
  [[nodiscard]] const std::map<std::string_view, UnsizedObjects>& unsized_objects() const {
    return unsized_objects_;
  }
  // Whether device addresses were handed out whose extent is not known, such as a symbol's.
  [[nodiscard]] bool has_untracked_memory() const { return has_untracked_memory_; }

  // The latest successful call that set one thing about an object, beyond its description.
  // `attribute` tells apart the uses of a function that takes one.
  [[nodiscard]] const read::Call* setting(const Object& object, std::string_view function,
                                          uint64_t attribute = 0) const;
  // cuDNN's latest answer to `function`, a question about workspace, for the descriptors and
  // algorithm that `call` has.
  [[nodiscard]] const read::Call* workspace_answer(std::string_view function,
                                                   const read::Call& call,
                                                   const Objects& objects) const;
  // The same for whatever it was last asked about.
  [[nodiscard]] const read::Call* last_workspace_answer(std::string_view function) const;

 private:
  enum class Step : uint8_t;
  using Setting = std::tuple<uint64_t, std::string_view, uint64_t>;

  static Step step_of(const read::Signature& signature);
  void follow_last_error(const read::Call& call);
  void count_unsized(const read::Call& call);
  void learn_kernel(Step step, const read::Call& call);

  std::vector<Step> steps_;  // By signature.
  std::unordered_map<uint64_t, CudaKernel> kernels_;
  std::map<uint32_t, read::Call> configurations_;
  std::map<uint32_t, LastError> last_errors_;
  std::map<uint64_t, read::Call> captures_;
  std::map<Setting, read::Call> settings_;
  std::map<std::pair<std::string_view, uint64_t>, read::Call> workspace_answers_;
  std::map<std::string_view, read::Call> last_workspace_answers_;
  std::unordered_map<uint64_t, uint64_t> recorded_ns_;  // By event.
  std::map<std::string_view, UnsizedObjects> unsized_objects_;
  bool has_untracked_memory_ = false;
};

}  // namespace gputrace::model
