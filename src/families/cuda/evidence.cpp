#include "diagnose/rules/cuda/evidence.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

namespace gputrace::diagnose::cuda {

bool status_has(const read::Call& call, std::initializer_list<std::string_view> words) {
  if (!call.failed() || call.signature->is_opencl()) return false;
  std::string name = model::lower_case(call.status_name());
  std::erase(name, '_');
  return std::ranges::any_of(
      words, [&](std::string_view word) { return name.find(word) != std::string::npos; });
}

const read::Call* failure_with(const Case& c, std::initializer_list<std::string_view> words) {
  if (status_has(c.call, words)) return &c.call;
  const auto inner = std::ranges::find_if(
      c.inner_failures, [&](const read::Call& call) { return status_has(call, words); });
  return inner == c.inner_failures.end() ? nullptr : &*inner;
}

bool is_runtime_or_driver(const read::Call& call) {
  return call.signature->api == "cudart" || call.signature->api == "cuda";
}

bool crashed_inside(const Case& c) {
  return c.call.state == read::Call::State::kNeverReturned && !c.call.signature->is_opencl() &&
         c.ending.thread == c.call.thread &&
         (c.ending.signal == SIGSEGV || c.ending.signal == SIGBUS);
}

Confidence if_nothing_was_missed(const Case& c) { return confirmed_if(c.model.saw_everything()); }

std::string describe_allocation(const Case& c, const model::Object& allocation) {
  return fmt::format(
      "the {} at {:#x} from {}",
      allocation.size_bytes == 0 ? "memory" : model::exact_bytes(allocation.size_bytes),
      allocation.handle, c.describe(allocation.created));
}

}  // namespace gputrace::diagnose::cuda
