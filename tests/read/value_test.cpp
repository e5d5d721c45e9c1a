#include "read/value.h"

#include <gtest/gtest.h>

namespace gputrace::read {
namespace {

TEST(ValueReader, ANumberOfImpossibleLengthIsDamageEvenWhenSkipped) {
  for (const int length : {0, 9, 15}) {
    const std::string bytes = static_cast<char>(format::kUnsigned + length) + std::string(20, '\1');
    ValueReader reader(bytes, nullptr);
    reader.skip();
    EXPECT_TRUE(reader.damaged()) << length;
  }
}

}  // namespace
}  // namespace gputrace::read
