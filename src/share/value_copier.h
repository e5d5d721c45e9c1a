#pragma once

#include <set>
#include <unordered_set>
#include <vector>

#include "share/privacy.h"
#include "share/trace_writer.h"

namespace gputrace::share {

// Appends one process's values to `values`, each decoded and written anew as `privacy` lets it
// through. The stacks and long texts that they refer to go into `out`.
class ValueCopier {
 public:
  ValueCopier(const read::Process& process, Privacy& privacy, TraceWriter& out, Values& values)
      : process_(process), privacy_(privacy), out_(out), values_(values) {}

  void copy_fact(const read::Value& group, std::string_view topic);
  void copy_entry(const read::Call& call);
  // The status, then the outputs.
  void copy_return(const read::Call& call, read::ValueReader reader);
  void copy_outputs(const read::Call& call, read::ValueReader reader);

  // Of the frames copied so far, in the order met.
  [[nodiscard]] const std::vector<Address>& addresses() const { return addresses_; }
  // The names of the parameters whose texts were changed.
  [[nodiscard]] const std::set<std::string_view>& changed() const { return changed_; }

 private:
  void copy_argument(const read::Signature& signature, const read::Value& value, size_t position);
  void store_stack(uint64_t id);
  void copy_source(const read::Call& call, const read::Value& source, size_t position);
  void copy_passed_values(read::Call launch, std::string_view returned);
  void copy_held_pointers(read::Call launch, std::string_view returned);
  void copy_upload(const read::Value& upload);
  void add_bytes(const read::Value& original, const std::optional<std::string>& kept);
  void copy_key(const read::Value& key);
  void copy_pairs(const read::Value& group, std::string_view topic);
  void copy(const read::Value& value, std::string_view key);

  const read::Process& process_;
  Privacy& privacy_;
  TraceWriter& out_;
  Values& values_;
  Privacy::Origin origin_ = Privacy::Origin::kFact;
  bool has_changed_text_ = false;
  std::set<std::string_view> changed_;
  std::unordered_set<uint64_t> stacks_;
  std::unordered_set<Address, HashAddress> known_addresses_;
  std::vector<Address> addresses_;
};

}  // namespace gputrace::share
