#include "model/hazards/access_table.h"

#include <algorithm>

namespace gputrace::model {
namespace {

// These bound the viewer's time and memory.
constexpr size_t kMostAccesses = 1024;
constexpr size_t kFewestSwept = 16;

}  // namespace

// Spans that differ by less than four times go together.
inline std::vector<AccessTable::Shelf>::iterator AccessTable::shelf_for(const Span& span) {
  const uint64_t length = std::max<uint64_t>(span.end - span.start, 1);
  auto shelf = shelves_.begin();
  while (shelf != shelves_.end() && (length > shelf->longest || length <= shelf->longest / 4))
    ++shelf;
  return shelf;
}

// Or where it would be.
inline std::vector<AccessTable::Cell>::iterator AccessTable::cell_for(Shelf& shelf,
                                                                      const Span& span) {
  auto cell = shelf.first_from(span.start);
  while (cell != shelf.cells.end() && cell->span.start == span.start && cell->span.end != span.end)
    ++cell;
  return cell;
}

// The one from its own lane that it stands for.
inline Access* AccessTable::predecessor(Cell& cell, const Access& access) {
  std::vector<Access>& alike = cell.kinds[kind_of(access)];
  const size_t count = access.is_pinned ? 0 : alike.size();
  for (size_t tried = 0; tried < count; ++tried, ++cell.last_slot) {
    if (cell.last_slot >= count) cell.last_slot = 0;
    Access& older = alike[cell.last_slot];
    if (older.place.lane == access.place.lane && stands_for(access, older)) return &older;
  }
  return nullptr;
}

bool AccessTable::repeat(const Span& span, Access& access) {
  const auto shelf = shelf_for(span);
  if (shelf == shelves_.end() || has_passed_over_) return false;
  const auto cell = cell_for(*shelf, span);
  Access* older = cell == shelf->cells.end() || cell->span.start != span.start
                      ? nullptr
                      : predecessor(*cell, access);
  if (older == nullptr || older->is_disturbed || older->use != access.use) return false;
  *older = std::move(access);
  return true;
}

bool AccessTable::add(const Span& span, Access&& access, const Order& order) {
  const bool kept_all = std::max(count_, cell_count_) < sweep_at_ + kFewestSwept || sweep(order);
  auto shelf = shelf_for(span);
  if (shelf == shelves_.end())
    shelf = shelves_.insert(shelf, {std::max<uint64_t>(span.end - span.start, 1)});
  auto cell = cell_for(*shelf, span);
  if (cell == shelf->cells.end() || cell->span.start != span.start) {
    cell = shelf->cells.insert(cell, {span});
    ++cell_count_;
  }
  shelf->has_writes = shelf->has_writes || access.use != Access::Use::kReads;
  if (Access* older = predecessor(*cell, access)) {
    *older = std::move(access);
  } else {
    cell->kinds[kind_of(access)].push_back(std::move(access));
    ++count_;
  }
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
