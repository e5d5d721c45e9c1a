#pragma once

#include "record/store/chunk_store.h"

// What is stored once and never overwritten: signatures, stacks, facts and the first long texts.
namespace gputrace::record {

// As the dictionary fills up, it refuses bulky records first, and essential ones last.
enum class Need { kBulky, kUseful, kEvidence, kEssential };

void forget_dictionary();

bool add_to_dictionary(const TraceLock& lock, Bytes record, Need need);
// `fill` must not take the lock.
bool add_to_dictionary(const TraceLock& lock, format::Tag tag, Need need, FillRecord fill);
// `fill` appends keys and values. False if there was no room.
bool add_fact(std::string_view topic, FillRecord fill, Need need = Need::kUseful);

inline constexpr size_t kLongestText = size_t{16} << 20U;
inline constexpr size_t kLongestInlineText = 96;

// Zero when there is no room. Once the dictionary has its share of texts, later ones go on a shelf
// where the oldest are overwritten.
enum class Life : uint8_t { kLong, kPassing };
uint32_t intern_text(std::string_view text, Life life = Life::kLong);
// A longer one would overwrite its own start.
size_t longest_text();
// False for a text that is gone or soon will be, and so is best stored again.
bool will_last_a_while(uint32_t text_id);
// Short text goes in place and long text by id. With no room, `fallback_bytes` of it go in place.
void encode_text(format::Encoder& values, std::string_view text, size_t fallback_bytes = 2048);

}  // namespace gputrace::record
