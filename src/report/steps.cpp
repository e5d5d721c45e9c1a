#include "report/steps.h"

#include <fmt/format.h>

#include "read/call_stream.h"
#include "read/ending.h"
#include "symbols/names.h"

namespace gputrace::report {
namespace {

using read::Call;
using Role = read::Signature::Role;

class ProcessSteps {
 public:
  explicit ProcessSteps(const read::Process& process) : model_(process) {}

  void take(const Call& raw, const std::function<void(const Step&)>& visit) {
    const model::Operation& call = model_.lower(raw);
    Step step{call, model_};
    int& told_at_depth = told_at_depth_.try_emplace(call.thread, kNowhere).first->second;
    if (call.depth <= told_at_depth) {
      step.launches = call.role() == Role::kLaunches;
      step.transfer = model::Transfer::of(call, model_.objects());
      if (step.launches || (step.transfer && call.role() == Role::kCopies))
        step.stream = {call.process, call.family() == api::Family::kOpencl, call.queue->handle};
      // The kernels inside a library's computation are told too.
      const bool tells_all =
          step.transfer || (step.launches && !api::is(call.signature->library, Word::kLayered));
      told_at_depth = tells_all ? call.depth : kNowhere;
    }
    visit(step);
    model_.apply(call);
  }

 private:
  static constexpr int kNowhere = 256;

  model::Model model_;
  std::map<uint32_t, int> told_at_depth_;  // By thread.
};

}  // namespace

std::string Stream::name() const {
  if (is_opencl) return fmt::format("queue {:#x}", handle);
  if (~handle <= UINT32_MAX) return fmt::format("default stream of thread {}", ~handle);
  return handle == 0 ? "default stream" : fmt::format("stream {:#x}", handle);
}

void for_each_step(const read::Run& run, const std::function<void(const Step&)>& visit) {
  std::map<const read::Process*, ProcessSteps> processes;
  read::for_each_call(run.processes, read::Order::kEntry, [&](const Call& call) {
    processes.try_emplace(call.process, *call.process).first->second.take(call, visit);
  });
}

const std::string& Names::location(const Call& call) {
  const auto [entry, is_new] = places_.try_emplace({call.process, call.stack().data});
  if (is_new) entry->second = symbols_.location(call);
  return entry->second;
}

const std::string& Names::kernel(std::string_view symbol) {
  const auto found = kernels_.find(symbol);
  if (found != kernels_.end()) return found->second;
  return kernels_.emplace(symbol, symbols::without_signature(symbols::demangle(symbol)))
      .first->second;
}

std::string_view Names::work(const model::Activity& activity) {
  using Kind = model::Activity::Kind;
  if (activity.kind != Kind::kKernel) return activity.kind == Kind::kCopy ? "copy" : "memset";
  return activity.name.empty() ? kUnnamedKernel : kernel(activity.name);
}

uint64_t last_moment_ns(const read::Run& run, const read::Process& process) {
  return std::max(process.last_record_ns(), read::ending_of(run, process).time_ns);
}

}  // namespace gputrace::report
