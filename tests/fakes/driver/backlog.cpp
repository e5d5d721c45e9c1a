#include "backlog.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <list>
#include <mutex>
#include <utility>

#include "streams.h"

using namespace fake_cuda;
using namespace std::chrono_literals;

namespace {

struct Lane {
  CUcontext context;
  CUstream stream;
  bool meets_legacy;

  bool operator==(const Lane&) const = default;

  bool is_ordered_with(const Lane& other) const {
    if (context != other.context) return false;
    return stream == other.stream ||
           (meets_legacy && other.meets_legacy && (is_legacy(stream) || is_legacy(other.stream)));
  }
};

struct Pending {
  Lane lane;
  Action action;
  HasEnded has_ended;
  unsigned call;
};

struct Backlog {
  std::list<Pending> work;  // Oldest first.
  std::condition_variable_any grew, shrank;
  bool has_device = false;
};

Backlog& backlog() { return immortal<Backlog>(); }

Lane lane_of(CUstream stream) { return {current_context(), stream, is_blocking(stream)}; }

// Returns whether anything left the backlog.
bool advance() {
  std::list<Pending>& work = backlog().work;
  const size_t before = work.size();
  std::vector<Lane> held;
  for (auto next = work.begin(); next != work.end();) {
    const Lane lane = next->lane;
    const auto holds_it = [&](const Lane& other) { return lane.is_ordered_with(other); };
    if (context_status(lane.context) != CUDA_SUCCESS) {
      next = work.erase(next);  // A fault ends all of a context's work.
    } else if (std::ranges::any_of(held, holds_it) || (next->has_ended && !next->has_ended())) {
      if (std::ranges::find(held, lane) == held.end()) held.push_back(lane);
      ++next;
    } else {
      in_context(lane.context,
                 [&] { on_behalf_of(next->call, [&] { next->action(lane.stream); }); });
      next = work.erase(next);
    }
  }
  return work.size() != before;
}

// It slows down while nothing moves, since a hung job's ranks share a few processors.
[[noreturn]] void play_device() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  std::unique_lock lock(immortal<std::mutex>());
  for (auto pause = 50us;; pause = std::min(pause * 3 / 2, 4000us)) {
    if (advance()) {
      backlog().shrank.notify_all();
      pause = 50us;
    }
    if (backlog().work.empty()) {
      backlog().grew.wait(lock);
    } else {
      backlog().grew.wait_for(lock, pause);
    }
  }
}

}  // namespace

void fake_cuda::run_in_order(CUstream stream, const Action& action, const HasEnded& has_ended) {
  const bool is_first = !has_backlog(stream);
  if (is_first && (!has_ended || has_ended())) return action(stream);
  backlog().work.push_back({lane_of(stream), action, has_ended, observed_call()});
  if (!std::exchange(backlog().has_device, true)) std::thread(play_device).detach();
  if (is_first) backlog().grew.notify_one();
}

bool fake_cuda::has_backlog(CUstream stream) {
  const Lane lane = lane_of(stream);
  return std::ranges::any_of(backlog().work,
                             [&](const Pending& each) { return lane.is_ordered_with(each.lane); });
}

CUresult fake_cuda::wait_until(const HasEnded& has_ended) {
  const auto status = [] { return context_status(current_context()); };
  backlog().shrank.wait(immortal<std::mutex>(), [&] { return status() || has_ended(); });
  return status();
}

CUresult fake_cuda::wait_for_backlog(CUstream stream) {
  return wait_until([stream] { return !has_backlog(stream); });
}

CUresult fake_cuda::wait_for_whole_backlog() {
  return wait_until([] {
    return std::ranges::none_of(
        backlog().work, [](const Pending& each) { return each.lane.context == current_context(); });
  });
}
