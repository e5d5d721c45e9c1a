// What NVIDIA's driver wrote to the kernel's log says whether the machine or the program is at
// fault.

#include "families/cuda/xids.h"

#include "diagnose/advisers.h"
#include "families/cuda/evidence.h"
#include "families/opencl/evidence.h"
#include "read/call_stream.h"

namespace gputrace::cuda {
namespace {

using read::Value;

constexpr size_t kMostQuoted = 4;
constexpr size_t kLongestLine = 400;
// The lines of one event come together, in any order. A kernel that faulted earlier did so itself.
constexpr uint64_t kOneEventUs = 2'000'000;

struct Cause {
  Rule rule;
  std::string_view deed;
  std::string_view help;
};

// In the order of XidKind.
const std::array<Cause, 6> kCauses = {{
    {{.id = "gpu-fell-off-bus",
      .explanation = "The kernel log has Xid 79: the driver can no longer reach the GPU over PCI "
                     "Express. Every call fails or hangs from then on, and none is to blame."},
     "fell off the bus",
     "reboot the machine, or move the job to another. If it comes back, have the GPU's power "
     "supply, cooling and seating in its slot checked"},
    {{.id = "gpu-ecc-error",
      .explanation = "The kernel log has Xid 48, 64, 94, 95, 140, 171 or 172: the GPU's memory "
                     "had an error that ECC could not correct. No kernel or call is to blame."},
     "had an uncorrectable ECC error in its memory",
     "run the job again on another GPU, and have an administrator reset this one or reboot, which "
     "retires the bad memory. If nvidia-smi -q -d ECC,ROW_REMAPPER shows more errors, it needs "
     "replacing"},
    {{.id = "gpu-nvlink-error",
      .explanation = "The kernel log has Xid 74, 136, 155, or a fatal one from 144 to 150: a link "
                     "between GPUs failed. No kernel or call is to blame."},
     "had an NVLink error",
     "run the job again on other GPUs, and have an administrator look at nvidia-smi nvlink -e and "
     "reset the GPUs at both ends; if it comes back, the link needs repair"},
    {{.id = "gpu-hardware-error",
      .explanation = "The kernel log has Xid 46, 54, 110, 143, 158 or 167: the GPU stopped, lacks "
                     "power or did not start. No kernel or call is to blame."},
     "stopped working",
     "have an administrator check the GPU's power cables and reset it or reboot; if it comes back, "
     "use another GPU and send the output of nvidia-bug-report.sh to the vendor"},
    {{.id = "gpu-firmware-error",
      .explanation = "The kernel log has Xid 62, 120 or 169: a processor that runs the GPU's "
                     "firmware crashed or halted. No kernel or call is to blame."},
     "had a crash in its firmware",
     "have an administrator reset the GPU or reboot; if it comes back, try another version of the "
     "driver, and send the output of nvidia-bug-report.sh to NVIDIA"},
    {{.id = "gpu-firmware-timeout",
      .explanation = "The kernel log has Xid 119: the GPU's firmware (GSP) did not answer the "
                     "driver in time. No kernel or call is to blame."},
     "had a timeout in its firmware (GSP), which stopped answering the driver",
     "have an administrator reset the GPU or reboot; if it comes back, try another version of the "
     "driver, and send the output of nvidia-bug-report.sh to NVIDIA"},
}};

const RuleSet kRules(api::Family::kNone, Priority::kLastResort,
                     {kCauses[0].rule, kCauses[1].rule, kCauses[2].rule, kCauses[3].rule,
                      kCauses[4].rule, kCauses[5].rule});

// How surely a line concerns a process.
enum class Bearing { kNone, kMaybe, kItsGpu, kItself };

struct Line {
  Value fact;
  Bearing bearing = Bearing::kNone;

