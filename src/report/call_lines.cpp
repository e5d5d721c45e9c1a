#include "report/call_lines.h"

#include <fmt/format.h>

#include "diagnose/rule.h"
#include "report/prose.h"

namespace gputrace::report {
namespace {

using State = read::Call::State;

bool shows_process(const CallListing& listing) { return listing.run.processes.size() > 1; }

}  // namespace

std::string call_text(const model::CallInContext& seen) {
  std::vector<std::string> arguments;
  for (const model::Decoded& argument : seen.arguments())
    arguments.push_back(argument.name + " = " + model::to_text(argument));
  return fmt::format("{}({})", seen.call.name(), fmt::join(arguments, ", "));
}

std::string outcome_text(const read::Call& call) {
  switch (call.state) {
    case State::kNeverReturned:
      return "never returned";
    case State::kUnwound:
      return "left by an exception or a jump";
    case State::kReturnLost:
      return "its return was not recorded";
    case State::kReturned:
      break;
  }
  if (call.failed()) return diagnose::status_text(call);
  const size_t result = call.signature->result_index();
  if (call.output(result)) return model::to_text(model::decode_argument(call, result));
  return call.status_name().empty() ? "done" : std::string(call.status_name());
}

void write_call_heading(const CallListing& listing, Terminal& out) {
  out.add(fmt::format(" {:>11} {}{:>12}  {}", "seconds", shows_process(listing) ? "    pid " : "",
                      "thread:call", "function"),
          Style::kDim)
      .end_line();
}

void write_call_text(const CallListing& listing, const model::CallInContext& seen, bool is_marked,
                     Terminal& out) {
  const read::Call& call = seen.call;
  const std::string columns = fmt::format(
      "{:11.6f} {}{:>12}  {:{}}", static_cast<double>(call.start_ns - listing.origin_ns) / 1e9,
      shows_process(listing) ? fmt::format("{:7} ", call.process->pid()) : "",
      fmt::format("{}:{}", call.thread, call.number), "", 2 * call.depth);
  out.add(is_marked ? ">" : " ", Style::kError)
      .add(columns, Style::kDim)
      .add(call_text(seen))
      .add(" -> ", Style::kDim);
  out.add(outcome_text(call), call.succeeded() ? Style::kPlain : Style::kError);
  if (call.end_ns > call.start_ns)
    out.add("  " + duration(call.end_ns - call.start_ns), Style::kDim);
  if (!listing.shows_stacks) out.add("  " + listing.symbols.location(call), Style::kDim);
  out.end_line();
  if (!listing.shows_stacks) return;
  for (const symbols::Frame& frame : listing.symbols.frames(call)) {
    out.add(std::string(columns.size() + 5, ' ') +
                symbols::describe_location(frame, working_folder(*call.process)),
            Style::kDim)
        .end_line();
  }
}

}  // namespace gputrace::report
