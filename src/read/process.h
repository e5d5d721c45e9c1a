#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>

#include "read/file_bytes.h"
#include "read/records.h"
#include "read/signature.h"
#include "read/value.h"

namespace gputrace::read {

struct Module {
  std::string_view path;
  std::string_view loader_name;
  std::string_view soname;
  std::string_view build_id;
  std::string_view version;  // Where the library said.
  bool is_gpu_library = false;

  [[nodiscard]] std::string_view file_name() const { return base_name(path); }
};

// Consecutive records of one thread.
struct Segment {
  uint64_t first_call = 0;
  uint64_t ticks = 0;
  std::string_view records;
};

// A copy of a call that may since have been overwritten.
struct KeptCall {
  uint64_t start_ticks = 0;
  uint64_t end_ticks = 0;
  std::string_view entry;
  std::string_view returned;
  bool is_sample = false;
};

struct Thread {
  uint64_t system_id = 0;
  uint64_t next_call = 0;  // One past the number of its last.
  std::vector<Segment> segments;
  std::map<uint64_t, KeptCall> kept;  // By number; only those that no segment has.
};

// One trace file, indexed: one image of one process.
class Process {
 public:
  // Throws InputError if it is not a trace that this version can read.
  explicit Process(std::unique_ptr<FileBytes> bytes);

  [[nodiscard]] const FileBytes& file() const { return *bytes_; }
  [[nodiscard]] const format::FileHeader& header() const { return header_; }
  [[nodiscard]] const Texts& texts() const { return texts_; }
  [[nodiscard]] const std::map<uint64_t, Module>& modules() const { return modules_; }
  [[nodiscard]] const std::map<uint32_t, Thread>& threads() const { return threads_; }
  [[nodiscard]] const std::deque<Signature>& signatures() const { return signatures_; }
  [[nodiscard]] const std::map<std::string_view, std::vector<Value>>& all_facts() const {
    return facts_;
  }
  [[nodiscard]] const std::vector<std::string_view>& signature_records() const {
    return signature_records_;
  }
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

  // Runs of records, which model/activity.h reads.
  [[nodiscard]] const std::vector<std::string_view>& activity_chunks() const {
    return activity_chunks_;
  }

  [[nodiscard]] const Module* module(uint64_t id) const;
  [[nodiscard]] const Signature* signature(uint64_t id) const;
  [[nodiscard]] Value stack(uint64_t id) const;
  // Groups, in the order recorded; or the last one.
  [[nodiscard]] const std::vector<Value>& facts(std::string_view topic) const;
  [[nodiscard]] Value fact(std::string_view topic) const;

  // Those that were set, each as last recorded: a program may change one before a driver reads it.
  [[nodiscard]] std::map<std::string_view, std::string_view> variables() const;
  [[nodiscard]] std::optional<std::string_view> variable(std::string_view name) const;

  // Host, pid and start time, which the images of one process share.
  using Identity = std::tuple<std::string_view, uint64_t, uint64_t>;
  [[nodiscard]] const Identity& identity() const { return identity_; }
  [[nodiscard]] uint64_t pid() const { return std::get<1>(identity_); }
  [[nodiscard]] std::string_view host() const { return std::get<0>(identity_); }
  [[nodiscard]] std::vector<std::string_view> command() const;
  // As its launcher numbered it; or else in the largest communicator that it has to itself.
  [[nodiscard]] std::optional<uint64_t> rank() const { return rank_; }

  // Times are nanoseconds since 1970.
  [[nodiscard]] uint64_t time_ns(uint64_t ticks) const {
    const uint64_t elapsed = ticks > header_.start_ticks ? ticks - header_.start_ticks : 0;
    return header_.start_unix_ns +
           static_cast<uint64_t>((__uint128_t{elapsed} * header_.ns_per_tick_q32) >> 32U);
  }
  [[nodiscard]] uint64_t started_ns() const {
    return header_.start_unix_ns - fact("process")["age_ns"].number();
  }
  [[nodiscard]] uint64_t last_record_ns() const { return time_ns(last_ticks_); }

  [[nodiscard]] uint64_t call_count() const { return call_count_; }
  [[nodiscard]] uint64_t lost_calls() const { return lost_calls_; }
  // It was rewritten for others to read: it holds its own symbols, and its paths and pid mean
  // nothing on this machine.
  [[nodiscard]] bool is_shared() const { return facts_.contains("shared"); }
  // Left out to make it small. Unlike lost calls, they are known not to bear on the diagnosis.
  [[nodiscard]] uint64_t trimmed_calls() const { return fact("shared")["trimmed_calls"].number(); }
  [[nodiscard]] bool has_gaps() const { return lost_calls_ != 0 || may_lack_any_call(); }
  // Some calls are missing that left no gap in the numbers to show where they were.
  [[nodiscard]] bool may_lack_any_call() const {
    return is_incomplete() || header_.unrecorded_calls != 0 ||
           header_.reached(format::Limit::kThreads);
  }
  // Some of the objects that were alive when their calls were overwritten are unknown.
  [[nodiscard]] bool lost_objects() const {
    return header_.reached(format::Limit::kObjects) && header_.dropped_calls != 0;
  }
  // The file is cut or damaged, so the absence of a record proves nothing.
  [[nodiscard]] bool is_incomplete() const { return !warnings_.empty(); }

  // What is left of an entry from one of its arguments on. One call's are asked for many times in a
  // row, so their places are remembered.
  [[nodiscard]] std::string_view from_argument(std::string_view entry, size_t position) const;

 private:
  friend class ProcessIndexer;

  std::unique_ptr<FileBytes> bytes_;
  format::FileHeader header_{};
  Texts texts_;
  Identity identity_;
  std::optional<uint64_t> rank_;
  std::list<std::string> owned_;  // What views cannot take from the file as it is.
  std::deque<Signature> signatures_;
  std::vector<std::string_view> signature_records_;
  std::unordered_map<uint64_t, const Signature*> signatures_by_id_;
  std::unordered_map<uint64_t, std::pair<uint64_t, std::string_view>> stacks_;  // Count and values.
  std::map<std::string_view, std::vector<Value>> facts_;
  std::map<uint64_t, Module> modules_;
  std::map<uint32_t, Thread> threads_;
  std::vector<std::string_view> activity_chunks_;
  std::vector<std::string> warnings_;
  mutable std::string_view located_entry_;
  mutable std::vector<uint32_t> argument_offsets_;
  uint64_t last_ticks_ = 0;
  uint64_t call_count_ = 0;
  uint64_t lost_calls_ = 0;
};

}  // namespace gputrace::read
