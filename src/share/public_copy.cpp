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

// The numbers in a message, such as bytes held or repeats, up to the first placeholder of either.
bool same_figures(const Finding& original, const Finding& copy) {
  const std::string before = original.message();
  const std::string after = copy.message();
  const auto differs = std::ranges::mismatch(before, after).in2;
  return original.count == copy.count &&
         (differs == after.end() || std::isdigit(static_cast<unsigned char>(*differs)) == 0);
}

Bundle bundle_of(std::unique_ptr<PublicCopy> copy) {
  report::Report report = copy->report(false);
  report.comes_with_trace = true;
  const auto& formats = report::formats();
  std::string post = report::to_string(report, formats.at("markdown")->write);
  const std::string page = report::to_string(report, formats.at("html")->write);
  std::vector<ZipEntry> entries = {{"report.md", post}, {"report.html", page}};
  for (const auto& file : copy->run.files)
    entries.push_back({file->file().name(), file->file().view()});
  std::string zip = make_zip(entries);
  return {std::move(zip), std::move(post), std::move(copy)};
}

}  // namespace

PublicCopy::PublicCopy(read::Run rewritten)
    : run(std::move(rewritten)), diagnosis(diagnose::diagnose(run, symbols)) {}

Publisher::Publisher(const read::Run& run, const PrivacySettings& settings)
    : run_(run),
      diagnosis_(diagnose::diagnose(run, symbols_)),
      privacy_(run, diagnosis_, symbols_, settings) {}

std::unique_ptr<PublicCopy> Publisher::copy_with(const Selection* selection) {
  auto copy = std::make_unique<PublicCopy>(rewrite(run_, symbols_, privacy_, selection));
  copy->removed = privacy_.removed();
  copy->differs_from_original = !same_diagnosis(diagnosis_, copy->diagnosis);
  return copy;
}

std::unique_ptr<PublicCopy> Publisher::copy(uint64_t most_calls) {
  if (run_.call_count() <= most_calls) return copy_with(nullptr);
  for (const Care care : {Care::kUsual, Care::kGreatest}) {
    const Selection selection = select_calls(run_, diagnosis_, most_calls, care);
    auto copy = copy_with(&selection);
    if (!copy->differs_from_original &&
        (care == Care::kGreatest ||
         std::ranges::equal(diagnosis_.findings, copy->diagnosis.findings, same_figures)))
      return copy;
  }
  return copy_with(nullptr);
}

std::unique_ptr<PublicCopy> Publisher::smallest_copy() {
  const Selection selection = select_calls(run_, diagnosis_, 0, Care::kLeast);
  auto copy = copy_with(&selection);
  return copy->differs_from_original ? this->copy(0) : std::move(copy);
}

Bundle make_bundle(const read::Run& run, const PrivacySettings& settings, uint64_t most_bytes) {
  constexpr int kMostAttempts = 5;
  // No call compresses to less than this.
  constexpr uint64_t kLeastBytesPerCall = 2;
  Publisher publisher(run, settings);
  uint64_t most_calls =
      std::min({run.call_count(), kMostPublicCalls, most_bytes / kLeastBytesPerCall});
  size_t last_size = SIZE_MAX;
  for (int attempt = 1; attempt <= kMostAttempts; ++attempt) {
    Bundle bundle = bundle_of(publisher.copy(most_calls));
    if (bundle.zip.size() <= most_bytes) return bundle;
    if (bundle.zip.size() == last_size) break;
    last_size = bundle.zip.size();
    // Part of the size is fixed, so each guess aims further below the limit.
    const double share = static_cast<double>(most_bytes) / static_cast<double>(last_size);
    most_calls = static_cast<uint64_t>(static_cast<double>(most_calls) * share *
                                       (1 - 0.04 * attempt * attempt));
  }
  Bundle bundle = bundle_of(publisher.smallest_copy());
  if (bundle.zip.size() <= most_bytes) return bundle;
  throw read::InputError(fmt::format(
      "cannot share {} in {}: with only the calls that its diagnosis needs, the zip takes {}. Give "
      "a larger --max-size, or post the text of gputrace report --format markdown.",
      run.name, exact_bytes(most_bytes), exact_bytes(bundle.zip.size())));
}

}  // namespace gputrace::share
