#pragma once

#include <algorithm>
#include <string>

#include "api/name_hash.h"
#include "generated/vocabulary.h"

// Names from the tables. A literal that no table has does not compile, so a misspelt name cannot
// leave a rule silent.
namespace gputrace::api {

template <const auto& kHashes>
struct Name : std::string_view {
  // NOLINTBEGIN(google-explicit-constructor): callers write plain literals.
  consteval Name(const char* literal) : std::string_view(literal) {
    if (!std::binary_search(kHashes.begin(), kHashes.end(), hash_of(*this)))
      throw "not in the tables";
  }
  constexpr Name(std::string_view from_tables = {}) : std::string_view(from_tables) {}
  Name(const std::string& from_tables) : std::string_view(from_tables) {}
  // NOLINTEND(google-explicit-constructor)
};

using Key = Name<kParameterHashes>;
using FunctionName = Name<kFunctionHashes>;
using StatusName = Name<kStatusHashes>;

using Keys = std::initializer_list<Key>;
using Functions = std::initializer_list<FunctionName>;
using Statuses = std::initializer_list<StatusName>;

}  // namespace gputrace::api
