#pragma once

#include "model/hazards/hazard.h"
#include "model/model.h"

namespace gputrace::model {

// The hazards of one process: the first from each pair of call sites, with how often it came again.
class HazardList {
 public:
  // The topic of the facts by which a shared copy lists those of its original.
  static constexpr std::string_view kTopic = "shared_hazard";

  explicit HazardList(const read::Process& process);

  // A shared copy lacks the source, and may lack the calls, that cleared the others. So it has only
  // those that its original had.
  [[nodiscard]] bool is_fixed() const { return is_fixed_; }
  [[nodiscard]] bool may_name(const read::Call& call) const {
    return !is_fixed_ || named_.contains({call.thread, call.number});
  }
  [[nodiscard]] bool may_have(Hazard::Kind kind, const Access& earlier, const Access& later) const {
    return !is_fixed_ || fixed_.contains(id_of(kind, earlier, later));
  }

  // Counts one that it has already, and says whether to add this one.
  bool is_new(Hazard::Kind kind, Conflict conflict, const Access& earlier, const Access& later);
  void add(Hazard hazard);
  void clear();

  // The surest first, and then the earliest.
  std::vector<std::shared_ptr<const Hazard>> take();
  [[nodiscard]] bool was_full() const { return was_full_; }

 private:
  using Site = std::tuple<size_t, uint32_t, const char*>;
  using Key = std::tuple<Hazard::Kind, Site, Site, Conflict>;

  static Key key_of(Hazard::Kind kind, Conflict conflict, const Access& earlier,
                    const Access& later);

  std::map<Key, Hazard> hazards_;
  std::array<size_t, 5> counts_ = {};  // By conflict.
  bool was_full_ = false;
  bool is_fixed_;
  std::map<HazardId, read::Value> fixed_;
  std::set<std::pair<uint64_t, uint64_t>> named_;
};

}  // namespace gputrace::model
