#pragma once

#include "repro/step.h"

namespace gputrace::repro {

// For each handle and address, the steps that made it what it now is.
class Origins {
 public:
  struct Origin {
    StepPointer maker;
    uint64_t handle = 0;
    const api::Type* type = nullptr;  // Null for memory at an address.
    uint64_t size_bytes = 0;
    uint64_t references = 1;
    StepPointer release = {};  // That of the last reference.
    std::map<std::pair<const Function*, uint64_t>, StepPointer> settings = {};
    std::weak_ptr<const Step> child = {};  // The latest to make something from it.
  };

  // Fills in its references and needs, from the state before it.
  void resolve(Step& step, const model::Objects& objects, const model::Order& order,
               bool is_aimed_at) const;
  void apply(const StepPointer& step);

  [[nodiscard]] const Origin* find(const api::Type* type, uint64_t word) const;
  // Null once its handle has been used again.
  [[nodiscard]] const Origin* find(const Reference& reference) const;
  [[nodiscard]] std::vector<const Origin*> live() const;
  // The step that mapped or registered the host memory at an address.
  [[nodiscard]] StepPointer opener_of(uint64_t address) const;
  // Whether the step's effect lasts in the object that is its first argument.
  static bool configures(const Step& step);

 private:
  friend class Resolver;
  using Key = std::pair<const api::Type*, uint64_t>;

  // Pointers of different types never coincide, and a program may pass one for another.
  static Key key_of(const api::Type* type, uint64_t word) {
    return {type != nullptr && type->base == "i32" ? type : nullptr, word};
  }
  Origin* subject_of(const Step& step);
  void make(const StepPointer& step, size_t position, uint64_t handle);
  void count_reference(const StepPointer& step);
  void configure(const StepPointer& step);
  void follow_host_memory(const StepPointer& step);

  std::map<Key, Origin> handles_;
  std::map<uint64_t, Origin> memory_;
  std::map<uint64_t, StepPointer> openers_;
};

}  // namespace gputrace::repro
