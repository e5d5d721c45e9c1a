// The states in which a death can leave a file's chunks.
#include "read/chunks.h"

#include <gmock/gmock.h>

namespace gputrace::read {
namespace {

using format::ChunkKind;
using ::testing::ElementsAre;

// One record, with a letter as its value.
std::string chunk(uint64_t sequence, bool is_open, char letter,
                  ChunkKind kind = ChunkKind::kCalls) {
  const format::ChunkHeader header{kind, static_cast<uint16_t>(is_open), 0, 2, sequence};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof header);
  bytes += {static_cast<char>(format::Tag::kCarried), 1, 0, letter};
  bytes.resize(2 * format::kChunkUnitBytes);
  return bytes;
}

std::vector<char> letters_in(const std::string& chunks) {
  format::FileHeader header{};
  header.version = format::kVersion;
  FileBytes file("made-up",
                 std::string(reinterpret_cast<const char*>(&header), sizeof header) + chunks);
  std::list<std::string> copies;
  std::vector<char> letters;
  for (const Chunk& each : chunks_in_order(file, header, copies))
    letters.push_back(each.records.at(3));
  return letters;
}

TEST(Chunks, ComeInTheOrderOfTheirNumbers) {
  EXPECT_THAT(letters_in(chunk(3, true, 'c') + chunk(1, false, 'a') + chunk(2, false, 'b')),
              ElementsAre('a', 'b', 'c'));
}

TEST(Chunks, ACopyReplacesTheOpenChunkThatItWasMadeFrom) {
  EXPECT_THAT(letters_in(chunk(1, true, 'o') + chunk(1, false, 'c')), ElementsAre('c'));
  EXPECT_THAT(letters_in(chunk(1, true, 'o') + chunk(1, true, 'o')), ElementsAre('o'));
}

TEST(Chunks, OneThatWasGivenBackIsSteppedOver) {
  EXPECT_THAT(letters_in(chunk(1, true, 'x', ChunkKind::kUnused) + chunk(2, true, 'a')),
              ElementsAre('a'));
}

TEST(Chunks, ABlankHeaderHidesTheRestOfItsBlock) {
  std::string block = chunk(5, false, 'a') + std::string(16, '\0') + chunk(1, false, 'x');
  block.resize(format::kBlockBytes - sizeof(format::FileHeader));
  EXPECT_THAT(letters_in(block + chunk(6, false, 'b')), ElementsAre('a', 'b'));
}

}  // namespace
}  // namespace gputrace::read
