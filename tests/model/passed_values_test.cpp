// The pointers that a kernel takes inside an array.
#include <gmock/gmock.h>

#include "model/launch.h"
#include "read/call_stream.h"
#include "support/trace_builder.h"

namespace gputrace::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr uint64_t kOut = 0x7f0000000000;
constexpr uint64_t kIn = 0x7f1000000000;
constexpr uint64_t kJunk = 0x7ffc00000000;
// each(int, Functor, std::array<char*, 2>)
constexpr const char* kEach = "_Z4eachi7FunctorSt5arrayIPcLm2EE";

std::vector<uint64_t> held_by(const std::string& symbol, Fields notes) {
  notes.emplace_back("func", list({0x1000, symbol}));
  const read::Run run = open_bytes({TraceBuilder().call("cudaLaunchKernel", notes).bytes()});
  std::vector<uint64_t> held;
  read::for_each_call(run.processes, read::Order::kEntry, [&](const read::Call& launch) {
    for (const model::PassedValue& value :
         model::passed_values(launch, launch["func"].item(1).text()))
      std::ranges::remove_copy(value.held_pointers, std::back_inserter(held), 0);
  });
  return held;
}

TEST(HeldPointers, AreOnlyThoseThatTheTypeProves) {
  const Fields notes = {{"stack_words", list({kJunk, kJunk, kOut})},
                        {"arrays", list({list({1, kJunk, kJunk}), list({2, kIn, kJunk})})}};
  EXPECT_THAT(held_by(kEach, notes), ElementsAre(kOut, kIn));
  // This name is as long, and its trace may well be where the last was.
  EXPECT_THAT(held_by("_Z5eachsi7FunctorSt5arrayImLm2EE", notes), IsEmpty());
  EXPECT_THAT(held_by("_Z4eachi7FunctorN2at6detail5ArrayIPcLi2EEE", notes), ElementsAre(kOut, kIn));
  EXPECT_THAT(held_by("_Z4eachi7Functor4WrapISt5arrayIPcLm2EEE", notes), IsEmpty());
}

TEST(HeldPointers, OlderTracesGiveTheFirst) {
  EXPECT_THAT(held_by(kEach, {{"stack_words", list({4, kJunk, kOut})}}), ElementsAre(kOut));
  EXPECT_THAT(held_by(kEach, {{"words", list({1, kJunk, kOut})}}), ElementsAre(kOut));
}

TEST(HeldPointers, AnArrayOfOneIsNoNumber) {
  EXPECT_THAT(held_by("_Z4fillSt5arrayIPcLm1EE", {{"values", list({raw(kOut)})}}),
              ElementsAre(kOut));
}

TEST(HeldPointers, ADamagedNoteGivesNothing) {
  EXPECT_THAT(held_by(kEach, {{"arrays", list({7, "text", list({}), list({900, kIn})})}}),
              IsEmpty());
}

}  // namespace
}  // namespace gputrace::testing
