#pragma once

#include <nlohmann/json.hpp>

#include "model/model.h"
#include "symbols/symbolizer.h"

// The pieces that all JSON output shares. Their field names are a promise to other programs.
namespace gputrace::report {

using Json = nlohmann::ordered_json;

Json to_json(const model::Decoded& value);
Json to_json(const symbols::Frames& frames);
Json to_json(const model::CallInContext& seen, symbols::Symbolizer& symbols, uint64_t origin_ns);

// Pure ASCII, so that no control character or broken UTF-8 gets through. -1 gives one line.
std::string serialize(const Json& json, int indent = -1);

Json list_of(const auto& items, auto convert) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(convert(item));
  return list;
}

inline Json text_or_null(std::string_view text) { return text.empty() ? Json() : Json(text); }

}  // namespace gputrace::report
