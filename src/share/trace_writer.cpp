#include "share/trace_writer.h"

#include <algorithm>

namespace gputrace::share {
namespace {

using format::ChunkKind;
using format::Encoder;
using format::kChunkBytes;
using format::Tag;

constexpr size_t kLongestInlineText = 24;
constexpr size_t kTextPieceBytes = size_t{8} * 1024;
constexpr size_t kThreadRecordBytes = 48;
// A longer record loses its last values, which readers take as absent.
constexpr size_t kLongestValues = kChunkBytes - 128;

}  // namespace

Values& Values::number(uint64_t value) {
  if (value >= format::kUnsigned) return encode(0, [&](Encoder& out) { out.number(value); });
  bytes_ += static_cast<char>(value);
  return *this;
}

Values& Values::signed_number(int64_t value) {
  return encode(0, [&](Encoder& out) { out.signed_number(value); });
}

Values& Values::marker(format::Marker marker) {
  bytes_ += static_cast<char>(marker);
  return *this;
}

Values& Values::text(std::string_view text) {
  return marker(format::kText).number(text.size()).raw(text);
}

Values& Values::bytes(std::string_view bytes) {
  return marker(format::kBytes).number(bytes.size()).raw(bytes);
}

Values& Values::raw(std::string_view encoded) {
  bytes_ += encoded;
  return *this;
}

TraceWriter::TraceWriter(const format::FileHeader& header) : header_(header) {
  make_room(ChunkKind::kDictionary, next_in_dictionary_, 0);
}

// Returns whether it took a new chunk.
bool TraceWriter::make_room(ChunkKind kind, size_t& next, size_t size_bytes) {
  if (next != 0 && next % kChunkBytes + format::kRecordHeaderBytes + size_bytes < kChunkBytes)
    return false;
  next = file_.empty() ? sizeof header_ : file_.size();
  file_.resize(file_.size() + kChunkBytes);
  const format::ChunkHeader chunk{kind, 0, file_.size() / kChunkBytes};
  std::memcpy(file_.data() + next, &chunk, sizeof chunk);
  next += sizeof chunk;
  return true;
}

void TraceWriter::append(size_t& next, Tag tag, std::string_view values) {
  const auto length = static_cast<uint16_t>(values.size());
  file_[next] = static_cast<char>(tag);
  std::memcpy(file_.data() + next + 1, &length, sizeof length);
  next += format::kRecordHeaderBytes;
  next += values.copy(file_.data() + next, values.size());
}

void TraceWriter::add_to_dictionary(Tag tag, const Values& values) {
  const std::string_view bytes = values.view().substr(0, kLongestValues);
  make_room(ChunkKind::kDictionary, next_in_dictionary_, bytes.size());
  append(next_in_dictionary_, tag, bytes);
}

void TraceWriter::add_text(std::string_view text, Values& values) {
  if (text.size() <= kLongestInlineText) {
    values.text(text);
    return;
  }
  const auto [entry, is_new] = text_ids_.try_emplace(std::string(text), text_ids_.size() + 1);
  for (size_t offset = 0; is_new && offset < text.size(); offset += kTextPieceBytes)
    add_to_dictionary(Tag::kText,
                      Values().number(entry->second).text(text.substr(offset, kTextPieceBytes)));
  values.marker(format::kTextId).number(entry->second);
}

void TraceWriter::add_event(Tag tag, const Values& values, const Cursor& before,
                            const Cursor& after) {
  const std::string_view bytes = values.view().substr(0, kLongestValues);
  if (make_room(ChunkKind::kCalls, next_in_calls_, kThreadRecordBytes + bytes.size()) ||
      before != cursor_) {
    Values thread;
    thread.number(before.thread)
        .number(before.system_id)
        .number(before.next_call)
        .number(before.ticks);
    append(next_in_calls_, Tag::kThread, thread.view());
  }
  append(next_in_calls_, tag, bytes);
  cursor_ = after;
}

void TraceWriter::add_activity(Tag tag, const Values& values) {
  const std::string_view bytes = values.view().substr(0, kLongestValues);
  make_room(ChunkKind::kActivity, next_in_activity_, bytes.size());
  append(next_in_activity_, tag, bytes);
}

std::string TraceWriter::finish() {
  file_.resize(std::max({next_in_dictionary_, next_in_calls_, next_in_activity_}));
  header_.file_bytes = file_.size();
  std::memcpy(file_.data(), &header_, sizeof header_);
  return std::move(file_);
}

}  // namespace gputrace::share
