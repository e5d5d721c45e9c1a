#include "preload/settings.h"

#include <algorithm>
#include <atomic>

#include "format/byte_size.h"
#include "record/process/system.h"

namespace gputrace::preload {
namespace {

using record::variable;

constexpr uint64_t kDefaultBound = uint64_t{256} << 20U;
constexpr uint64_t kSmallestBound = uint64_t{1} << 20U;
constexpr uint64_t kLargestBound = sizeof(void*) == 8 ? uint64_t{64} << 30U : uint64_t{1} << 30U;

class Switch {
 public:
  void capture(std::string_view name) { text_ << variable(name); }

  bool is_on(std::string_view name, bool by_default) {
    if (state_ == State::kUnread) state_ = parse(name, by_default) ? State::kOn : State::kOff;
    return state_ == State::kOn;
  }
  [[nodiscard]] bool says(std::string_view word) const { return normalised().view() == word; }

 private:
  enum class State : uint8_t { kUnread, kOn, kOff };

  [[nodiscard]] record::FixedText<32> normalised() const {
    record::FixedText<32> word;
    for (const char c : text_.view()) {
      const char lower = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
      if (c > ' ') word << std::string_view(&lower, 1);
    }
    return word;
  }

  [[nodiscard]] bool parse(std::string_view name, bool by_default) const {
    const record::FixedText<32> word = normalised();
    const auto is_among = [&](std::string_view words) {
      while (!words.empty()) {
        if (record::take_until(words, ' ') == word.view()) return true;
      }
      return false;
    };
    if (is_among("1 on yes true")) return true;
    if (is_among("0 off no false")) return false;
    if (!word.empty())
      record::warn(
          {name, "=", text_.view(), " is neither on nor off. Using ", by_default ? "on." : "off."});
    return by_default;
  }

  record::FixedText<32> text_;
  std::atomic<State> state_{State::kUnread};
};

struct Settings {
  bool captured = false;
  record::Bounds bounds;
  record::FixedText<64> max_size;
  record::FixedText<64> max_folder_size;
  Switch sync;
  Switch deep;
  Switch keep_data;
  Switch cupti;
  Switch tensors;
  record::FixedText<128> run;
  record::Path output;
};

constinit Settings settings;

uint64_t parse_bound(std::string_view name, std::string_view text, uint64_t by_default,
                     std::string_view default_in_words) {
  const uint64_t size = format::parse_byte_size(text).value_or(0);
  if (size >= kSmallestBound) return size;
  if (!text.empty()) {
    record::warn({name, "=", text, " is not a size of 1M or more, such as 16M or 1.5G. Using ",
                  default_in_words, "."});
  }
  return by_default;
}

}  // namespace

void capture_settings() {
  if (settings.captured) return;
  settings.captured = true;
  record::remember_stderr();
  settings.max_size << variable("GPUTRACE_MAX_SIZE");
  settings.max_folder_size << variable("GPUTRACE_MAX_FOLDER_SIZE");
  settings.sync.capture("GPUTRACE_SYNC");
  settings.deep.capture("GPUTRACE_DEEP");
  settings.keep_data.capture("GPUTRACE_KEEP_DATA");
  settings.cupti.capture("GPUTRACE_CUPTI");
  settings.tensors.capture("GPUTRACE_TENSORS");
  settings.run << variable("GPUTRACE_RUN");
  settings.output << variable("GPUTRACE_OUTPUT");
}

std::string_view output_setting() {
  capture_settings();
  return settings.output.view();
}

std::string_view run_setting() {
  capture_settings();
  return settings.run.view();
}

bool keep_data_setting() {
  capture_settings();
  return settings.keep_data.is_on("GPUTRACE_KEEP_DATA", false);
}

bool deep_setting() {
  capture_settings();
  return settings.deep.is_on("GPUTRACE_DEEP", false);
}

bool sync_setting() { return deep_setting() || settings.sync.is_on("GPUTRACE_SYNC", false); }

bool cupti_setting() {
  capture_settings();
  return settings.cupti.says("calls") || settings.cupti.is_on("GPUTRACE_CUPTI", true);
}

bool activity_setting() { return cupti_setting() && !settings.cupti.says("calls"); }

bool tensors_setting() {
  capture_settings();
  return settings.tensors.is_on("GPUTRACE_TENSORS", true);
}

record::Bounds size_bounds() {
  capture_settings();
  if (settings.bounds.file_bytes != 0) return settings.bounds;
  const uint64_t file_bytes =
      parse_bound("GPUTRACE_MAX_SIZE", settings.max_size.view(), kDefaultBound, "256M");
  return settings.bounds = {std::min(file_bytes, kLargestBound),
                            parse_bound("GPUTRACE_MAX_FOLDER_SIZE", settings.max_folder_size.view(),
                                        0, "no bound")};
}

}  // namespace gputrace::preload
