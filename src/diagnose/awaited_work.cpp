#include "diagnose/awaited_work.h"

namespace gputrace::diagnose {
namespace {

using model::Role;
using model::Work;

constexpr size_t kMostLaunchesListed = 4;

std::string describe_queue(const Case& c, const model::Queue& queue, const read::Call& user) {
  const api::Operand& operand = user.signature->meaning.queue();
  const std::string_view noun = contains(operand.text, "queue") ? "queue" : "stream";
  const model::Object* made = c.model.objects().find(operand.type, queue.handle);
  if (made != nullptr) return fmt::format("the {} from {}", noun, c.describe(made->created));
  return queue.handle == 0 || queue.handle == model::Queue::own_to(user.thread)
             ? "the default stream"
             : fmt::format("{} {:#x}", noun, queue.handle);
}

std::string describe_path(const Case& c, const Work& work) {
  std::string text;
  for (const model::Dependency& step : c.model.order().path_to(c.call, work)) {
    const std::string event = fmt::format("the event of {}, on {}", c.describe(step.signaller),
                                          describe_queue(c, step.queue, step.signaller));
    text += step.waiter ? fmt::format("; {} made {} wait for {}", c.describe(*step.waiter),
                                      text.empty() ? "its work" : "that", event)
                        : "; it waits for " + event;
  }
  return text;
}

// Less the launches that CUPTI saw finish.
std::vector<Work> unfinished_work(const Case& c) {
  std::vector<Work> awaited = c.model.order().awaited_by(c.call);
  const model::Suspects running = c.model.order().suspects(c.call.family(), 0);
  std::set<std::pair<uint32_t, uint64_t>> calls;
  for (const Work& work : running.launches) calls.emplace(work.latest.thread, work.latest.number);
  const auto has_finished = [&](const Work& work) {
    return work.latest.role() == Role::kLaunches &&
           !calls.contains({work.latest.thread, work.latest.number});
  };
  if (running.is_complete && !std::ranges::all_of(awaited, has_finished))
    std::erase_if(awaited, has_finished);
  std::ranges::stable_sort(awaited, {}, &Work::since_ns);
  return awaited;
}

}  // namespace

bool add_awaited_work(const Case& wait, Reason& reason) {
  if (wait.call.role() != Role::kWaits && wait.call.role() != Role::kCopies &&
      !wait.call.found_unfinished)
    return false;
  const std::vector<Work> awaited = unfinished_work(wait);
  const auto held =
      std::ranges::find_if(awaited, [](const Work& work) { return work.latest.has(Word::kHeld); });
  std::vector<std::string> launches;
  const Work* first = held == awaited.end() ? nullptr : &*held;
  bool waits_for_others = false;
  for (const Work& work : awaited) {
    if (work.latest.role() != Role::kLaunches) continue;
    if (first == nullptr) first = &work;
    if (launches.empty()) waits_for_others = work.latest.is_held;
    launches.push_back(
        (work.latest.kernel.empty() ? "" : describe_kernel(work.latest.kernel) + " from ") +
        wait.describe(work.latest));
  }
  if (first == nullptr) return false;
  reason.why += describe_path(wait, *first);
  const bool is_callback = held != awaited.end() && held->latest.has(Word::kNotifies);
  if (held != awaited.end()) {
    reason.why += fmt::format(
        "; {} is held up by {}, which waits for {}",
        describe_queue(wait, *held->latest.queue, held->latest), wait.describe(held->latest),
        is_callback ? "the program's own function to return" : "something outside the queue");
  }
  if (!launches.empty())
    reason.why +=
        "; the work not known to have finished is " + listed(launches, kMostLaunchesListed);
  if (held != awaited.end()) {
    reason.help = is_callback ? "if it hung, see what that function waits for: it must not call "
                                "the GPU's API, nor need a lock that a waiting thread holds"
                              : "if it hung, see why the value, the semaphore or the other API "
                                "that it waits for never came";
  } else if (waits_for_others) {
    reason.help =
        "that work waits for other processes: trace every rank into one folder, and "
        "report on the folder";
  } else {
    reason.help =
        "if it hung, look in that work for a loop that never ends, or a barrier that "
        "not every thread of a group reaches";
    reason.awaited_launch = first->latest;
  }
  return true;
}

}  // namespace gputrace::diagnose
