#pragma once

#include <string>

#include "api/meaning.h"

namespace gputrace {
using api::Word;
}

namespace gputrace::read {

// A traced function. Its parameters come from the trace, so that it need not be one we know; what
// it does comes from our own tables if they have it, so that old traces gain from them.
struct Signature {
  enum class Role : uint8_t { kOther, kLaunches, kCopies, kBuilds, kWaits, kAsks };
  enum class Effect : uint8_t { kNone, kCreates, kRetains, kReleases, kDescribes, kSets };

  // Throws api::SyntaxError.
  Signature(std::string_view api_name, int release_number, uint64_t module_id,
            std::string_view line);

  std::string api;
  const api::Library* library;  // Null for one that our tables lack.
  api::Family family = api::Family::kNone;
  int release;  // 100 * major + minor, or zero where signatures never change.
  uint64_t module;
  api::Declaration declaration;
  api::Meaning meaning;
  std::string name;  // As programmers write it.
  size_t index = 0;  // Among its process's signatures.
  Role role = Role::kOther;
  Effect effect = Effect::kNone;
  bool is_ordered = false;  // It queues work, waits for some, or signals an event.
  int subject = -1;
  const api::Type* subject_type = nullptr;  // Null for memory at an address.
  int size_parameter = -1;                  // Of what it creates, if one parameter gives it.
  int kernel_parameter = -1;
  std::vector<const api::Type*> types;  // Of each parameter, then the result; null if built in.
  const api::Type* status_type = nullptr;

  [[nodiscard]] size_t result_index() const { return declaration.parameters.size(); }
  [[nodiscard]] bool has(Word word) const { return meaning.has(word); }
  [[nodiscard]] bool is_work() const { return role == Role::kLaunches || role == Role::kCopies; }

  // In the numbering of this function's release. Null for a code that the tables lack.
  [[nodiscard]] const api::Enumerator* status(int64_t code) const;
};

}  // namespace gputrace::read
