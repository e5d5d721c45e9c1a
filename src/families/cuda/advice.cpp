// Rules write their help for whoever wrote the call. This is for the user of a wheel or a library.

#include "diagnose/advisers.h"
#include "diagnose/quotations.h"
#include "families/cuda/remedies.h"
#include "families/library/makers.h"

namespace gputrace::cuda {
namespace {

using library::Advice;

// The first that fits counts. A rule that is not here gives advice that any user can follow.
const std::initializer_list<Advice> kAdvice = {
    {{"cuda-kernel-assertion"},
     "look in {0} for an index or a label that is out of range, or a value that is not a number"},
    {{"cuda-kernel-timeout"}, "use a GPU that drives no display, or split {0} into smaller pieces"},
    {{"cuda-kernel-not-found"}, ""},
    {{"cuda-kernel-freed-pointer", "cuda-use-after-free", "cuda-double-free", "cuda-data-freed",
      "cuda-context-destroyed", "cuda-object-outlived-context", "cuda-module-unloaded",
      "handle-used-after-release", "host-memory-freed-"},
     "keep {0} alive until it has finished, and close, free or reset nothing that it still uses"},
    {{"host-memory-changed-"},
     "wait for the stream before changing {0}, or have the copy block (in PyTorch, drop "
     "non_blocking=True)"},
    {{"kernel-made-nan"},
     "look in {0} for values that are too large for their type, or use a wider one"},
    {{"cuda-kernel-", "kernel-wrote-", "cuda-data-too-small"},
     "look in {0} for an index that is out of range, a buffer that is too small or on another "
     "device, or more than 2,147,483,647 elements"},
    {{"cuda-launch-empty", "cuda-size-zero", "cudnn-dimension-not-positive",
      "cudnn-window-exceeds-input"},
     "look in {0} for input that is empty or too small, and skip or pad it"},
    {{"cuda-grid-too-large", "cuda-size-", "cudnn-tensor-too-large", "cublas-dimension-negative",
      "cuda-array-extent-invalid", "cuda-cooperative-launch-too-large"},
     "check the sizes of {0}, and split a large batch or input into smaller ones"},
    {{"cuda-block-", "cuda-shared-memory-", "cuda-too-many-registers",
      "cuda-launch-out-of-resources"},
     "if it has a setting for the size of a block or a tile, lower that; or make {0} smaller"},
    {{"cudnn-dropped-gpu"}, nullptr},
    {{"cudnn-", "cublas-", "cuda-copy-out-of-bounds", "cuda-pitch-too-small", "cuda-array-"},
     "check the shapes, types and layout of {0} against the values above"},
    {{"cuda-wrong-context", "cuda-no-current-context", "cuda-pointer-", "cuda-copy-wrong-direction",
      "cuda-data-not-on-device"},
     "check that all of {0} is on the device that it was set up for, and that this thread has "
     "selected that device"},
    {{"cuda-capture-"},
     "run that step once before the capture, or keep it out of the capture, or turn graphs off"},
    {{"cuda-feature-unsupported", "cuda-memory-wrong-kind"},
     "turn off its use of this feature, or change its allocator (in PyTorch, expandable_segments "
     "and the cudaMallocAsync backend)"},
    {{"died-inside-call", "bad-host-memory"},
     "check that {0} is as large as it is said to be, and stays alive until the call has finished"},
    {{"cuda-event-not-interprocess"}, "ask it for an interprocess event"},
    {{"cuda-event-"},
     "create both events with timing on, record both, and wait for the later before asking"},
    {{"cuda-setting-too-late", "cuda-limit-too-late"},
     "set it up before anything else in the process uses the GPU"},
    {{"cuda-stale-last-error"}, "call cudaGetLastError() after it returns, to clear what it left"},
    {{"cuda-pinned-memory-exhausted"},
     "pin less: use smaller batches or fewer workers, or turn its pinned memory off"},
    {{"cuda-peer-access-unsupported"},
     "turn its peer access off, or give it one GPU with CUDA_VISIBLE_DEVICES"},
    {{"nvrtc-include-missing"},
     "install the CUDA headers for its release of CUDA, and set CUDA_HOME or CUDA_PATH to them"},
    {{"cuda-free-",          "cuda-flags-", "cuda-value-",       "cuda-enum-",    "cuda-output-",
      "cuda-symbol-",        "cuda-copy-",  "cuda-variable-",    "cuda-address-", "cuda-mapping-",
      "cuda-peer-",          "cuda-limit-", "cuda-host-memory-", "cuda-managed-", "cuda-resource-",
      "cuda-handle-unknown", "cuda-init-",  "handle-null",       "nvrtc-option-", "nvrtc-build-"},
     ""},
};

const char* advice_for(const Finding& finding) {
  if (finding.rule.starts_with("status-")) return is_for_anyone(finding.reason.help) ? nullptr : "";
  return library::advice_for(finding.rule, kAdvice);
}

void fit_to_maker(Finding& finding, symbols::Symbolizer& symbols) {
  const char* advice = advice_for(finding);
  const bool needs_rebuild =
      finding.rule == "cuda-no-code-for-gpu" || finding.rule == "cuda-ptx-refused";
  // With several suspects, the first thing to do is to tell them apart, which anyone can.
  if (!finding.culprit || (advice == nullptr && !needs_rebuild) || finding.suspects.size() > 1)
    return;
  // A graph's kernel was chosen where it was captured.
  const model::CallInContext& made =
      finding.suspects.empty() ? *finding.culprit : finding.suspects.front();
  const std::optional<library::Maker> maker = library::Maker::of(made.call, symbols, made.kernel);
  if (!maker) return;
  std::string& help = finding.reason.help;
  if (!needs_rebuild) {
    help = maker->help(advice, help);
    const read::Process& process = *made.call.process;
    if (maker->user_line.empty() && made.call.succeeded() &&
        process.fact("python")["readable"].number() != 0 &&
        process.fact("settings")["sync"].number() == 0)
      help += ". gputrace run --deep shows which Python line it was";
  } else if (maker->kind !=
             library::Maker::Kind::kWheel) {  // The rule has named a wheel's other build.
    help = fmt::format("get a release of {} that was built for this GPU{}", maker->name,
                       maker->if_own(help));
  }
}

void fit_to_reader(Finding& finding, const read::Run& run, symbols::Symbolizer& symbols) {
  fit_to_maker(finding, symbols);
  if (const std::optional<read::Call>& launch = finding.reason.awaited_launch) {
    if (const std::optional<library::Maker> maker = library::Maker::of(*launch, symbols)) {
      finding.reason.help = maker->help(
          "if it hung, look in {0} for a size or a value that is far out of range, and in the "
          "kernel's log for a GPU's reset",
          finding.reason.help);
    }
  }
  if (finding.rule == "cuda-kernel-assertion") {
    finding.reason.help +=
        kept_stderr(run) ? ". The assertion's text was printed on stderr"
                         : ". The assertion's text is on stderr, which run --keep-stderr keeps";
  }
}

const Adviser::Registration kAdviser(kCuda, {explain_status, fit_to_reader});

}  // namespace
}  // namespace gputrace::cuda
