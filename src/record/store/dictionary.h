#pragma once

#include "format/encoder.h"
#include "record/function_ref.h"
#include "record/store/trace_lock.h"

// What is stored once and never overwritten: signatures, stacks, long texts and facts.
namespace gputrace::record {

using FillRecord = FunctionRef<void(format::Encoder&)>;

// As the dictionary fills up, it refuses bulky records first, and essential ones last.
enum class Need { kBulky, kUseful, kEssential };

void start_dictionary();
void forget_dictionary();

// `fill` may run twice, and must not take the lock.
bool add_to_dictionary(const TraceLock& lock, format::Tag tag, Need need, FillRecord fill);
// `fill` appends keys and values. False if there was no room.
bool add_fact(std::string_view topic, FillRecord fill, Need need = Need::kUseful);

inline constexpr size_t kLongestText = size_t{1} << 20U;
inline constexpr size_t kLongestInlineText = 96;

// Zero when there is no room.
uint32_t intern_text(std::string_view text, Need need = Need::kUseful);
// Short text goes in place and long text by id. With no room, `fallback_bytes` of it go in place.
void encode_text(format::Encoder& values, std::string_view text, size_t fallback_bytes = 2048);

}  // namespace gputrace::record
