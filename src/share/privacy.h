#pragma once

#include <unordered_map>

#include "diagnose/diagnosis.h"
#include "read/run.h"
#include "share/kernel_source.h"
#include "share/redactor.h"
#include "symbols/symbolizer.h"

namespace gputrace::share {

struct PrivacySettings {
  bool redacts = true;  // Without it, only `also_hidden` is removed.
  bool keeps_source = false;
  std::vector<std::string> also_hidden;
};

// Decides what becomes of each text and each run of bytes in one run.
class Privacy {
 public:
  // Goes through the whole run once, to learn its names, secrets and source.
  Privacy(const read::Run& run, const diagnose::Diagnosis& diagnosis, symbols::Symbolizer& symbols,
          PrivacySettings settings);

  // `key` is the name that the value is filed under, if any.
  std::string text(std::string_view key, std::string_view text);
  std::string bytes(std::string_view key, std::string_view bytes);
  // The answer to an OpenCL query; `query` is null if the tables lack it.
  std::string answer(const api::Enumerator* query, std::string_view bytes);

  // Null if source is kept.
  [[nodiscard]] const KernelSource* source() const { return hides_source() ? &source_ : nullptr; }
  [[nodiscard]] Removed removed() const;

 private:
  [[nodiscard]] bool hides_source() const { return settings_.redacts && !settings_.keeps_source; }
  void learn_identities(const read::Run& run);
  void learn_this_account(const read::Run& run);
  void learn(const read::Value& value);
  void learn_text(std::string_view text);
  std::string redact(std::string_view text);

  PrivacySettings settings_;
  Redactor redactor_;
  KernelSource source_;
  std::unordered_set<size_t> learnt_;
  std::unordered_map<std::string, std::string> redacted_;
};

// Calls `visit(module, offset)` for each frame of a recorded stack.
template <class Visit>
void for_each_address(const read::Process& process, const read::Value& stack, Visit visit) {
  const std::vector<uint64_t> numbers = stack.numbers();
  for (size_t index = 0; index + 1 < numbers.size(); index += 2) {
    if (process.module(numbers[index]) != nullptr) visit(numbers[index], numbers[index + 1]);
  }
}

}  // namespace gputrace::share