  [[nodiscard]] uint64_t number() const { return fact["number"].number(); }
  [[nodiscard]] XidKind kind() const {
    return fact["is_nonfatal"].number() != 0 ? XidKind::kWarning : kind_of_xid(number());
  }
  [[nodiscard]] bool is_sure() const {
    return bearing == Bearing::kItself ||
           (bearing == Bearing::kItsGpu && concerns_whole_gpu(number()));
  }
  [[nodiscard]] std::string gpu() const {
    return fmt::format("the GPU at PCI {:04x}:{:02x}", fact["domain"].number(),
                       fact["bus"].number());
  }
};

using Lines = std::vector<Line>;

// NVIDIA's GPUs that a process worked on, or tried to. An absent one's address is not known.
std::vector<Value> gpus_used_by(const read::Process& process) {
  std::set<std::pair<std::string_view, uint64_t>> devices;
  bool called_cuda = false;
  model::Model model(process);
  read::for_each_call(std::array{&process}, read::Order::kEffect, [&](const read::Call& each) {
    const model::Operation& call = model.lower(each);
    const bool creates = call.effect() == model::Effect::kCreates;
    if (call.family() == kCuda) {
      called_cuda = true;
      if (call.owner.device >= 0 && (creates || call.queue || call.signature->is_work()))
        devices.emplace("ordinal", call.owner.device);
    } else if (call.family() == opencl::kOpenCl && creates) {
      for (const Value& device : opencl::devices_of(model, call)) {
        if (device["vendor"].text().starts_with("NVIDIA"))
          devices.emplace("handle", device["handle"].number());
      }
    }
    model.apply(call);
  });
  std::vector<Value> gpus(devices.empty() && called_cuda ? 1 : 0);
  for (const auto& [key, id] : devices) {
    Value& gpu = gpus.emplace_back();
    for (const Value& address : process.facts("pci_address")) {
      if (address[key] && address[key].number() == id) gpu = address;
    }
  }
  return gpus;
}

Bearing bearing_of(const Value& xid, const read::Process& process, std::span<const Value> gpus) {
  const uint64_t pid = xid["pid"].number();
  if (pid != 0 && pid == process.pid()) return Bearing::kItself;
  if (pid != 0 && !concerns_whole_gpu(xid["number"].number())) return Bearing::kNone;
  Bearing bearing = Bearing::kNone;
  for (const Value& gpu : gpus) {
    if (!gpu) bearing = Bearing::kMaybe;
    if (gpu && gpu["bus"].number() == xid["bus"].number() &&
        (!gpu["domain"] || gpu["domain"].number() == xid["domain"].number()))
      return Bearing::kItsGpu;
  }
  return bearing;
}

bool blames_a_kernel(const Finding& finding) {
  const bool came_late = finding.reason.blames || finding.reason.call_is_innocent ||
                         (finding.culprit && finding.culprit->call.status_has({Word::kSticky}));
  return (finding.rule.starts_with("cuda-kernel-") && came_late) ||
         is_one_of(finding.rule, "cl-kernel-fault cl-command-failed");
}

// Whether a broken GPU would look like this. It makes no argument wrong and no build fail.
bool may_be_symptom(const Finding& finding) {
  return blames_a_kernel(finding) || finding.rule.starts_with("status-") ||
         is_one_of(finding.rule,
                   "cuda-device-failure cuda-driver-did-not-start cuda-no-device "
                   "cuda-system-not-ready stuck-in-call died-inside-call library-crashed") ||
         (finding.culprit && finding.reason.confidence == Confidence::kLikely &&
          finding.reason.marked.empty());
}

// The call that met the trouble.
const read::Call* first_to_notice(const Finding& finding) {
  if (finding.culprit && !finding.reason.blames) return &finding.culprit->call;
  return finding.consequences.empty() ? nullptr : &finding.consequences.front().call;
}

// The first line with each number.
void quote(const Lines& lines, Reason& reason) {
  std::set<uint64_t> seen;
  for (const Line& line : lines) {
    if (seen.size() < kMostQuoted && seen.insert(line.number()).second)
      reason.excerpt.push_back(
          fmt::format("the kernel log says: {}", line.fact["line"].text().substr(0, kLongestLine)));
  }
}

std::string what_happened(const Line& line) {
  return fmt::format("{} {} (Xid {} in the kernel log)", line.gpu(),
                     kCauses.at(static_cast<size_t>(line.kind())).deed, line.number());
}

class Review {
 public:
  Review(symbols::Symbolizer& symbols, Diagnosis& diagnosis)
      : symbols_(symbols), diagnosis_(diagnosis) {}

