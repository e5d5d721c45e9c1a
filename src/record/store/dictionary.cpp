#include "record/store/dictionary.h"

#include "record/id_table.h"
#include "record/store/chunk_store.h"

namespace gputrace::record {
namespace {

constexpr size_t kTextPieceBytes = size_t{8} * 1024;

struct Dictionary {
  RecordSpace space;
  size_t chunk_count = 0;
  uint32_t last_text_id = 0;
  IdTable<size_t{32} * 1024> text_ids;
};

constinit Dictionary dictionary;

size_t chunk_allowance(Need need) {
  switch (need) {
    case Need::kBulky:
      return chunk_share(8);
    case Need::kUseful:
      return chunk_share(5);
    case Need::kEssential:
      break;
  }
  return chunk_share(4) + 1;
}

}  // namespace

void start_dictionary() {
  dictionary.space = first_dictionary_space();
  dictionary.chunk_count = 1;
}

void forget_dictionary() { discard_memory(&dictionary, sizeof dictionary); }

bool add_to_dictionary(const TraceLock& lock, format::Tag tag, Need need, FillRecord fill) {
  if (dictionary.chunk_count > chunk_allowance(need) && dictionary.chunk_count > 1) return false;
  if (!dictionary.space.append(tag, fill).empty()) return true;
  if (dictionary.chunk_count >= chunk_allowance(need)) return false;
  format::ChunkHeader* chunk = take_chunk(lock, format::ChunkKind::kDictionary);
  if (chunk == nullptr) return false;
  dictionary.space = RecordSpace::of(chunk);
  ++dictionary.chunk_count;
  return !dictionary.space.append(tag, fill).empty();
}

bool add_fact(std::string_view topic, FillRecord fill, Need need) {
  const TraceLock lock;
  return lock && add_to_dictionary(lock, format::Tag::kFact, need, [&](format::Encoder& values) {
           values.text(topic);
           fill(values);
         });
}

uint32_t intern_text(std::string_view text, Need need) {
  const uint64_t hash = hash_text(text);
  if (const uint32_t known = dictionary.text_ids.find(hash)) return known;
  const TraceLock lock;
  if (!lock) return 0;
  if (text.size() > kTextPieceBytes / 4) need = Need::kBulky;
  const uint32_t id = ++dictionary.last_text_id;
  do {
    const bool stored =
        add_to_dictionary(lock, format::Tag::kText, need, [&](format::Encoder& values) {
          values.number(id);
          values.text(first(text, kTextPieceBytes));
        });
    if (!stored) return 0;
    text = after(text, kTextPieceBytes);
  } while (!text.empty());
  dictionary.text_ids.add(lock, hash, id);
  return id;
}

void encode_text(format::Encoder& values, std::string_view text, size_t fallback_bytes) {
  if (text.size() <= kLongestInlineText && text.size() <= fallback_bytes) {
    values.text(text);
    return;
  }
  const uint32_t id = intern_text(first(text, kLongestText));
  if (text.size() > (id != 0 ? kLongestText : fallback_bytes))
    values.marked(format::kCut, text.size());
  if (id != 0) {
    values.marked(format::kTextId, id);
  } else {
    values.text(first(text, fallback_bytes));
  }
}

}  // namespace gputrace::record
