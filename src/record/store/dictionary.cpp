#include "record/store/dictionary.h"

#include "record/id_table.h"

namespace gputrace::record {
namespace {

// Four fill a chunk.
constexpr size_t kTextPieceBytes = 8160;
// Texts that may be overwritten are numbered from here.
constexpr uint32_t kFirstPassingText = uint32_t{1} << 31U;

struct Dictionary {
  SharedLog lasting;
  SharedLog passing;
  uint32_t lasting_text_count = 0;
  std::atomic<uint32_t> passing_text_count{0};
  IdTable<size_t{32} * 1024> text_ids;
};

constinit Dictionary dictionary;

uint64_t allowance(Need need) {
  constexpr std::array<size_t, 4> kDivisors = {8, 6, 5, 4};
  return share_of_file(kDivisors[static_cast<size_t>(need)]);
}

}  // namespace

void forget_dictionary() { discard_memory(&dictionary, sizeof dictionary); }

bool add_to_dictionary(const TraceLock& lock, Bytes record, Need need) {
  const uint64_t written = dictionary.lasting.written_bytes();
  if ((written < format::kBlockBytes / 2 || written < allowance(need)) &&
      dictionary.lasting.append(lock, Shelf::kDictionary, record))
    return true;
  note_limit(format::Limit::kDictionary);
  return false;
}

bool add_to_dictionary(const TraceLock& lock, format::Tag tag, Need need, FillRecord fill) {
  return add_to_dictionary(lock, make_record(lock, tag, fill), need);
}

bool add_fact(std::string_view topic, FillRecord fill, Need need) {
  const TraceLock lock;
  return lock && add_to_dictionary(lock, format::Tag::kFact, need, [&](format::Encoder& values) {
           values.text(topic);
           fill(values);
         });
}

bool will_last_a_while(uint32_t text_id) {
  const uint32_t dropped = dropped_text_count();
  return text_id < kFirstPassingText || dropped == 0 ||
         text_id - kFirstPassingText >= dropped + (dictionary.passing_text_count - dropped) / 2;
}

size_t longest_text() {
  return static_cast<size_t>(std::min<uint64_t>(kLongestText, share_of_file(16)));
}

uint32_t intern_text(std::string_view text, Life life) {
  const uint64_t hash = hash_text(text);
  if (const uint32_t known = dictionary.text_ids.find(hash); known != 0 && will_last_a_while(known))
    return known;
  const TraceLock lock;
  if (!lock) return 0;
  const bool lasts =
      life == Life::kLong && dictionary.lasting.written_bytes() + text.size() <= share_of_file(12);
  const uint32_t id =
      lasts ? ++dictionary.lasting_text_count : kFirstPassingText + dictionary.passing_text_count;
  for (size_t offset = 0; offset == 0 || offset < text.size(); offset += kTextPieceBytes) {
    const Bytes piece = make_record(lock, format::Tag::kText, [&](format::Encoder& values) {
      values.number(id);
      values.text(first(after(text, offset), kTextPieceBytes));
      if (offset != 0) values.number(offset);
    });
    if (!(lasts ? dictionary.lasting.append(lock, Shelf::kDictionary, piece)
                : dictionary.passing.append(lock, Shelf::kTexts, piece, offset == 0))) {
      note_limit(format::Limit::kTexts);
      return 0;
    }
    if (!lasts && offset == 0) ++dictionary.passing_text_count;
  }
  // It only saves storing a text twice, so the recent ones are those worth knowing.
  if (dictionary.text_ids.full(lock)) dictionary.text_ids.clear(lock);
  dictionary.text_ids.add(lock, hash, id);
  return id;
}

void encode_text(format::Encoder& values, std::string_view text, size_t fallback_bytes) {
  if (text.size() <= kLongestInlineText && text.size() <= fallback_bytes) {
    values.text(text);
    return;
  }
  const size_t longest = longest_text();
  const uint32_t id = intern_text(first(text, longest));
  if (text.size() > (id != 0 ? longest : fallback_bytes)) {
    note_limit(format::Limit::kTextLength);
    values.marked(format::kCut, text.size());
  }
  if (id != 0) {
    values.marked(format::kTextId, id);
  } else {
    values.text(first(text, fallback_bytes));
  }
}

}  // namespace gputrace::record
