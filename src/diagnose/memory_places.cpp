#include "diagnose/memory_places.h"

#include <fmt/format.h>

#include <set>

#include "diagnose/rule.h"
#include "symbols/python_frames.h"

namespace gputrace::diagnose {
namespace {

using symbols::Frame;
using symbols::Frames;

// Naming takes time, and the rest hold little.
constexpr size_t kMostNamed = 2048;
constexpr size_t kMostWrappers = 4;

// The call site, and then its callers for as long as they are the user's too.
Frames users_frames(const read::Call& call, symbols::Symbolizer& symbols) {
  const Frames all = symbols.frames(call);
  const Frame* site = symbols::users_frame(all);
  if (site == nullptr) return {};
  Frames own = {*site};
  for (const Frame& frame : std::span(site + 1, all.data() + all.size())) {
    if (frame.is_python != site->is_python) continue;
    if (own.size() > kMostWrappers || frame.function.empty() ||
        (frame.is_python ? symbols::origin_of(frame) != symbols::Origin::kUser
                         : symbols::is_system_module(frame.module)))
      break;
    own.push_back(frame);
  }
  return own;
}

// A wrapper allocates at one line, and either says so in its name or is called from several.
class Wrappers {
 public:
  void learn(const Frames& frames) {
    for (size_t index = 0; index < frames.size(); ++index) {
      Function& function = functions_[{frames[index].file, frames[index].function}];
      function.lines.insert(frames[index].line);
      if (index + 1 < frames.size())
        function.callers.emplace(frames[index + 1].function, frames[index + 1].line);
    }
  }

  // How many of the innermost frames are wrappers.
  [[nodiscard]] size_t depth_in(const Frames& frames) const {
    size_t depth = 0;
    for (size_t index = 0; index + 1 < frames.size(); ++index) {
      const Frame& frame = frames[index];
      const Function& function = functions_.at({frame.file, frame.function});
      const bool is_named_so = contains(lower_case(frame.function), "alloc");
      if (!is_named_so &&
          (index != depth || function.lines.size() > 1 || function.callers.size() < 2))
        break;
      depth = index + 1;
      if (!is_named_so) break;
    }
    return depth;
  }

 private:
  struct Function {
    std::set<int> lines;
    std::set<std::pair<std::string, int>> callers;
  };

  std::map<std::pair<std::string, std::string>, Function> functions_;
};

std::string place_of(const read::Call& call, const Frames& frames, size_t wrappers) {
  const bool is_tensor = call.has(Word::kInPool);
  if (frames.empty() || (is_tensor && !frames.front().is_python && call.process->fact("python")))
    return is_tensor ? "no Python line, as in a backward pass" : call.name();
  const std::string_view folder = call.process->fact("process")["folder"].text();
  return fmt::format(
      "{}{}{}", is_tensor ? "" : call.name() + " at ",
      symbols::describe_location(frames[wrappers], folder),
      wrappers == 0 ? "" : ", through " + frames[wrappers - 1].function.substr(0, 80));
}

}  // namespace

model::DeviceMemory by_place(const std::vector<const model::Object*>& allocations,
                             const read::Call& failure, symbols::Symbolizer& symbols) {
  model::DeviceMemory memory = model::DeviceMemory::of(allocations);
  std::vector<model::MemorySite> stacks = std::exchange(memory.sites, {});
  stacks.resize(std::min(stacks.size(), kMostNamed));
  Wrappers wrappers;
  wrappers.learn(users_frames(failure, symbols));
  std::vector<Frames> frames;
  for (const model::MemorySite& stack : stacks)
    wrappers.learn(frames.emplace_back(users_frames(stack.first, symbols)));
  // A framework reaches the allocator from one line by many paths.
  std::map<std::string, size_t> indices;
  for (size_t index = 0; index < stacks.size(); ++index) {
    model::MemorySite& stack = stacks[index];
    stack.place = place_of(stack.first, frames[index], wrappers.depth_in(frames[index]));
    const auto [known, is_new] = indices.try_emplace(stack.place, memory.sites.size());
    if (is_new) {
      memory.sites.push_back(std::move(stack));
      continue;
    }
    model::MemorySite& site = memory.sites[known->second];
    site.count += stack.count;
    site.size_bytes = read::sum(site.size_bytes, stack.size_bytes);
    site.allocations.insert(site.allocations.end(), stack.allocations.begin(),
                            stack.allocations.end());
  }
  std::ranges::stable_sort(memory.sites, std::greater(), &model::MemorySite::size_bytes);
  return memory;
}

}  // namespace gputrace::diagnose
