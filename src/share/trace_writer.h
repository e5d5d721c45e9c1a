#pragma once

#include <array>
#include <string>
#include <string_view>
#include <unordered_map>

#include "format/encoder.h"

namespace gputrace::share {

// Values for one record, in a buffer that grows.
class Values {
 public:
  // `write` may add up to `most_bytes` and two numbers.
  template <class Write>
  Values& encode(size_t most_bytes, Write write) {
    const size_t size = bytes_.size();
    bytes_.resize(size + most_bytes + 32);
    auto* begin = reinterpret_cast<uint8_t*>(bytes_.data());
    format::Encoder encoder(begin + size, begin + bytes_.size());
    write(encoder);
    bytes_.resize(size + encoder.size());
    return *this;
  }

  Values& number(uint64_t value);
  Values& signed_number(int64_t value);
  Values& marker(format::Marker marker);
  Values& text(std::string_view text);
  Values& bytes(std::string_view bytes);
  Values& raw(std::string_view encoded);
  Values& pair(std::string_view key, uint64_t value) { return text(key).number(value); }

  void clear() { bytes_.clear(); }
  [[nodiscard]] std::string_view view() const { return bytes_; }

 private:
  std::string bytes_;
};

// Builds a trace file in memory. Nothing is in it but what is added.
class TraceWriter {
 public:
  explicit TraceWriter(const format::FileHeader& header);

  void add_to_dictionary(format::Tag tag, const Values& values);
  // Appends a text to `values`; a long one goes in the dictionary, once.
  void add_text(std::string_view text, Values& values);

  // Where a thread stands before one of its records.
  struct Cursor {
    uint32_t thread = 0;
    uint64_t system_id = 0;
    uint64_t next_call = 0;
    uint64_t ticks = 0;

    bool operator==(const Cursor&) const = default;
  };
  // Calls may be left out: a record that does not follow on from the last says where it stands.
  void add_event(format::Tag tag, const Values& values, const Cursor& before, const Cursor& after);

  void add_activity(format::Tag tag, const Values& values);

  std::string finish();

 private:
  std::string& records_of(format::ChunkKind kind) { return pending_.at(static_cast<size_t>(kind)); }
  void make_room(format::ChunkKind kind, size_t size_bytes);
  void append(format::ChunkKind kind, format::Tag tag, std::string_view values);
  void write_chunk(format::ChunkKind kind);

  format::FileHeader header_;
  std::string file_;
  std::array<std::string, 5> pending_;  // For each kind, the records of its next chunk.
  Cursor cursor_;
  std::unordered_map<std::string, uint64_t> text_ids_;
};

}  // namespace gputrace::share