  void weigh(const read::Ending& ending, const std::vector<Value>& xids) {
    const std::vector<Value> gpus = gpus_used_by(*ending.process);
    Lines lines;
    for (const Value& xid : xids) {
      const Line line{xid, bearing_of(xid, *ending.process, gpus)};
      if (line.bearing != Bearing::kNone) lines.push_back(line);
      if (!gpus.empty() || line.bearing != Bearing::kNone) remember(line);
    }
    if (lines.empty()) return;
    const Line worst = std::ranges::min(lines, {}, [](const Line& line) {
      return std::tuple(!is_machines_fault(line.kind()), !line.is_sure(), line.kind());
    });
    if (is_machines_fault(worst.kind()) && !kernel_faulted_before(worst, lines) &&
        blame_machine(ending, worst, lines))
      return;
    std::erase_if(lines, [](const Line& line) {
      return line.kind() != XidKind::kKernelFault && line.kind() != XidKind::kOther;
    });
    for (Finding& finding : diagnosis_.findings) {
      if (finding.ending.process != ending.process || lines.empty()) continue;
      if (blames_a_kernel(finding)) support(finding.reason, lines);
      if (may_be_symptom(finding)) return tell(lines, finding.reason);
    }
  }

  // The machine's faults go first, and whatever no finding has told becomes a note.
  void finish() {
    diagnosis_.findings.insert(diagnosis_.findings.begin(), found_.begin(), found_.end());
    for (const auto& [key, line] : untold_) {
      if (told_.contains(key)) continue;
      if (is_machines_fault(line.kind())) {
        diagnosis_.notes.push_back(fmt::format(
            "During the run {}. {}", what_happened(line),
            line.bearing == Bearing::kNone
                ? "The program did not use that GPU."
                : "Nothing shows that this made the program fail, but the GPU needs attention."));
      } else if (line.kind() == XidKind::kWarning && line.bearing != Bearing::kNone) {
        diagnosis_.notes.push_back(
            fmt::format("The kernel log has Xid {} for {}, a warning about its health that ends no "
                        "program. Tell the machine's administrator.",
                        line.number(), line.gpu()));
      } else if (line.kind() == XidKind::kKernelFault && line.bearing == Bearing::kItself) {
        diagnosis_.notes.push_back(
            fmt::format("The kernel log has Xid {} for process {}, which usually means that a "
                        "kernel faulted, though no call reported it.",
                        line.number(), line.fact["pid"].number()));
      }
    }
  }

 private:
  using Key = std::tuple<XidKind, std::string>;

  static Key key_of(const Line& line) { return {line.kind(), line.gpu()}; }

  void remember(const Line& line) {
    Line& known = untold_.try_emplace(key_of(line), line).first->second;
    if (line.bearing > known.bearing) known = line;
  }

  void tell(const Lines& lines, Reason& reason) {
    quote(lines, reason);
    for (const Line& line : lines) told_.insert(key_of(line));
  }

  static bool kernel_faulted_before(const Line& failure, const Lines& lines) {
    return std::ranges::any_of(lines, [&](const Line& line) {
      return line.kind() == XidKind::kKernelFault &&
             (line.bearing == Bearing::kItself || line.fact["by_name"]) && line.fact["time_us"] &&
             line.fact["time_us"].number() + kOneEventUs < failure.fact["time_us"].number();
    });
  }

  // Puts one finding in the place of the symptoms. False if the process showed none.
  bool blame_machine(const read::Ending& ending, const Line& line, Lines lines) {
    std::vector<Finding>& findings = diagnosis_.findings;
    const auto is_its = [&](const Finding& each) { return each.ending.process == ending.process; };
    const auto is_symptom = [&](const Finding& each) {
      return is_its(each) && may_be_symptom(each);
    };
    const auto symptom = std::ranges::find_if(findings, is_symptom);
    const bool has_symptom = symptom != findings.end();
    // A watchdog or a user may have ended a wait that was too short to count as a hang.
    const bool ended_unexplained = ending.is_bad() && std::ranges::none_of(findings, is_its) &&
                                   (line.is_sure() || ending.kind != read::Ending::Kind::kExit);
    if (!has_symptom && !ended_unexplained) return false;

    const Cause& cause = kCauses.at(static_cast<size_t>(line.kind()));
    const bool is_proved =
        has_symptom && (line.is_sure() || symptom->rule == "cuda-device-failure");
    Finding finding;
    finding.rule = cause.rule.id;
    finding.reason = {
        .confidence = confirmed_if(is_proved),
        .why = fmt::format("the machine's {} is at fault, and not the program: {}",
                           line.kind() < XidKind::kFirmwareError ? "hardware" : "GPU firmware",
                           what_happened(line)),
        .help = std::string(cause.help),
        .call_is_innocent = true};
    finding.ending = ending;
    finding.time_ns = has_symptom ? symptom->time_ns : ending.time_ns;
    finding.led_to_ending = has_symptom ? symptom->led_to_ending : true;
    if (const read::Call* call = has_symptom ? first_to_notice(*symptom) : nullptr) {
      finding.reason.why +=
          fmt::format(". {} {}", describe(*call, symbols_),
                      call->failed() ? "only reported it, as " + status_text(*call)
                                     : "was only waiting for it");
      if (symptom->culprit && !symptom->reason.blames && call->failed())
        finding.consequences.push_back({*call, "it only reported the error", symptom->count});
      std::ranges::copy(symptom->consequences, std::back_inserter(finding.consequences));
    }
    if (line.bearing == Bearing::kMaybe && !is_proved)
      finding.reason.why +=
          ". The trace does not show whether that is the GPU that the program used";
    std::erase_if(findings, is_symptom);
    // Every process on that GPU meets the same fault.
    if (told_.contains(key_of(line))) return true;
    std::ranges::stable_sort(lines, {},
                             [&](const Line& each) { return each.number() != line.number(); });
    tell(lines, finding.reason);
    found_.push_back(std::move(finding));
    return true;
  }

