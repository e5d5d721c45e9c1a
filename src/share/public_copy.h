#pragma once

#include <memory>

#include "report/report.h"
#include "repro/reproducer.h"
#include "share/privacy.h"
#include "share/trim.h"

namespace gputrace::share {

// A rewritten run and its own diagnosis. What is written from it can hold nothing that it lacks.
struct PublicCopy {
  PublicCopy(read::Run rewritten, AllowList its_list);

  [[nodiscard]] report::Report report(bool shows_all) {
    return {run, diagnosis, symbols, shows_all};
  }

  read::Run run;
  symbols::Symbolizer symbols;
  diagnose::Diagnosis diagnosis;
  Removed removed;
  AllowList allow_list;  // Knows every text that the copy holds.
  // Redaction, as with --redact libcuda, has changed which rule or call is named.
  bool differs_from_original = false;
};

// Makes public copies of one run.
class Publisher {
 public:
  Publisher(const read::Run& run, const PrivacySettings& settings, bool shows_all = false,
            diagnose::Races races = diagnose::Races::kLookedFor);

  [[nodiscard]] const diagnose::Diagnosis& original() const { return diagnosis_; }

  // With about that amount, or as much as it takes to give the same diagnosis.
  std::unique_ptr<PublicCopy> copy(Amount amount);
  // The smallest that names the same rules and calls, though it may count fewer repeats.
  std::unique_ptr<PublicCopy> smallest_copy();
  // For a report that travels without its trace, and so need not be drawn from it again: repeats
  // are left out, and counted as in the original.
  std::unique_ptr<PublicCopy> excerpt(Amount amount);

 private:
  std::unique_ptr<PublicCopy> copy_with(const Selection* selection);
  std::unique_ptr<PublicCopy> copy_with(const Selection* selection, AllowList::Room room);

  const read::Run& run_;
  symbols::Symbolizer symbols_;
  diagnose::Diagnosis diagnosis_;
  Privacy privacy_;
};

// A copy is held in memory, so a longer run is trimmed however large a size is asked for.
inline constexpr Amount kGreatestAmount = {2'000'000};

// What to keep where nobody has asked for more. To copy a call takes far longer than to diagnose
// it, so a long run keeps fewer than would fit.
Amount usual_amount(const read::Run& run);

struct Bundle {
  std::string zip;
  std::string post;  // The Markdown report.
  std::unique_ptr<PublicCopy> copy;
  std::vector<std::string> reproducer_lacks;  // Or why there is none.
};

enum class WithReproducer : bool { kNo, kYes };

// The post, the page and the trace, with up to `amount` besides the evidence, in at most
// `most_bytes`. Throws read::InputError if the evidence alone takes more.
Bundle make_bundle(const read::Run& run, const PrivacySettings& settings, Amount amount,
                   uint64_t most_bytes, WithReproducer with_reproducer = WithReproducer::kNo);

}  // namespace gputrace::share
