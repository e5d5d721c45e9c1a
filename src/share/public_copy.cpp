#include "share/public_copy.h"

#include <fmt/format.h>

#include <algorithm>

#include "read/input_error.h"
#include "share/rewrite.h"
#include "share/zip_file.h"

namespace gputrace::share {
namespace {

using diagnose::Diagnosis;
using diagnose::Finding;

constexpr size_t kFewProcesses = 12;

bool same_call(const model::CallInContext& one, const model::CallInContext& other) {
  return one.call.process->pid() == other.call.process->pid() &&
         one.call.thread == other.call.thread && one.call.number == other.call.number;
}

// Messages are not compared, as they quote paths and names that are redacted in one of them.
bool same_finding(const Finding& one, const Finding& other) {
  return one.rule == other.rule && one.reason.confidence == other.reason.confidence &&
         one.culprit.has_value() == other.culprit.has_value() &&
         (!one.culprit || same_call(*one.culprit, *other.culprit)) &&
         std::ranges::equal(one.suspects, other.suspects, same_call);
}

bool same_diagnosis(const Diagnosis& one, const Diagnosis& other) {
  return one.verdict == other.verdict && one.ending.kind == other.ending.kind &&
         std::ranges::equal(one.findings, other.findings, same_finding);
}

// Which frame is the user's own depends on the names of folders and functions.
bool same_call_site(const report::Report& one, const report::Report& other) {
  const auto site = [](const report::Report& report) {
    const model::CallInContext* culprit = report.diagnosis.culprit();
    const symbols::Frames frames =
        culprit == nullptr ? symbols::Frames() : report.symbols.frames(culprit->call);
    const symbols::Frame* own = symbols::users_frame(frames);
    return own == nullptr ? std::pair<int, uint64_t>() : std::pair(own->line, own->offset);
  };
  return site(one) == site(other);
}

// The numbers in a message, such as bytes held or repeats, up to the first placeholder of either.
bool same_figures(const Finding& original, const Finding& copy) {
  const std::string before = original.message();
  const std::string after = copy.message();
  const auto differs = std::ranges::mismatch(before, after).in2;
  return original.count == copy.count &&
         (differs == after.end() || std::isdigit(static_cast<unsigned char>(*differs)) == 0);
}

void count_as_in(const Diagnosis& original, Diagnosis& copy) {
  for (size_t index = 0; index < copy.findings.size(); ++index) {
    const Finding& from = original.findings[index];
    Finding& to = copy.findings[index];
    to.count = from.count;
    for (size_t step = 0; step < std::min(from.consequences.size(), to.consequences.size()); ++step)
      to.consequences[step].count = from.consequences[step].count;
  }
  std::map<std::tuple<uint64_t, uint32_t, uint64_t>, uint64_t> counts;  // By the first call.
  const auto id_of = [](const diagnose::SetAside& failure) {
    const read::Call& call = failure.first.call;
    return std::tuple(call.process->pid(), call.thread, call.number);
  };
  uint64_t unlisted = 0;
  for (const diagnose::SetAside& failure : original.harmless) {
    counts[id_of(failure)] = failure.count;
    unlisted += failure.count;
  }
  for (diagnose::SetAside& failure : copy.harmless) {
    if (const auto found = counts.find(id_of(failure)); found != counts.end())
      failure.count = found->second;
    unlisted -= std::min(unlisted, failure.count);
  }
  // Those of processes that were left out belong in the total. Such a report lists none.
  copy.nested_failures =
      original.nested_failures + (copy.endings.size() < original.endings.size() ? unlisted : 0);
}

// It is made from the copy, and so can hold nothing that the copy lacks.
repro::Reproducer reproducer_of(PublicCopy& copy) {
  try {
    return repro::make_reproducer(repro::aim_at(copy.diagnosis), copy.symbols);
  } catch (const read::InputError& error) {
    return {.files = {}, .missing = {fmt::format("The reason: {}", error.what())}, .caveats = {}};
  }
}

Bundle bundle_of(std::unique_ptr<PublicCopy> copy, WithReproducer with_reproducer) {
  report::Report report = copy->report(false);
  report.comes_with_trace = true;
  const auto& formats = report::formats();
  std::string post = report::to_string(report, formats.at("markdown")->write);
  const std::string page = report::to_string(report, formats.at("html")->write);
  std::vector<ZipEntry> entries = {{"report.md", post}, {"report.html", page}};
  for (const auto& file : copy->run.files)
    entries.push_back({file->file().name(), file->file().view()});
  const repro::Reproducer reproducer =
      with_reproducer == WithReproducer::kYes ? reproducer_of(*copy) : repro::Reproducer();
  for (const repro::File& file : reproducer.files)
    entries.push_back({"repro/" + file.name, file.contents});
  std::string zip = make_zip(entries);
  return {std::move(zip), std::move(post), std::move(copy), reproducer.missing};
}

}  // namespace

PublicCopy::PublicCopy(read::Run rewritten, AllowList its_list)
    : run(std::move(rewritten)),
      diagnosis(diagnose::diagnose(run, symbols)),
      allow_list(std::move(its_list)) {}

Publisher::Publisher(const read::Run& run, const PrivacySettings& settings, bool shows_all,
                     diagnose::Races races)
    : run_(run),
      diagnosis_(diagnose::diagnose(run, symbols_, races)),
      privacy_({run, diagnosis_, symbols_, shows_all}, settings) {}

std::unique_ptr<PublicCopy> Publisher::copy_with(const Selection* selection, AllowList::Room room) {
  const report::Report original{run_, diagnosis_, symbols_};
  privacy_.start_copy(selection, room);
  read::Run rewritten = rewrite(original, privacy_, selection);
  auto copy = std::make_unique<PublicCopy>(std::move(rewritten), privacy_.allow_list());
  copy->removed = privacy_.removed();
  copy->differs_from_original = !same_diagnosis(diagnosis_, copy->diagnosis) ||
                                !same_call_site(original, copy->report(false));
  return copy;
}

// The sender is given more to read only if the diagnosis turns out to need it.
std::unique_ptr<PublicCopy> Publisher::copy_with(const Selection* selection) {
  auto copy = copy_with(selection, AllowList::Room::kUsual);
  if (!copy->differs_from_original || copy->allow_list.withheld().empty()) return copy;
  auto fuller = copy_with(selection, AllowList::Room::kAmple);
  return std::move(fuller->differs_from_original ? copy : fuller);
}

std::unique_ptr<PublicCopy> Publisher::copy(Amount amount) {
  if (amount.covers(run_)) return copy_with(nullptr);
  for (const Care care : {Care::kUsual, Care::kGreatest}) {
    const Selection selection = select_calls(run_, diagnosis_, amount, care);
    auto copy = copy_with(&selection);
    if (!copy->differs_from_original &&
        (care == Care::kGreatest ||
         std::ranges::equal(diagnosis_.findings, copy->diagnosis.findings, same_figures)))
      return copy;
  }
  return copy_with(nullptr);
}

std::unique_ptr<PublicCopy> Publisher::smallest_copy() {
  constexpr Amount kLeast = {0, kFewProcesses};
  const Selection selection = select_calls(run_, diagnosis_, kLeast, Care::kLeast);
  auto copy = copy_with(&selection);
  return copy->differs_from_original ? this->copy(kLeast) : std::move(copy);
}

std::unique_ptr<PublicCopy> Publisher::excerpt(Amount amount) {
  if (amount.covers(run_)) return copy_with(nullptr);
  const Selection selection = select_calls(run_, diagnosis_, amount, Care::kLeast);
  auto copy = copy_with(&selection);
  if (!copy->differs_from_original) count_as_in(diagnosis_, copy->diagnosis);
  if (copy->differs_from_original ||
      !std::ranges::equal(diagnosis_.findings, copy->diagnosis.findings, same_figures)) {
    copy = this->copy(amount);
    if (!copy->differs_from_original) count_as_in(diagnosis_, copy->diagnosis);
  }
  // The report speaks for all of the original.
  const auto as_before = [](const std::vector<std::string>& before, std::vector<std::string>& now) {
    const auto tells_of_trimming = [](const std::string& line) {
      return contains(line, " trimmed ");
    };
    if (std::ranges::none_of(before, tells_of_trimming)) std::erase_if(now, tells_of_trimming);
  };
  as_before(diagnosis_.not_seen, copy->diagnosis.not_seen);
  as_before(run_.warnings, copy->run.warnings);
  return copy;
}

Amount usual_amount(const read::Run& run) {
  constexpr uint64_t kLongestWholeRun = 250'000;
  constexpr uint64_t kFewestCalls = 10'000;
  constexpr uint64_t kMostCalls = 50'000;
  constexpr size_t kMostProcesses = 1000;
  const uint64_t calls = run.call_count();
  return {calls <= kLongestWholeRun ? calls : std::clamp(calls / 200, kFewestCalls, kMostCalls),
          kMostProcesses};
}

Bundle make_bundle(const read::Run& run, const PrivacySettings& settings, Amount amount,
                   uint64_t most_bytes, WithReproducer with_reproducer) {
  constexpr int kMostAttempts = 5;
  // Neither compresses to less than this.
  constexpr uint64_t kLeastBytesPerCall = 2;
  constexpr uint64_t kLeastBytesPerProcess = 1000;
  Publisher publisher(run, settings);
  amount.calls = std::min({amount.calls, run.call_count(), most_bytes / kLeastBytesPerCall});
  amount.processes = std::min<uint64_t>({amount.processes, run.processes.size(),
                                         most_bytes / kLeastBytesPerProcess, kMostFilesInAZip / 2});
  for (int attempt = 1; attempt <= kMostAttempts; ++attempt) {
    Bundle bundle = bundle_of(publisher.copy(amount), with_reproducer);
    if (bundle.zip.size() <= most_bytes) return bundle;
    // Part of the size is fixed, so each guess aims further below the limit.
    const double share = static_cast<double>(most_bytes) / static_cast<double>(bundle.zip.size()) *
                         (1 - 0.04 * attempt * attempt);
    const auto excess =
        static_cast<uint64_t>(static_cast<double>(bundle.copy->run.call_count()) * (1 - share));
    const bool has_many_processes = amount.processes > kFewProcesses;
    if (excess >= amount.calls && !has_many_processes) break;
    amount.calls -= std::min(amount.calls, excess);
    amount.processes =
        std::max(kFewProcesses, static_cast<size_t>(static_cast<double>(amount.processes) * share));
  }
  Bundle bundle = bundle_of(publisher.smallest_copy(), with_reproducer);
  if (bundle.zip.size() <= most_bytes) return bundle;
  throw read::InputError(fmt::format(
      "cannot share {} in {}: with only the calls that its diagnosis needs, the zip takes {}. Give "
      "a larger --max-size, or post the text of gputrace report --format markdown.",
      run.name, exact_bytes(most_bytes), exact_bytes(bundle.zip.size())));
}

}  // namespace gputrace::share
