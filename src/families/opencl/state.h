#pragma once

#include "model/model.h"

namespace gputrace::opencl {

// A build that was given a callback, and what the program has since been told of it.
struct BackgroundBuild {
  model::Operation build;
  std::optional<int32_t> status = {};
  std::string_view log = {};
  uint64_t asked_ns = 0;
};

// Lowers OpenCL's calls, and keeps what its rules need beyond the objects themselves.
class State : public model::FamilyState {
 public:
  static constexpr api::Family kFamily = api::Family::kOpencl;

  void lower(model::Operation& call, const model::Objects& objects) const override;
  void apply(const model::Operation& call, model::Objects& objects) override;

  // The pointers that mapping a memory object has returned, and that are not yet unmapped.
  [[nodiscard]] std::vector<uint64_t> mappings_of(uint64_t memory) const;
  [[nodiscard]] bool has_launched(std::string_view kernel) const {
    return launched_.contains(kernel);
  }
  // Those with no callback, since only their status says how they ended.
  [[nodiscard]] uint64_t good_builds() const { return good_builds_; }
  [[nodiscard]] const std::map<uint64_t, BackgroundBuild>& background_builds() const {
    return background_builds_;
  }
  // For each queue, a callback's registration on a command that nothing has flushed since.
  [[nodiscard]] const std::map<uint64_t, read::Call>& unflushed_callbacks() const {
    return unflushed_callbacks_;
  }
  // The first of a queue's commands that nothing has flushed; null if there is none.
  [[nodiscard]] const read::Call* first_unflushed(uint64_t queue) const;
  [[nodiscard]] bool has_forgotten() const override { return has_forgotten_; }

 private:
  bool has_room(size_t count);
  void follow_build(const model::Operation& call);
  void follow_flushes(const model::Operation& call, const model::Objects& objects);

  bool has_forgotten_ = false;
  uint64_t good_builds_ = 0;
  std::map<uint64_t, BackgroundBuild> background_builds_;  // By program.
  std::set<std::string_view> launched_;
  std::string_view last_launched_;
  std::unordered_map<uint64_t, model::Queue::Kind> queue_kinds_;
  std::multimap<uint64_t, uint64_t> mappings_;
  std::map<uint64_t, read::Call> unflushed_;
  std::map<uint64_t, read::Call> unflushed_callbacks_;
  std::set<uint64_t> destructors_;  // The buffers that have one.
};

// The value for a key in a list of properties.
std::optional<uint64_t> property_in(const read::Value& pairs, uint64_t key);
// The CL_QUEUE_* bits that a call creating a queue asks for.
uint64_t queue_properties(const read::Call& creation);
// The recorder's facts about a device; absent if it has none.
read::Value device_facts(const read::Process& process, uint64_t handle);

}  // namespace gputrace::opencl
