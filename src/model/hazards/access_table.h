#pragma once

#include "model/hazards/access.h"

namespace gputrace::model {

// The accesses to one piece of memory, by the span of bytes in which each can conflict. Finding
// those near a span takes no longer for there being many streams at work on other parts.
class AccessTable {
 public:
  struct Span {
    uint64_t start = 0;
    uint64_t end = 0;
  };

  // What becomes of an access that is visited. With the last, the others of its cell that are as
  // certain, and that write or read as it does, are passed over.
  enum class Fate { kKept, kDropped, kLastOfItsKind };

  // Those that only read are left out unless `with_reads`.
  template <class Visit>
  void visit_near(Span span, bool with_reads, const Visit& visit) {
    for (Shelf& shelf : shelves_) {
      if (!with_reads && !shelf.has_writes) continue;
      for (auto cell = shelf.first_from(span.start - std::min(span.start, shelf.longest - 1));
           cell != shelf.cells.end() && cell->span.start < span.end; ++cell) {
        if (cell->span.end <= span.start) continue;
        for (size_t kind = 0; kind < (with_reads ? kKinds : kKinds / 2); ++kind)
          visit_all(cell->kinds[kind], visit);
      }
    }
  }

  // Programs repeat themselves. If its lane's last access was the same and no other lane has come
  // near, the new one has nothing to be held against, and takes its place.
  bool repeat(const Span& span, Access& access);
  // Returns false if older ones that are not yet revealed were dropped to make room.
  bool add(const Span& span, Access&& access, const Order& order);
  // Drops those that are revealed. It returns what `add` does.
  bool sweep(const Order& order);
  [[nodiscard]] size_t size() const { return count_; }
  // The oldest first.
  [[nodiscard]] std::vector<Access> all() const;

 private:
  // Certain writes and other writes; and the same for reads.
  static constexpr size_t kKinds = 4;
  struct Cell {
    Span span;
    std::array<std::vector<Access>, kKinds> kinds = {};
    size_t last_slot = 0;
  };
  // Spans of about one length, by their start. Programs go through them in turn, so each search
  // begins where the last ended.
  struct Shelf {
    uint64_t longest = 0;
    std::vector<Cell> cells = {};
    size_t last = 0;

    bool has_writes = false;

    std::vector<Cell>::iterator first_from(uint64_t start) {
      for (const size_t guess : {last, last + 1, size_t{0}}) {
        if (guess <= cells.size() && (guess == cells.size() || cells[guess].span.start >= start) &&
            (guess == 0 || cells[guess - 1].span.start < start))
          return cells.begin() + static_cast<ptrdiff_t>(last = guess);
      }
      const auto found = std::ranges::lower_bound(cells, start, {},
                                                  [](const Cell& cell) { return cell.span.start; });
      last = static_cast<size_t>(found - cells.begin());
      return found;
    }
  };

  static size_t kind_of(const Access& access) {
    return (access.use == Access::Use::kReads ? 2U : 0U) + (access.is_certain ? 0U : 1U);
  }
  std::vector<Shelf>::iterator shelf_for(const Span& span);
  static std::vector<Cell>::iterator cell_for(Shelf& shelf, const Span& span);
  static Access* predecessor(Cell& cell, const Access& access);
  template <class Visit>
  void visit_all(std::vector<Access>& accesses, const Visit& visit) {
    for (size_t index = accesses.size(); index-- > 0;) {
      const Fate fate = visit(accesses[index]);
      if (fate == Fate::kLastOfItsKind) return void(has_passed_over_ = true);
      if (fate == Fate::kKept) continue;
      if (index + 1 != accesses.size()) accesses[index] = std::move(accesses.back());
      accesses.pop_back();
      --count_;
    }
  }

  std::vector<Shelf> shelves_;
  size_t count_ = 0;
  size_t cell_count_ = 0;
  size_t sweep_at_ = 0;
  bool has_passed_over_ = false;  // Some may then be disturbed, and not say so.
};

}  // namespace gputrace::model
