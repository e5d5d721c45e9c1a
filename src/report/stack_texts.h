#pragma once

#include <string>
#include <unordered_map>

#include "read/call.h"

namespace gputrace::report {

// One text for each stack, made once: symbols are slow to find, and most calls repeat a stack.
class StackTexts {
 public:
  // The result holds until the next call.
  const std::string& of(const read::Call& call, const auto& make) {
    // An id saves reading the stack, but the ending may add frames to a call that never returned.
    const bool is_named = call.stack_id != 0 && call.state != read::Call::State::kNeverReturned;
    const Key key =
        is_named ? Key{call.process, call.stack_id, {}} : Key{call.process, 0, call.stack().data};
    if (const auto found = texts_.find(key); found != texts_.end()) return found->second;
    if (size_bytes_ > kMostBytes) *this = {};
    const std::string& text = texts_.emplace(key, make()).first->second;
    size_bytes_ += text.capacity() + sizeof(*texts_.begin());
    return text;
  }

 private:
  static constexpr size_t kMostBytes = size_t{64} << 20U;

  struct Key {
    const read::Process* process;
    uint32_t id;
    std::string_view frames;

    bool operator==(const Key&) const = default;
  };

  struct Hash {
    size_t operator()(const Key& key) const {
      return std::hash<const void*>()(key.process) * 31 +
             (key.id != 0 ? key.id : std::hash<std::string_view>()(key.frames));
    }
  };

  std::unordered_map<Key, std::string, Hash> texts_;
  size_t size_bytes_ = 0;
};

}  // namespace gputrace::report
