#include "repro/reproducer.h"

#include "read/input_error.h"
#include "repro/c_text.h"
#include "repro/helpers.h"
#include "repro/script.h"
#include "repro/uploads.h"

namespace gputrace::repro {
namespace {

constexpr size_t kLongestQuotation = 280;
constexpr size_t kMostFlaws = 12;

std::string shortened(std::string text) {
  if (text.size() > kLongestQuotation)
    text.replace(std::min(text.rfind(' ', kLongestQuotation), kLongestQuotation), std::string::npos,
                 " ...");
  return text;
}

void note_contents(Draft& draft) {
  const read::Process& process = draft.aim.process();
  const bool has_memory = std::ranges::any_of(
      draft.slice.parts, [](const Part& part) { return !part.step->touches.empty(); });
  if (!draft.aim.needs_contents() || !has_memory) return;
  if (!keeps_uploads(process)) {
    draft.caveats.push_back(
        fmt::format("Buffers start as zeros, since the program's data {}.",
                    process.fact("settings")["left_out_data"]
                        ? "was left out of this copy. `gputrace share --keep-data` keeps it"
                        : "is not in the trace. `gputrace run --keep-data` keeps it"));
  }
  const std::string remedy = draft.remedy_for_gaps();
  const uint64_t left_out = draft.slice.left_out_writes;
  if (draft.aim.kind != Aim::Kind::kResults) {
    if (left_out != 0)
      draft.caveats.push_back(
          fmt::format("It leaves out {} that may have written to its buffers. `gputrace repro "
                      "--until culprit` makes up to 20,000.",
                      counted(left_out, "earlier command")));
    if (!remedy.empty())
      draft.caveats.push_back("Calls that wrote to its buffers may be missing from the trace. " +
                              remedy);
    return;
  }
  if (!remedy.empty())
    draft.missing.push_back("The trace lacks calls that its results may depend on. " + remedy);
  if (left_out != 0)
    draft.missing.emplace_back(
        "Over 20,000 commands came before that call, which is more than a program is written for. "
        "Give --until an earlier one.");
}

// They are never set for the reader, since some of them load code.
void note_variables(Draft& draft) {
  std::vector<std::string> settings;
  const bool is_opencl = draft.aim.calls.back().signature->family == api::Family::kOpencl;
  for (const auto& [name, value] : draft.aim.process().variables()) {
    const auto starts = [name = name](std::string_view prefix) { return name.starts_with(prefix); };
    if (std::ranges::any_of(
            split(is_opencl ? "OCL_ OPENCL_ POCL_ RUSTICL_ GPU_ CL_" : "CUDA_ CUDNN_ CUBLAS"),
            starts) &&
        !is_one_of(name, "CUDA_HOME CUDA_PATH CUDA_VERSION OCL_ICD_VENDORS OPENCL_VENDOR_PATH"))
      settings.push_back(fmt::format("{}={}", name, value));
  }
  if (!settings.empty())
    draft.caveats.push_back(
        shortened(fmt::format("The run had {}, which this does not set.", listed(settings))));
}

std::string heading(const Draft& draft, const Dialect& dialect) {
  const Aim& aim = draft.aim;
  const std::vector<std::string_view> command = aim.process().command();
  const std::string traced_on = dialect.traced_on();
  std::string text =
      c_paragraph(aim.finding != nullptr
                      ? fmt::format("{} [{}]", shortened(aim.finding->message()), aim.finding->rule)
                      : fmt::format("Replays the work up to call {} of thread {}, and prints a "
                                    "line for each result that is read back.",
                                    aim.calls.back().number, aim.calls.back().thread));
  text +=
      "//\n" +
      c_paragraph(shortened(fmt::format("gputrace cut this from a trace of {}{}.",
                                        command.empty() ? "a program" : base_name(command.front()),
                                        traced_on.empty() ? "" : ", made on " + traced_on)));
  text += c_paragraph(fmt::format("To try it: make && ./repro {}", dialect.usage()));
  for (const std::string& caveat : draft.caveats) text += c_paragraph("Note: " + caveat);
  return text;
}

void tidy(std::vector<std::string>& flaws) {
  drop_repeats(flaws);
  if (flaws.size() <= kMostFlaws) return;
  flaws[kMostFlaws - 1] =
      fmt::format("There are {} more like those.", flaws.size() - kMostFlaws + 1);
  flaws.resize(kMostFlaws);
}

}  // namespace

Reproducer make_reproducer(const Aim& aim, symbols::Symbolizer& symbols) {
  const History history = history_of(aim);
  if (history.aimed_at.empty())
    throw read::InputError("the call to reproduce is not in the trace whole.");
  Slice slice = slice_of(aim, history);
  const api::Family family = aim.calls.back().signature->family;
  std::erase_if(slice.parts, [&](const Part& part) {
    return part.step->call.family() != family || part.step->call.signature->api == "nccl";
  });
  Draft draft(aim, slice, symbols);
  HostMemory host(draft);
  const std::unique_ptr<Dialect> dialect =
      family == api::Family::kOpencl ? opencl_dialect(draft, host) : cuda_dialect(draft);
  write_script(draft, host, *dialect);
  note_contents(draft);
  const auto notifies = [](const read::Signature& each) {
    return each.meaning.has(Word::kNotifies);
  };
  if (aim.kind == Aim::Kind::kHang && std::ranges::any_of(aim.process().signatures(), notifies))
    draft.caveats.emplace_back(
        "The program had callbacks of its own, which this lacks. If one was to end the wait, this "
        "hangs on any driver.");
  if (aim.needs_holdings())
    draft.caveats.emplace_back(
        "Whether memory runs out depends on the machine, and on its limits, such as ulimit -v.");
  if (slice.left_out_holdings != 0)
    draft.caveats.push_back(fmt::format("The program also held {}, which this does not.",
                                        counted(slice.left_out_holdings, "smaller object")));
  note_variables(draft);
  tidy(draft.missing);
  tidy(draft.caveats);

  std::string program = heading(draft, *dialect) + "#include \"repro.h\"\n\n";
  for (const std::string& lack : draft.missing)
    program += fmt::format("#error {}\n", c_string(lack));
  const std::string body = draft.body.text();
  program += fmt::format("{}int main(int argc, char** argv) {{\n{}}}\n",
                         draft.missing.empty() ? "" : "\n", body);
  const std::string header = fmt::format(
      "// What repro.c needs besides the vendor's API. Nothing here comes from the trace.\n"
      "#define _GNU_SOURCE\n#pragma GCC diagnostic ignored \"-Wdeprecated-declarations\"\n{}{}",
      dialect->includes(),
      helpers_for(body, fmt::format("{}\n{}", common_helpers(), dialect->helpers())));
  const std::string makefile = fmt::format(
      "CFLAGS ?= -g -Wall -Wextra\n{}\nrepro: repro.c repro.h\n"
      "\t$(CC) $(CPPFLAGS) $(CFLAGS) -o $@ repro.c $(LDFLAGS) $(LDLIBS)\n",
      dialect->make_variables());
  Reproducer made{{{"repro.c", program}, {"repro.h", header}, {"Makefile", makefile}},
                  draft.missing,
                  draft.caveats,
                  slice.parts.size()};
  std::ranges::move(draft.files, std::back_inserter(made.files));
  return made;
}

}  // namespace gputrace::repro