  static void support(Reason& reason, Lines lines) {
    std::erase_if(lines, [](const Line& line) { return line.kind() != XidKind::kKernelFault; });
    if (lines.empty()) return;
    const Bearing best = std::ranges::max(lines, {}, &Line::bearing).bearing;
    std::vector<std::string> numbers;
    std::map<uint64_t, Value> faults;
    for (const Line& line : lines) {
      if (line.bearing != best) continue;
      numbers.push_back(std::to_string(line.number()));
      if (line.fact["address"]) faults.try_emplace(line.fact["address"].number(), line.fact);
    }
    drop_repeats(numbers);
    reason.why += fmt::format(
        ". The kernel log has Xid {}, which usually means a program's own bug", listed(numbers));
    // With several, one may be another process's.
    if (faults.size() != 1) return;
    const auto& [address, fault] = *faults.begin();
    reason.why += fmt::format(": {} the page at {:#x}",
                              fault["is_write"].number() != 0  ? "a write to"
                              : fault["is_read"].number() != 0 ? "a read of"
                                                               : "an access to",
                              address);
    if (fault["is_copy"].number() != 0) {
      reason.why += ". A copy engine made it, so the fault may be a copy's and no kernel's";
      reason.confidence = Confidence::kLikely;
    } else if (!reason.faulting_address) {
      reason.faulting_address = address;
    }
  }

  symbols::Symbolizer& symbols_;
  Diagnosis& diagnosis_;
  std::vector<Finding> found_;
  std::map<Key, Line> untold_;
  std::set<Key> told_;
};

// Where the hardware could be the cause, and only the log would tell.
bool needs_log(const Finding& finding) {
  if (finding.rule == "cl-kernel-fault") return true;
  const read::Call* call = first_to_notice(finding);
  if (call == nullptr && finding.culprit) call = &finding.culprit->call;
  return call != nullptr && call->signature->family == kCuda &&
         (blames_a_kernel(finding) ||
          is_one_of(finding.rule, "cuda-device-failure stuck-in-call") ||
          call->status_is({"cudaErrorUnknown"}));
}

void consult_kernel_log(const read::Run& run, symbols::Symbolizer& symbols, Diagnosis& diagnosis) {
  Review review(symbols, diagnosis);
  for (const read::Ending& ending : diagnosis.endings) {
    std::vector<Value> xids;
    std::string_view gap = "was not read, which only gputrace run does";
    for (const read::Process* launcher : run.launchers) {
      if (launcher->host() != ending.process->host()) continue;
      const Value log = launcher->fact("kernel_log");
      gap = !log                              ? "could not be read"
            : log["lost_lines"].number() != 0 ? "had more lines than were kept"
                                              : "";
      std::ranges::copy(launcher->facts("xid"), std::back_inserter(xids));
    }
    if (!xids.empty()) review.weigh(ending, xids);
    if (!gap.empty() && std::ranges::any_of(diagnosis.findings, [&](const Finding& finding) {
          return finding.ending.process == ending.process && needs_log(finding);
        }))
      diagnosis.not_seen.push_back(
          fmt::format("The kernel log {}. To rule out the hardware, run sudo dmesg | grep Xid: 48, "
                      "74, 79, 94, 95 and 119 are the machine's faults.",
                      gap));
  }
  review.finish();
}

const SecondOpinion kKernelLog(SecondOpinion::Scope::kProcess, consult_kernel_log);

}  // namespace
}  // namespace gputrace::cuda
