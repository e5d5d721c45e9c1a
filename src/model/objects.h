#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <unordered_map>

#include "model/operation.h"

namespace gputrace::model {

struct KernelDeclaration;
struct MemoryUse;

// Something that a call created: a buffer, a kernel, a descriptor, an allocation.
struct Object {
  uint64_t handle = 0;
  const api::Type* type = nullptr;  // Null for memory at an address.
  read::Call created;
  Owner owner;
  uint64_t size_bytes = 0;
  uint64_t element_bytes = 0;         // Of an image's pixel.
  uint64_t part_of = 0;               // The buffer whose memory it uses.
  bool is_counted_elsewhere = false;  // Its memory is that of a pool, or of a mapping.
  std::string_view name = {};         // Of a kernel.

  uint64_t references = 1;
  // These two are kept apart, as a million live objects may have neither.
  std::shared_ptr<const read::Call> released = {};  // The call that dropped the last reference.
  std::shared_ptr<const read::Call> described =
      {};  // A descriptor's latest shape, a program's build, the memory behind a mapping.
  std::map<uint64_t, read::Call> settings =
      {};  // A kernel's arguments, a descriptor's attributes.
           // What a program's source declares, once that has been asked.
  mutable std::shared_ptr<const std::vector<KernelDeclaration>> kernels = {};
  uint64_t host_address = 0;  // Where the host has seen a buffer: its own memory, or a mapping.
  // The queue to which a library's handle was last bound, or in which an event was last signalled.
  uint64_t bound_queue = 0;
  uint64_t bound_ns = 0;                        // Zero if it never was.
  mutable std::shared_ptr<MemoryUse> use = {};  // Once work has touched its memory.
  bool is_read_only = false;                    // To kernels.
  bool went_with_its_context = false;           // It was never released itself.

  [[nodiscard]] bool is_mapping() const { return created.has(Word::kBackedBy); }
  [[nodiscard]] bool is_in_pool() const { return created.has(Word::kInPool); }
  [[nodiscard]] bool is_host_memory() const { return created.has(Word::kHost); }
  // The device memory that is its own, while it lives.
  [[nodiscard]] uint64_t held_bytes() const {
    return released || part_of != 0 || is_counted_elsewhere || is_host_memory() ? 0 : size_bytes;
  }
  // What the recorder learnt of a new kernel: its name, its limits, its number of arguments.
  [[nodiscard]] read::Value facts() const;
};

// The objects of one process, as they stand after the calls applied so far. A released one is
// remembered until its handle is used again, or many more have been released.
class Objects {
 public:
  explicit Objects(bool has_every_creation = true) : has_every_creation_(has_every_creation) {}

  void apply(const Operation& operation);
  void release_all_in(uint64_t context, const read::Call& call);

  // Null for a handle that no recorded call returned.
  [[nodiscard]] const Object* find(const api::Type* type, uint64_t handle) const;
  [[nodiscard]] const Object* find(std::string_view type, uint64_t handle) const;
  // The object that a handle argument names.
  [[nodiscard]] const Object* named_by(const read::Call& call, int position) const;
  [[nodiscard]] const Object* named_by(const read::Call& call, api::Key parameter) const {
    return named_by(call, call.signature->declaration.index_of(parameter));
  }
  // The program that a call builds, or that its kernel was made from.
  [[nodiscard]] const Object* program_of(const read::Call& call) const;
  // Of the kernel that a call concerns, still mangled.
  [[nodiscard]] std::string_view kernel_symbol(const read::Call& call) const;

  // The allocation, live or freed, that an address lies in.
  [[nodiscard]] const Object* memory_at(uint64_t address) const;
  // The nearest allocation that starts at or before an address, however far away it ends.
  [[nodiscard]] const Object* memory_before(uint64_t address) const;
  // The end of an allocation; for a mapping, that of the last which follows it with no gap.
  [[nodiscard]] uint64_t end_of(const Object& memory) const;
  [[nodiscard]] const Object* memory_after(uint64_t address) const;
  // The buffer or the allocation that a range lies in.
  [[nodiscard]] const Object* holder_of(const Range& range) const;

  // Memory whose device is not known counts as the first one's.
  [[nodiscard]] uint64_t held_bytes(api::Family family, int device) const;
  [[nodiscard]] uint64_t held_bytes() const { return total_held_bytes_; }
  // Oldest first.
  [[nodiscard]] std::vector<const Object*> live(
      const std::function<bool(const Object&)>& fits) const;
  // False once objects have gone untracked, so that an unknown handle may yet be valid.
  [[nodiscard]] bool is_complete() const { return has_every_creation_ && !was_full_; }
  [[nodiscard]] bool was_full() const { return was_full_; }
  // Events aside.
  [[nodiscard]] bool forgot_released() const { return forgot_released_; }

 private:
  using Key = std::pair<const api::Type*, uint64_t>;
  struct HashKey {
    size_t operator()(const Key& key) const {
      return key.second * 31 + reinterpret_cast<uintptr_t>(key.first);
    }
  };

  Object* lookup(const Key& key);
  void affect(const Operation& operation, const api::Clause& clause, const Key& key);
  void create(const Operation& operation, const Key& key);
  void back(Object& mapping, const Operation& operation);
  void affect_mappings(const Operation& operation, const api::Clause& clause);
  void unmap(Object& mapping, const read::Call& call);
  void set_counted(Object& object, bool is_counted);
  void count_bytes(const Object& object, bool is_held);
  void retire(Object& object, const read::Call& call);

  std::unordered_map<Key, Object, HashKey> handles_;
  std::map<uint64_t, Object> memory_;
  std::deque<Key> released_;
  std::map<std::pair<api::Family, int>, uint64_t> held_bytes_;
  uint64_t total_held_bytes_ = 0;
  bool has_every_creation_;
  bool has_programs_ = false;
  bool has_aliases_ = false;  // Some memory has been mapped twice.
  bool was_full_ = false;
  bool forgot_released_ = false;
};

}  // namespace gputrace::model
