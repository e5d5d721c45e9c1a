#include "model/hazards/access_table.h"

#include <algorithm>

namespace gputrace::model {
namespace {

// These bound the viewer's time and memory.
constexpr size_t kMostAccesses = 1024;
constexpr size_t kFewestSwept = 16;

}  // namespace

bool AccessTable::add(const Span& span, Access&& access, const Order& order) {
  const bool kept_all = std::max(count_, cell_count_) < sweep_at_ + kFewestSwept || sweep(order);
  const uint64_t length = std::max<uint64_t>(span.end - span.start, 1);
  // Those that differ by less than four times go together.
  auto shelf = std::ranges::find_if(shelves_, [&](const Shelf& each) {
    return length <= each.longest && length > each.longest / 4;
  });
  if (shelf == shelves_.end()) shelf = shelves_.insert(shelf, {length});
  auto cell = shelf->first_from(span.start);
  while (cell != shelf->cells.end() && cell->span.start == span.start && cell->span.end != span.end)
    ++cell;
  if (cell == shelf->cells.end() || cell->span.start != span.start) {
    cell = shelf->cells.insert(cell, {span});
    ++cell_count_;
  }
  const bool is_read = access.use == Access::Use::kReads;
  std::vector<Access>& alike = cell->kinds.at((is_read ? 2U : 0U) + (access.is_certain ? 0U : 1U));
  for (size_t tried = 0; !access.is_pinned && tried < alike.size(); ++tried, ++cell->last_slot) {
    if (cell->last_slot >= alike.size()) cell->last_slot = 0;
    Access& older = alike[cell->last_slot];
    if (older.place.lane != access.place.lane || !stands_for(access, older)) continue;
    older = std::move(access);
    return kept_all;
  }
  alike.push_back(std::move(access));
  shelf->has_writes = shelf->has_writes || !is_read;
  ++count_;
  return kept_all;
}

bool AccessTable::sweep(const Order& order) {
  std::vector<uint64_t> times;
  const auto drop = [&](const auto& is_dropped) {
    cell_count_ = 0;
    for (Shelf& shelf : shelves_) {
      for (Cell& cell : shelf.cells) {
        for (std::vector<Access>& alike : cell.kinds)
          visit_all(alike, [&](const Access& each) {
            return is_dropped(each) ? Fate::kDropped : Fate::kKept;
          });
      }
      std::erase_if(shelf.cells, [](const Cell& cell) {
        return std::ranges::all_of(cell.kinds, &std::vector<Access>::empty);
      });
      cell_count_ += shelf.cells.size();
    }
    std::erase_if(shelves_, [](const Shelf& shelf) { return shelf.cells.empty(); });
  };
  drop([&](const Access& each) {
    if (order.is_revealed(each.place)) return true;
    times.push_back(each.place.time_ns);
    return false;
  });
  const bool is_full = count_ >= kMostAccesses;
  if (is_full) {
    std::ranges::nth_element(times, times.begin() + kMostAccesses / 2, std::greater());
    drop([&](const Access& each) { return each.place.time_ns <= times[kMostAccesses / 2]; });
  }
  sweep_at_ = std::min(2 * count_, kMostAccesses);
  return !is_full;
}

std::vector<Access> AccessTable::all() const {
  std::vector<Access> accesses;
  for (const Shelf& shelf : shelves_) {
    for (const Cell& cell : shelf.cells) {
      for (const std::vector<Access>& alike : cell.kinds)
        accesses.insert(accesses.end(), alike.begin(), alike.end());
    }
  }
  std::ranges::stable_sort(accesses, {}, [](const Access& each) {
    return std::pair(each.place.time_ns, each.argument);
  });
  return accesses;
}

}  // namespace gputrace::model
