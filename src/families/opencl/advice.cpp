// Rules write their help for whoever wrote the call. This is for the user of a program or a
// library.

#include "diagnose/advisers.h"
#include "families/library/makers.h"
#include "families/opencl/evidence.h"

namespace gputrace::opencl {
namespace {

using library::Advice;
using library::Maker;

// The first that fits counts. Whatever else is in a rule's help is for the call's author.
const std::initializer_list<Advice> kAdvice = {
    {{"cl-buffer-size-zero", "cl-image-size-zero", "cl-global-size-zero", "cl-transfer-empty",
      "cl-transfer-pointer-null", "cl-host-pointer-missing"},
     "look in {0} for input that is empty or failed to load"},
    {{"cl-buffer-too-large", "cl-image-too-large", "cl-size-negative", "cl-global-size-too-large",
      "cl-out-of-device-memory", "cl-constant-memory-exceeded"},
     "make {0} smaller, or lower its setting for memory or workload, or use a larger device"},
    {{"cl-allocation-refused"}, "close other programs that use the device, or make {0} smaller"},
    {{"cl-work-group-too-large", "cl-work-item-size-too-large", "cl-local-memory-exceeded",
      "cl-launch-too-heavy", "cl-kernel-too-heavy", "cl-build-exceeds-device"},
     "run its tuner on this device, or lower its setting for the size of a group or a tile, if it "
     "has either; or use another device or driver"},
    {{"cl-global-size-not-multiple"}, "pad {0} to a multiple of that local size"},
    {{"cl-build-failed", "cl-compiler-failed"},
     "try another version of the driver, or another driver, and report the failure to the "
     "driver's vendor"},
    {{"cl-build-include-missing", "cl-source-null"},
     "check that its kernel files are installed, and run it from the folder that it expects"},
    {{"cl-build-type-unsupported"},
     "set it to single precision, or use a device and driver that have that extension"},
    {{"cl-binary-invalid"}, "delete its cache of compiled kernels"},
    {{"cl-build-error", "cl-build-undefined-function"},
     "correct the source if you supplied it; otherwise try another driver, as compilers differ in "
     "what they accept"},
    {{"cl-api-too-new", "cl-build-language-too-new", "cl-build-option-invalid", "cl-il-invalid",
      "cl-feature-unsupported", "cl-svm-unsupported", "cl-images-unsupported",
      "cl-image-format-unsupported", "cl-queue-properties-unsupported", "cl-partition-",
      "cl-built-in-kernel-unknown", "cl-query-unknown"},
     "turn off its use of this feature, or use a newer driver or another device"},
    {{"cl-context-mismatch", "cl-device-not-in-context", "cl-devices-of-two-platforms",
      "cl-argument-of-other-context", "cl-program-built-for-other-device"},
     "give it only one device, and check that all of {0} belongs to that device's context"},
    {{"kernel-made-nan"}, "look in {0} for values that are too large, or outside what it can take"},
    {{"kernel-wrote-", "heap-corrupted", "cl-kernel-crashed", "cl-kernel-fault",
      "cl-command-failed", "cl-transfer-out-of-range", "cl-image-region-out-of-range",
      "cl-sub-buffer-out-of-range", "cl-svm-out-of-range", "bad-host-memory", "died-inside-call"},
     "check the sizes of {0}, and try another device or driver"},
    {{"cl-argument-released", "cl-svm-freed", "handle-used-after-release"},
     "keep {0} alive until it has finished"},
    {{"cl-race-"},
     "give it one queue for both, or call clFinish on the first one's queue between them"},
    {{"cl-launch-on-mapped-buffer"}, "unmap {0} first"},
    {{"cl-buffer-never-written", "cl-integer-passed-"}, "check the types and the contents of {0}"},
    {{"cl-result-never-"}, "wait for its queue before using what it returns"},
    {{"cl-profiling-not-enabled"}, "give it a queue with profiling on, or turn its timing off"},
    {{"cl-gl-context-refused"}, nullptr},
    {{"cl-argument-",    "cl-callback-",     "cl-copy-",         "cl-count-",
      "cl-event-not-",   "cl-event-status-", "cl-fill-",         "cl-gl-",
      "cl-handle-",      "cl-host-access-",  "cl-host-pointer-", "cl-image-",
      "cl-kernel-list-", "cl-kernel-name-",  "cl-link-",         "cl-list-",
      "cl-map-",         "cl-memory-flag",   "cl-memory-wrong-", "cl-pipe-",
      "cl-profiling-",   "cl-program-",      "cl-property-",     "cl-query-",
      "cl-queue-",       "cl-sampler-",      "cl-sub-buffer-",   "cl-svm-",
      "cl-transfer-",    "cl-unmap-",        "cl-user-event-",   "cl-work-",
      "handle-null",     "status-"},
     ""},
};

std::optional<Maker> maker_of(const read::Call& call, symbols::Symbolizer& symbols) {
  // It counts as a GPU library, but chooses its own kernels and sizes.
  const bool is_clblast =
      std::ranges::any_of(symbols.frames(call), [](const symbols::Frame& frame) {
        return base_name(frame.module).starts_with("libclblast");
      });
  if (is_clblast) return Maker{Maker::Kind::kVendors, "CLBlast", symbols.location(call)};
  return Maker::of(call, symbols);
}

void fit_to_reader(Finding& finding, const read::Run& /*run*/, symbols::Symbolizer& symbols) {
  const char* advice = library::advice_for(finding.rule, kAdvice);
  if (!finding.culprit || advice == nullptr) return;
  if (const std::optional<Maker> maker = maker_of(finding.culprit->call, symbols))
    finding.reason.help = maker->help(advice, finding.reason.help);
}

// Statuses that say all that there is to know, so that only the remedy is missing.
void explain_status(const Case& c, Reason& reason) {
  if (c.status_is({"CL_INVALID_KERNEL_DEFINITION"}))
    reason.help = "make a program for each device, or build for all with the same -D options";
  if (c.status_is({"CL_INVALID_SPEC_ID"}))
    reason.help = "use an id that spirv-dis shows as a SpecId of the module";
  if (c.status_is({"CL_INVALID_DEVICE_QUEUE"}))
    reason.help = "pass a queue that was made with CL_QUEUE_ON_DEVICE";
  if (c.status_is({"CL_INVALID_GL_OBJECT", "CL_INVALID_MIP_LEVEL"}))
    reason.help = "give the OpenGL object its storage first, and make a texture complete";
  if (c.status_is({"CL_EGL_RESOURCE_NOT_ACQUIRED_KHR"}))
    reason.help = "call clEnqueueAcquireEGLObjectsKHR before using the image";
}

const Adviser::Registration kAdviser(kOpenCl, {explain_status, fit_to_reader});

}  // namespace
}  // namespace gputrace::opencl
