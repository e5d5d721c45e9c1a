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
};

void warn_if_diagnosis_differs(const share::PublicCopy& copy);

}  // namespace gputrace::viewer
