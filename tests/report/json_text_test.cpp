#include "report/json_text.h"

#include <gmock/gmock.h>

#include "report/json.h"
#include "report/terminal.h"

namespace gputrace::report {
namespace {

using model::Decoded;

TEST(JsonText, SpellsEveryByteAsTheLibraryDoes) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text = {'a', static_cast<char>(byte), 'z'};
    TextBuffer out;
    append_json(out, text);
    EXPECT_EQ((out << '\n').view(), serialize(text));
  }
}

TEST(JsonText, GivesARepeatedNameOnceWithItsLastValue) {
  const auto field = [](const char* name, uint64_t number) {
    return Decoded{Decoded::Kind::kUnsigned, name, number, {}, {}, 0};
  };
  TextBuffer out;
  append_json(out, std::vector{field("a", 1), field("b", 2), field("a", 3)});
  EXPECT_EQ(out.view(), R"({"a":3,"b":2})");
}

TEST(JsonText, DecimalsKeepTheirZeros) {
  TextBuffer out;
  for (const uint64_t units : {uint64_t{0}, uint64_t{50}, uint64_t{1000}, UINT64_MAX})
    out.decimal(units, 3) << ' ';
  EXPECT_EQ(out.view(), "0.000 0.050 1.000 18446744073709551.615 ");
}

TEST(Terminal, LetsNoByteThroughThatPrintableWouldEscape) {
  constexpr size_t kLength = 19;
  for (size_t each = 0; each < 256 * kLength; ++each) {
    std::string text(kLength, '~');
    text[each % kLength] = static_cast<char>(each / kLength);
    std::array<char, 64> written{};
    std::FILE* stream = fmemopen(written.data(), written.size(), "w");
    Terminal(stream).add(text).end_line();
    std::fclose(stream);
    ASSERT_EQ(written.data(), printable(text) + "\n");
  }
}

}  // namespace
}  // namespace gputrace::report
