#include "share/trace_writer.h"

#include <algorithm>

namespace gputrace::share {
namespace {

using format::ChunkKind;
using format::Encoder;
using format::kBlockBytes;
using format::Tag;

constexpr size_t kLongestInlineText = 24;
constexpr size_t kTextPieceBytes = size_t{8} * 1024;
constexpr size_t kThreadRecordBytes = 48;
// A longer record loses its last values, which readers take as absent.
constexpr size_t kLongestValues = kBlockBytes - 256;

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

TraceWriter::TraceWriter(const format::FileHeader& header)
    : header_(header), file_(sizeof header, '\0') {
  header_.version = format::kVersion;
}

void TraceWriter::write_chunk(ChunkKind kind) {
  std::string& records = records_of(kind);
  if (records.empty()) return;
  const format::ChunkHeader chunk{kind, 0, 0, format::units_of(sizeof chunk + records.size()),
                                  file_.size()};
  const size_t size_bytes = chunk.units * format::kChunkUnitBytes;
  if (const size_t room = kBlockBytes - file_.size() % kBlockBytes; size_bytes > room)
    file_.append(room, '\0');
  const size_t end = file_.size() + size_bytes;
  file_.append(reinterpret_cast<const char*>(&chunk), sizeof chunk).append(records).resize(end);
  records.clear();
}

void TraceWriter::make_room(ChunkKind kind, size_t size_bytes) {
  constexpr size_t kMostBytes = kBlockBytes - sizeof header_ - sizeof(format::ChunkHeader);
  if (records_of(kind).size() + format::kRecordHeaderBytes + size_bytes > kMostBytes)
    write_chunk(kind);
}

void TraceWriter::append(ChunkKind kind, Tag tag, std::string_view values) {
  values = values.substr(0, kLongestValues);
  make_room(kind, values.size());
  const std::array header = {static_cast<char>(tag), static_cast<char>(values.size()),
                             static_cast<char>(values.size() >> 8U)};
  records_of(kind).append(header.data(), header.size()).append(values);
}

void TraceWriter::add_to_dictionary(Tag tag, const Values& values) {
  append(ChunkKind::kDictionary, tag, values.view());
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
  make_room(ChunkKind::kCalls, kThreadRecordBytes + values.view().size());
  if (records_of(ChunkKind::kCalls).empty() || before != cursor_) {
    Values thread;
    thread.number(before.thread)
        .number(before.system_id)
        .number(before.next_call)
        .number(before.ticks);
    append(ChunkKind::kCalls, Tag::kThread, thread.view());
  }
  append(ChunkKind::kCalls, tag, values.view());
  cursor_ = after;
}

void TraceWriter::add_activity(Tag tag, const Values& values) {
  append(ChunkKind::kActivity, tag, values.view());
}

std::string TraceWriter::finish() {
  for (const ChunkKind kind : {ChunkKind::kDictionary, ChunkKind::kCalls, ChunkKind::kActivity})
    write_chunk(kind);
  header_.file_bytes = file_.size();
  std::memcpy(file_.data(), &header_, sizeof header_);
  return std::move(file_);
}

}  // namespace gputrace::share
