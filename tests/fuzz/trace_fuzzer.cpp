// Does with a trace what one of the viewer's commands would. Only a refusal may be thrown.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "packed_trace.h"
#include "read/call_stream.h"
#include "read/input_error.h"
#include "report/call_lines.h"
#include "report/diff/comparison.h"
#include "report/perfetto.h"
#include "report/totals.h"
#include "share/public_copy.h"

namespace gputrace::fuzz {
namespace {

using report::Report;

void require(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

bool is_inert(std::string output) {
  std::ranges::replace(output, '\n', ' ');
  return report::printable(output) == output;
}

void list_calls(const Report& report, std::FILE* stream) {
  report::CallListing listing{report.run, report.symbols, report.run.started_ns(), true};
  report::Terminal terminal(stream);
  for (const read::Process* process : report.run.processes) {
    model::Model model(*process);
    read::for_each_call({&process, 1}, read::Order::kEntry, [&](const read::Call& call) {
      const model::CallInContext seen = model.in_context(call);
      report.shows_all ? report::write_call_json(listing, seen, stream)
                       : report::write_call_text(listing, seen, false, terminal);
      model.apply(model.lower(call));
    });
  }
}

void write_totals(const Report& report, std::FILE* stream) {
  const report::Totals totals(report.run, report.symbols);
  report.shows_all ? report::write_totals_json(totals, stream)
                   : report::write_totals_text(totals, false, stream);
}

// With the smallest copy, which has other calls and other names.
void write_comparison(const Report& report, std::FILE* stream) {
  const auto copy = share::Publisher(report.run, {}).smallest_copy();
  const Report other = copy->report(false);
  const report::diff::Comparison comparison(other, report);
  report.shows_all ? comparison.write_json(stream) : comparison.write_text(stream);
}

void write_public_post(const Report& report, std::FILE* stream) {
  const auto copy = share::Publisher(report.run, {}).copy({UINT64_MAX});
  const std::string post =
      report::to_string(copy->report(report.shows_all), report::formats().at("markdown")->write);
  require(post.size() < 30'000, "a post is under 30,000 characters");
  std::fputs(post.c_str(), stream);
}

// Of the finding, or of all up to the last call.
void write_reproducer(const Report& report, std::FILE* stream) {
  std::optional<read::Call> last;
  read::for_each_call(report.run.processes, read::Order::kEntry,
                      [&](const read::Call& call) { last = call; });
  const repro::Aim aim =
      report.shows_all && last ? repro::aim_until(*last) : repro::aim_at(report.diagnosis);
  const repro::Reproducer made = repro::make_reproducer(aim, report.symbols);
  for (const repro::File& file : made.files)
    require(!contains(file.name, '/') && !file.name.starts_with('.'), "a file lies in the folder");
  std::fputs(made.files.front().contents.c_str(), stream);
}

void view(const read::Run& run, uint8_t command) {
  symbols::Symbolizer symbols;
  const diagnose::Diagnosis diagnosis = diagnose::diagnose(run, symbols);
  const Report report{run, diagnosis, symbols, (command & 0x80U) != 0};
  const auto format = [](const char* name) { return report::formats().at(name)->write; };
  const std::array<report::Format::Write, 10> writers = {
      format("text"),    format("json"),  format("markdown"),     format("html"),
      list_calls,        write_totals,    report::write_perfetto, write_comparison,
      write_public_post, write_reproducer};
  // The rules are where most is assumed of a trace, so the quickest report gets the spare turns.
  const size_t choice = command % 16U < writers.size() ? command % 16U : 0;
  const std::string output = report::to_string(report, writers.at(choice));
  require(is_inert(output), "the output is UTF-8 with no control character");
}

}  // namespace
}  // namespace gputrace::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace gputrace;
  const fuzz::PackedTrace trace({reinterpret_cast<const char*>(data), size});
  try {
    std::vector<std::unique_ptr<read::Process>> files;
    files.push_back(
        std::make_unique<read::Process>(std::make_unique<read::FileBytes>("fuzzed", trace.file())));
    fuzz::view(read::assemble_run("fuzzed", std::move(files)), static_cast<uint8_t>(trace.command));
  } catch (const read::InputError&) {
    return 0;
  }
  return 0;
}
