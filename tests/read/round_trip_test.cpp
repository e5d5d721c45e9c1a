// Properties of writing and then reading, over seeded random inputs.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <random>

#include "read/call_stream.h"
#include "share/public_copy.h"
#include "share/trace_writer.h"
#include "share/zip_file.h"
#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using read::Call;
using read::Value;
using Kind = Value::Kind;
using Lines = std::vector<std::string>;

std::string describe(const Value& value) {
  std::string text =
      fmt::format("{}:{}/{}", static_cast<int>(value.kind), value.bits, value.full_length);
  if (value.kind == Kind::kText || value.kind == Kind::kBytes) text += value.data;
  for (const Value& item : value.items()) text += "(" + describe(item) + ")";
  return text;
}

// Writes random things, and says what each should read as.
class Author {
 public:
  explicit Author(unsigned seed) : random_(seed) {}

  std::string write_value(share::Values& out, int depth = 0) {
    const uint64_t full_length = below(8) == 0 ? 1 + number() / 2 : 0;
    if (full_length != 0) out.marker(format::kCut).number(full_length);
    const auto kind = static_cast<Kind>(1 + below(depth < 4 ? 10 : 8));
    uint64_t bits = 0;
    std::string contents;
    if (kind == Kind::kNull) {
      out.marker(format::kNull);
    } else if (kind == Kind::kNumber) {
      out.number(bits = number());
    } else if (kind == Kind::kNegative) {
      out.signed_number(static_cast<int64_t>(bits = ~(number() >> 1U)));
    } else if (kind == Kind::kReal) {
      out.encode(0,
                 [&](format::Encoder& real) { real.real(std::bit_cast<double>(bits = number())); });
    } else if (kind == Kind::kAddress || kind == Kind::kUnreadable) {
      out.marker(kind == Kind::kAddress ? format::kAddress : format::kUnreadable)
          .number(bits = number());
    } else if (kind == Kind::kText || kind == Kind::kBytes) {
      contents.resize(below(4) == 0 ? below(300) : below(10));
      for (char& c : contents) c = static_cast<char>(random_());
      kind == Kind::kText ? out.text(contents) : out.bytes(contents);
    } else if (kind == Kind::kList) {
      out.marker(format::kList).number(bits = below(5));
      for (uint64_t item = 0; item < bits; ++item)
        contents += "(" + write_value(out, depth + 1) + ")";
    } else {
      out.marker(format::kGroup);
      for (uint64_t left = below(4); left > 0; --left) {
        out.text("key");
        contents += "(7:0/0key)(" + write_value(out, depth + 1) + ")";
      }
      out.marker(format::kGroupEnd);
    }
    return fmt::format("{}:{}/{}{}", static_cast<int>(kind), bits, full_length, contents);
  }

  // Calls on several threads and inside one another, some of which never return.
  Lines write_calls(TraceBuilder& trace, size_t count) {
    Lines calls;
    std::map<uint32_t, std::vector<size_t>> open;
    std::map<uint32_t, uint64_t> made;
    while (calls.size() < count) {
      const auto thread = static_cast<uint32_t>(1 + below(3));
      std::vector<size_t>& stack = open[thread];
      trace.on_thread(thread).from_site(static_cast<uint32_t>(1 + below(4)));
      if (!stack.empty() && (stack.size() == 6 || below(3) != 0)) {
        const int status = below(8) == 0 ? static_cast<int>(below(2000)) - 1000 : 0;
        trace.leave(status);
        calls[stack.back()] += fmt::format(" returned {}", status);
        stack.pop_back();
        continue;
      }
      share::Values encoded;
      const std::string argument = write_value(encoded);
      Field field(0);
      field.bytes = encoded.view();
      trace.enter("cudaMalloc", {{"size", field}});
      calls.push_back(
          fmt::format("{}:{} at depth {} of {}", thread, ++made[thread], stack.size(), argument));
      stack.push_back(calls.size() - 1);
    }
    return calls;
  }

  uint64_t below(uint64_t bound) { return random_() % bound; }

 private:
  // Of every width, and often at the edge of one.
  uint64_t number() {
    const uint64_t bits = below(2) == 0 ? random_() : UINT64_MAX;
    const uint64_t narrowed = bits >> below(64);
    return narrowed + below(2);
  }

  std::mt19937_64 random_;
};

Lines calls_in(const read::Run& run) {
  Lines calls;
  read::for_each_call(run.processes, read::Order::kEntry, [&](const Call& call) {
    calls.push_back(fmt::format("{}:{} at depth {} of {}", call.thread, call.number, call.depth,
                                describe(call["size"])));
    if (call.state == Call::State::kReturned)
      calls.back() += fmt::format(" returned {}", call.status);
  });
  return calls;
}

TEST(RoundTrip, AnyValueReadsAsItWasWrittenAndNoPartOfItReadsAsAValue) {
  Author author(1);
  const read::Texts none;
  for (int turn = 0; turn < 3000; ++turn) {
    share::Values out;
    const std::string expected = author.write_value(out);
    read::ValueReader whole(out.view(), &none);
    ASSERT_EQ(describe(whole.next()), expected);
    ASSERT_TRUE(whole.at_end() && !whole.damaged());
    read::ValueReader part(out.view().substr(0, author.below(out.view().size())), &none);
    ASSERT_EQ(part.next().kind, Kind::kAbsent) << expected;
  }
}

TEST(RoundTrip, AnyCallsReadAsTheyWereMadeAlsoFromASharedZip) {
  for (unsigned seed = 1; seed <= 12; ++seed) {
    SCOPED_TRACE(seed);
    TraceBuilder trace;
    // The last fills several chunks on each thread.
    const Lines expected = Author(seed).write_calls(trace, seed == 12 ? 4000 : 10 * seed);
    const read::Run run = open_bytes({trace.bytes()});
    ASSERT_EQ(calls_in(run), expected);
    const auto copy = share::Publisher(run, {false, true, {}}).copy({UINT64_MAX});
    const std::array entries = {
        share::ZipEntry{"a.gputrace", copy->run.files.front()->file().view()}};
    ASSERT_EQ(calls_in(share::open_zip(read::FileBytes("a.zip", share::make_zip(entries)))),
              expected);
  }
}

TEST(RoundTrip, AFileCutAnywhereGivesOnlyTrueCallsAndBlamesNoneForNotReturning) {
  TraceBuilder trace;
  Author author(2);
  const Lines expected = author.write_calls(trace, 60);
  const std::string whole = trace.bytes();
  size_t found = 0;
  for (int turn = 0; turn < 200; ++turn) {
    const size_t chunk = author.below(whole.size() / format::kBlockBytes + 1);
    const size_t size =
        chunk * format::kBlockBytes + sizeof(format::FileHeader) + author.below(1500);
    const read::Run run = open_bytes({whole.substr(0, std::min(size, whole.size() - 1))});
    ASSERT_EQ(run.warnings.size(), 1U);
    for (const std::string& call : calls_in(run)) {
      ++found;
      ASSERT_TRUE(std::ranges::any_of(expected, [&](const auto& made) {
        return made == call || made.starts_with(call + " returned");
      })) << call;
    }
    read::for_each_call(run.processes, read::Order::kEntry, [](const Call& call) {
      EXPECT_NE(call.state, Call::State::kNeverReturned);
    });
  }
  EXPECT_GT(found, 1000U);
}

}  // namespace
}  // namespace gputrace::testing
