#pragma once

#include <unordered_map>

#include "report/report.h"
#include "share/kernel_source.h"
#include "share/redactor.h"
#include "share/text_filter.h"
#include "share/trim.h"
#include "symbols/symbolizer.h"

namespace gputrace::share {

struct PrivacySettings {
  bool redacts = true;  // Without it, only `also_hidden` is removed.
  bool keeps_source = false;
  std::vector<std::string> also_hidden;
  Asked asked = {};
  bool keeps_data = false;  // Nothing else implies it.
};

// Decides what becomes of each text and each run of bytes in one run. The redactor first hides what
// it knows to be private, and the filter then keeps only what the sender will see.
class Privacy {
 public:
  using Origin = TextFilter::Origin;

  // `report` is of the original.
  Privacy(const report::Report& report, PrivacySettings settings);

  // Starts a copy of the calls in `selection` (all, if that is null), and learns what they give
  // away.
  void start_copy(const Selection* selection, AllowList::Room room);
  // The texts that are met while this is set have the first claim to being kept.
  void favour(bool is_evidence);

  // `key` is the name that the value is filed under, if any. The result lasts until the next call.
  const std::string& text(Origin origin, std::string_view key, std::string_view text);
  // Absent if they are left out.
  std::optional<std::string> bytes(std::string_view key, std::string_view bytes);
  // The answer to an OpenCL query; `query` is null if the tables lack it.
  std::optional<std::string> answer(const api::Enumerator* query, std::string_view bytes);
  // One text for each piece of an argument that is source.
  std::vector<std::string> source(const read::Call& creation, size_t position);

  [[nodiscard]] Removed removed() const;
  [[nodiscard]] const AllowList& allow_list() const { return filter_->list(); }

  [[nodiscard]] bool hides_source() const { return settings_.redacts && !settings_.keeps_source; }
  [[nodiscard]] bool keeps_data() const { return settings_.keeps_data; }

 private:
  void learn_identities();
  void learn_this_account();
  void learn_calls(const read::Process& process, const Selection* selection);
  void learn_values(read::ValueReader reader);
  void learn(const read::Value& value);
  void learn_text(std::string_view text);
  std::string redact(std::string_view key, std::string_view text);

  const read::Run& run_;
  symbols::Symbolizer& symbols_;
  std::string report_;
  PrivacySettings settings_;
  Redactor redactor_;
  KernelSource source_;
  std::optional<TextFilter> filter_;
  std::unordered_set<size_t> learnt_;
  std::string lookup_;
  std::unordered_map<std::string, std::string> results_;  // By key and text.
};

using Address = std::pair<uint64_t, uint64_t>;  // A module's id, and an offset.

struct HashAddress {
  size_t operator()(const Address& address) const { return address.second * 31 + address.first; }
};

// Visits the native frames of a recorded stack.
template <class Visit>
void for_each_address(const read::Value& stack, Visit visit) {
  if (stack.kind != read::Value::Kind::kList) return;
  for (read::ValueReader reader(stack.data, stack.texts); !reader.at_end();) {
    const read::Value module = reader.next();
    const read::Value offset = reader.next();
    if (module.is_integer()) visit(Address{module.number(), offset.number()});
  }
}

}  // namespace gputrace::share
