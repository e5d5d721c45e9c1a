#include "model/hazards/untyped_launches.h"

#include <algorithm>

#include "read/process.h"

namespace gputrace::model {
namespace {

// This bounds the viewer's memory.
constexpr size_t kMostArrays = 4096;

uint64_t array_of(const read::Call& launch) {
  const read::Value drivers = launch["kernelParams"];
  return (drivers ? drivers : launch["args"]).bits;
}

void read_words(const read::Call& launch, std::vector<uint64_t>& words) {
  words.clear();
  const read::Value notes = launch.notes();
  read::Value list = notes["stack_words"];
  if (!list) list = notes["words"];
  if (list.kind != read::Value::Kind::kList) return;
  for (read::ValueReader items(list.data, list.texts); !items.at_end();)
    words.push_back(items.next().number());
}

}  // namespace

void UntypedLaunches::cut(const read::Call& launch, std::vector<uint64_t>& words) const {
  const uint64_t array = words.size() < 2 ? 0 : array_of(launch);
  for (size_t index = 1; index < words.size(); ++index) {
    const auto other = arrays_.find(array + index * launch.process->header().pointer_bytes);
    if (other != arrays_.end() && std::ranges::count(other->second, words[index]) != 0)
      words.resize(index);
  }
}

void UntypedLaunches::read(const read::Call& launch, std::vector<uint64_t>& words) {
  read_words(launch, words);
  if (words.empty()) return;
  if (arrays_.size() == kMostArrays) arrays_.clear();
  arrays_.try_emplace(array_of(launch), std::array{words.front(), words.front()})
      .first->second.back() = words.front();
  cut(launch, words);
}

bool UntypedLaunches::lacks_argument(const read::Call& launch, size_t index) const {
  std::vector<uint64_t> words;
  read_words(launch, words);
  const size_t count = words.size();
  cut(launch, words);
  return words.size() <= index && index < count;
}

}  // namespace gputrace::model
