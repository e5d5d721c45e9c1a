#include "report/call_lines.h"

#include <fmt/format.h>

#include "diagnose/rule.h"
#include "model/launch.h"
#include "report/prose.h"
#include "symbols/kernel_names.h"
#include "symbols/python_frames.h"

namespace gputrace::report {
namespace {

using State = read::Call::State;

bool shows_process(const CallListing& listing) { return listing.run.processes.size() > 1; }

void append_argument(TextBuffer& out, const model::Decoded& argument) {
  model::append_text(out << argument.name << " = ", argument);
}

void append_call(TextBuffer& out, const model::CallInContext& seen, ArgumentTexts& arguments) {
  out << seen.call.name() << '(';
  if (seen.kernel.size() > symbols::kLongestKernelName) {
    arguments.append(out, with_short_kernel_name(seen), ", ", append_argument);
  } else {
    arguments.append(out, seen, ", ", append_argument);
  }
  out << ')';
  if (const std::optional<model::Decoded> passed = model::decode_passed_values(seen.call))
    model::append_text(out << " with ", *passed);
}

void append_seconds(TextBuffer& out, uint64_t ns) {
  // A tie goes the way that the nearest double does.
  if (ns % 1000 == 500) {
    out << fmt::format("{:.6f}", static_cast<double>(ns) / 1e9);
  } else {
    out.decimal(ns / 1000 + (ns % 1000 > 500 ? 1 : 0), 6);
  }
}

void append_columns(CallListing& listing, const read::Call& call) {
  TextBuffer& line = listing.line;
  size_t start = line.size();
  append_seconds(line, call.start_ns - listing.origin_ns);
  start = (line.align_right(start, 11) << ' ').size();
  if (listing.shows_ranks) {
    if (const std::optional<uint64_t> rank = call.process->rank()) line << *rank;
    start = (line.align_right(start, 5) << ' ').size();
  }
  if (shows_process(listing))
    start = ((line << listing.pid_of(call)).align_right(start, 7) << ' ').size();
  (line << call.thread << ':' << call.number).align_right(start, 12);
  line.repeat(' ', 2 + 2 * size_t{call.depth});
}

// A line for each frame.
std::string stack_lines(const CallListing& listing, const read::Call& call) {
  const bool is_python = symbols::is_python_program(*call.process);
  std::string lines;
  for (const symbols::Frame& frame : listing.symbols.frames(call)) {
    if (!is_python ||
        !(symbols::is_python_machinery(frame) || symbols::is_language_runtime(frame.module)))
      lines += printable(symbols::describe_location(frame, working_folder(*call.process))) + '\n';
  }
  return lines;
}

}  // namespace

std::string call_text(const model::CallInContext& seen) {
  TextBuffer text;
  ArgumentTexts arguments;
  append_call(text, seen, arguments);
  return std::string(text.view());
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
  const std::string_view status = call.status_name();
  return std::string(status.empty() ? "done" : status);
}

void write_call_heading(const CallListing& listing, Terminal& out) {
  out.add(fmt::format(" {:>11} {}{}{:>12}  {}", "seconds", listing.shows_ranks ? " rank " : "",
                      shows_process(listing) ? "    pid " : "", "thread:call", "function"),
          Style::kDim)
      .end_line();
}

void write_call_text(CallListing& listing, const model::CallInContext& seen, bool is_marked,
                     Terminal& out) {
  const read::Call& call = seen.call;
  TextBuffer& line = listing.line;
  const auto add_line = [&](Style style) {
    out.add(line.view(), style);
    line.truncate(0);
  };
  out.add(is_marked ? ">" : " ", Style::kError);
  append_columns(listing, call);
  const size_t indent = line.size() + 5;
  add_line(Style::kDim);
  append_call(line, seen, listing.arguments);
  add_line(Style::kPlain);
  out.add(" -> ", Style::kDim);
  out.add(outcome_text(call), call.succeeded() ? Style::kPlain : Style::kError);
  if (call.end_ns > call.start_ns) {
    line << "  " << duration(call.end_ns - call.start_ns);
    add_line(Style::kDim);
  }
  if (!listing.shows_stacks) {
    out.add(listing.stacks.of(call,
                              [&] {
                                const std::string location = listing.symbols.location(call);
                                return location.empty() ? location : "  " + location;
                              }),
            Style::kDim);
    return out.end_line();
  }
  out.end_line();
  std::string_view frames = listing.stacks.of(call, [&] { return stack_lines(listing, call); });
  while (!frames.empty()) {
    line.repeat(' ', indent) << take_until(frames, '\n');
    add_line(Style::kDim);
    out.end_line();
  }
}

}  // namespace gputrace::report
