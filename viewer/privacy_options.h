#pragma once

#include "share/public_copy.h"
#include "viewer/command.h"

namespace gputrace::viewer {

// The options of every command that writes something for others to read.
class PrivacyOptions {
 public:
  void declare(Options& options);

  [[nodiscard]] bool has_redactions() const { return !redactions_.empty(); }
  // Throws read::InputError.
  [[nodiscard]] share::PrivacySettings settings() const;

 private:
  std::vector<std::string> redactions_;
  bool keeps_source_ = false;
  bool no_redaction_ = false;
  share::Asked asked_;
};

void warn_if_diagnosis_differs(const share::PublicCopy& copy);

// Prints the program's text that `holder`, such as "the zip", has and that its sender has not seen,
// and names what the options let in unread.
void show_unseen(std::string_view holder, const share::Listing& unseen,
                 const share::PrivacySettings& settings);

}  // namespace gputrace::viewer
