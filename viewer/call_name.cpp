#include "viewer/call_name.h"

#include <charconv>

#include "diagnose/diagnosis.h"
#include "read/input_error.h"

namespace gputrace::viewer {

CallName CallName::parse(std::string_view option, const std::string& text, uint64_t usual_thread,
                         const read::Run& run, symbols::Symbolizer& symbols) {
  if (text == "culprit") {
    const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols);
    if (diagnosis.culprit() == nullptr)
      throw read::InputError(fmt::format("{} has no culprit for {} to name.", run.name, option));
    const read::Call& call = diagnosis.culprit()->call;
    return {call.process, call.thread, call.number};
  }
  const auto count_in = [&](std::string word) {
    std::erase(word, ',');
    uint64_t count = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), count);
    if (error != std::errc() || *end != '\0')
      throw read::InputError(
          fmt::format("{} {} names no call. Give NUMBER, THREAD:NUMBER or culprit.", option, text));
    return count;
  };
  const size_t colon = text.find(':');
  return {nullptr, colon == std::string::npos ? usual_thread : count_in(text.substr(0, colon)),
          count_in(text.substr(colon + 1))};
}

}  // namespace gputrace::viewer
