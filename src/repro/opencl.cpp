#include "families/opencl/evidence.h"
#include "model/hazards/hazard.h"
#include "read/call_stream.h"
#include "repro/c_text.h"
#include "repro/dialect.h"
#include "repro/helpers.h"
#include "repro/uploads.h"

namespace gputrace::repro {
namespace {

using Kind = Aim::Kind;
using model::Role;

constexpr int kSecondsToOvertake = 10;
constexpr uint64_t kMostDevices = 64;

class OpenCl : public Dialect {
 public:
  OpenCl(Draft& draft, HostMemory& host) : draft_(draft), host_(host), aim_(draft.aim) {
    for (const Part& part : draft.slice.parts) {
      if (!aim_.names(part.step->call)) continue;
      aimed_at_.push_back(part.step.get());
      for (const Touch& touch : part.step->touches) {
        const StepPointer maker = touch.memory.maker.lock();
        if (touch.writes && maker && maker->call.is_any({"clCreateBuffer"}))
          outputs_.try_emplace(maker->id, touch.memory);
      }
    }
  }

  Changes before(const Part& part) override {
    const Step& step = *part.step;
    const model::Operation& call = step.call;
    Changes changes;
    if (call.is_any({"clCreateKernelsInProgram"}) && !aim_.names(call))
      changes.is_replaced = make_kernels_by_name(step);
    if (aim_.kind == Kind::kOverrun && outputs_.contains(step.id)) changes.callee = "with_bands";
    if (call.is_any({"clGetProgramInfo"}) &&
        call["param_name"].number() == opencl::CL_PROGRAM_BINARIES && !call.input(3).is_null())
      changes.arguments["param_value"] = room_for_binaries(step);
    changes.wants_event = aim_.kind == Kind::kLateFailure && aim_.judges(call);
    if (is_race() && &step == aimed_at_.front()) {
      Variable& gate = draft_.body.declare("cl_event", "gate");
      gate.is_read = true;
      draft_.body.add({.text = fmt::format("CHECKED(clCreateUserEvent(context_of({}), &status))",
                                           queue_of(step)),
                       .assigns = &gate,
                       .comment = "This holds back the first side of the race, so that the second "
                                  "must overtake it, or wait."});
      changes.gate = gate.name;
    }
    if (is_race() && aim_.names(call)) {
      if (const api::Operand& blocks = call.clause(Word::kBlocks).first())
        changes.arguments[blocks.text] = "CL_FALSE";
      changes.wants_event = &step == aimed_at_.back();
    }
    if (const read::Value host = call.notes()["host_memory"];
        aim_.judges(call) && host["address_limit_bytes"]) {
      const uint64_t limit = host["address_limit_bytes"].number();
      draft_.body.add(
          fmt::format("limit_growth({})", limit - std::min(limit, host["address_bytes"].number())));
    }
    return changes;
  }

  void after(const Part& part) override {
    const Step& step = *part.step;
    if (!aim_.names(step.call)) return;
    if (step.call.role() == Role::kBuilds && step.call.effect() == model::Effect::kDescribes &&
        aim_.judges(step.call) && !step.references.empty() && aim_.kind != Kind::kCrash)
      draft_.body.add(fmt::format("print_build_log({})",
                                  draft_.expression_for(step.references.front(), "cl_program")));
    if (is_race() && &step == aimed_at_.front())
      draft_.body.add(fmt::format("CHECK(clFlush({}))", queue_of(step)));
    if (step.host.empty()) return;
    const HostUse& use = step.host.front();
    if (aim_.has_rule("host-memory-changed-during-copy"))
      draft_.body.add(
          {.text = fmt::format("memset({}, 0xff, {})", host_.existing(use.address), use.size_bytes),
           .comment = "The program changed that memory, with no wait."});
    if (aim_.has_rule("host-memory-freed-during-copy"))
      draft_.body.add(
          {.text = host_.release(use), .comment = "The program freed that memory, with no wait."});
  }

  std::string given(const api::Type& type, uint64_t handle) override {
    if (type.name == "cl_platform_id") return platform(name_of_platform(handle));
    if (type.name != "cl_device_id") return {};
    const read::Value facts = opencl::device_facts(aim_.process(), handle);
    if (!facts) return {};
    Variable*& variable = devices_[handle];
    if (variable == nullptr) {
      const std::string owner = platform(facts["platform"].text());
      variable = &draft_.body.declare("cl_device_id", "device");
      variable->is_read = true;
      draft_.body.add_to_start(
          {fmt::format("pick_device({}, {})", owner, c_string(trimmed(facts["name"].text()))),
           variable});
    }
    return variable->name;
  }

  std::string stand_in(const Step& step, const api::Parameter& parameter) override {
    const model::Operation& call = step.call;
    if (is_callback(parameter) && call.has(Word::kNotifies)) return {};
    if (is_callback(parameter) && aim_.names(call) && aim_.has_rule("died-inside-call"))
      draft_.missing.push_back(fmt::format(
          "The program may have died in its own callback, {}, whose code no trace holds.",
          Draft::title_of(step, parameter.name)));
    if (is_callback(parameter) && call.role() == Role::kBuilds)
      draft_.caveats.emplace_back(
          "The program built with a callback of its own. This one waits for the build instead.");
    if (is_callback(parameter)) return "NULL";
    // With no callback, it is the mistake.
    if (parameter.name == "user_data") return call["pfn_notify"].is_null() ? "zeros(1)" : "NULL";
    if (parameter.name == "pattern") return host_.contents_for(step, call["pattern_size"].number());
    if (parameter.name == "fill_color") return host_.contents_for(step, 16);
    if (parameter.name != "il" && parameter.name != "binaries") return {};
    const uint64_t size_bytes =
        parameter.name == "il" ? call["length"].number() : call["lengths"].item(0).number();
    if (call.state == read::Call::State::kNeverReturned) {
      draft_.missing.push_back(
          fmt::format("The compiled code that {} was given is not in the trace, since data is kept "
                      "only when a call returns.",
                      step.function->declaration.name()));
    } else if (upload_of(call).data.size() != size_bytes) {
      draft_.missing.push_back(fmt::format(
          "The compiled code that {} was given is not in the trace. `gputrace {} --keep-data` "
          "keeps it, up to 16 MiB.",
          step.function->declaration.name(),
          aim_.process().is_shared() && call.notes()[format::kUploadNote] ? "share" : "run"));
    }
    std::string code = host_.contents_for(step, size_bytes, "program");
    if (parameter.name == "il") return code;
    draft_.caveats.emplace_back(
        "The program loaded a binary, which only the traced driver can run.");
    return fmt::format(
        "(const unsigned char*[]){{{}}}",
        joined(std::vector(std::max<size_t>(call["lengths"].items().size(), 1), "(void*)" + code)));
  }

  std::string look_up(const Function& function) override {
    const api::Declaration& declaration = function.declaration;
    if (declaration.annotations.has("node")) return {};
    return fmt::format("look_up({}, \"{}\")", platform({}), declaration.symbol);
  }

  std::string wait_for(const Step& command) override {
    const std::string queue = queue_of(command);
    return queue.empty() ? "" : fmt::format("CHECK(clFinish({}))", queue);
  }

  std::string zero(const Step& maker, const std::string& variable) override {
    const model::Operation& call = maker.call;
    if (aim_.has_rule("cl-buffer-never-written") ||
        (aim_.kind == Kind::kOverrun && outputs_.contains(maker.id)))
      return {};
    if (const std::optional<opencl::Image> image = opencl::Image::of(call))
      return fmt::format("zero_pixels({}, {})", variable, fmt::join(image->extent, ", "));
    if (call.signature->subject_type != nullptr)
      return call.size_bytes == 0 ? "" : fmt::format("zero({})", variable);
    return fmt::format(
        "zero_shared({}, {}, {})",
        maker.references.empty() ? "NULL" : draft_.name_of(maker.references.front().object),
        variable, call.size_bytes);
  }

  std::string is_unfinished(const Step& poll, const std::string& /*call*/) override {
    return fmt::format(
        "execution_status({}) > CL_COMPLETE",
        poll.references.empty() ? "NULL" : draft_.name_of(poll.references.front().object));
  }

  void let_go() override {
    std::set<ObjectId> held;
    for (const Part& part : draft_.slice.parts) {
      const Step& step = *part.step;
      if (step.call.is_any({"clCreateUserEvent"}))
        held.emplace(step.id, step.call.subject().number());
      if (step.call.has(Word::kCompletes) && !step.references.empty())
        held.erase(step.references.front().object);
    }
    for (const ObjectId& event : held)
      draft_.body.add(
          fmt::format("CHECK(clSetUserEventStatus({}, CL_COMPLETE))", draft_.name_of(event)));
  }

  bool conclude() override {
    const Step& last = *aimed_at_.back();
    if (is_race()) return conclude_race(last), true;
    if (aim_.kind == Kind::kLateFailure && last.call.role() == Role::kLaunches) {
      draft_.body.add(fmt::format("cl_int waited = clFinish({}), ended = execution_status({})",
                                  queue_of(last), event_of(last)));
      draft_.body.add("status = waited != 0 ? waited : ended");
      draft_.body.add("return fails_too(\"The kernel\")");
      return true;
    }
    if (outputs_.empty() || (aim_.kind != Kind::kOverrun && aim_.kind != Kind::kNan)) return false;
    if (last.call.role() != Role::kLaunches)
      draft_.caveats.push_back(fmt::format(
          "No trace has the size of the host's blocks, so this cannot show {} writing past one.",
          last.function->declaration.name()));
    std::vector<std::string> counts;
    for (const auto& [id, memory] : outputs_) {
      const std::string name = draft_.name_of(memory.object);
      counts.push_back(
          aim_.kind == Kind::kOverrun
              ? fmt::format("stray_bytes(\"{0}\", {0})", name)
              : fmt::format("inspect(\"{0}\", {0}, {1})", name, draft_.element_of(memory.storage)));
    }
    const std::string_view deed =
        aim_.kind == Kind::kOverrun ? "wrote outside a buffer" : "left a NaN or an infinity";
    draft_.body.add(fmt::format("size_t wrong = {}", counts.front()));
    for (const std::string& count : std::span(counts).subspan(1))
      draft_.body.add("wrong += " + count);
    draft_.body.add(
        fmt::format("if (wrong == 0) return conclude(0, \"No kernel {} here.\")", deed));
    draft_.body.add(
        fmt::format("return conclude(1, \"A kernel that clEnqueueNDRangeKernel launched {}, as in "
                    "the trace.\")",
                    deed));
    return true;
  }

  [[nodiscard]] std::string includes() const override {
    return "#define CL_TARGET_OPENCL_VERSION 300\n#define CL_USE_DEPRECATED_OPENCL_1_0_APIS\n"
           "#include <CL/cl.h>\n#include <CL/cl_egl.h>\n#include <CL/cl_ext.h>\n#include "
           "<CL/cl_gl.h>\n";
  }
  [[nodiscard]] std::string_view helpers() const override { return opencl_helpers(); }
  [[nodiscard]] std::string_view usage() const override { return "[PLATFORM [DEVICE]]"; }
  [[nodiscard]] std::string make_variables() const override { return "LDLIBS += -lOpenCL\n"; }
  [[nodiscard]] std::string traced_on() const override {
    std::vector<std::string> devices;
    devices.reserve(devices_.size());
    for (const auto& [handle, variable] : devices_)
      devices.push_back(opencl::with_driver(opencl::device_facts(aim_.process(), handle)));
    if (devices.empty() && !aim_.process().facts("opencl_device").empty())
      devices.push_back(opencl::with_driver(aim_.process().facts("opencl_device").front()));
    return listed(devices, 2);
  }

 private:
  [[nodiscard]] bool is_race() const {
    return aim_.kind == Kind::kRace && aimed_at_.size() == 2 &&
           std::ranges::all_of(aimed_at_,
                               [](const Step* step) { return step->call.has(Word::kSignals); });
  }

  // That answer is written through pointers that the caller gives.
  std::string room_for_binaries(const Step& step) {
    const uint64_t count = std::clamp<uint64_t>(
        step.call["param_value_size"].number() / sizeof(void*), 1, kMostDevices);
    // PoCL makes the binaries only when it is asked for their sizes, as any program does first.
    if (!step.references.empty())
      draft_.body.add(
          fmt::format("clGetProgramInfo({0}, CL_PROGRAM_BINARY_SIZES, {1}, zeros({1}), NULL)",
                      draft_.expression_for(step.references.front(), "cl_program"),
                      kMostDevices * sizeof(size_t)));
    return fmt::format("(void*[]){{{}}}",
                       joined(std::vector<std::string>(count, "zeros(1 << 28)")));
  }

  void conclude_race(const Step& later) {
    const std::string_view first = aimed_at_.front()->function->declaration.name();
    const std::string_view second = later.function->declaration.name();
    draft_.body.add(fmt::format("conclude_after({}, 0, \"This driver kept {} behind {}.\")",
                                kSecondsToOvertake, second, first));
    draft_.body.add(fmt::format("CHECK(clWaitForEvents(1, &{}))", event_of(later)));
    draft_.body.add(fmt::format(
        "return conclude(1, \"{} ran ahead of the earlier {}: they race.\")", second, first));
  }

  std::string queue_of(const Step& command) {
    const Reference* queue =
        command.call.queue ? command.reference(command.call.queue->handle) : nullptr;
    return queue == nullptr ? "" : draft_.expression_for(*queue, "cl_command_queue");
  }
  std::string event_of(const Step& command) {
    return draft_.name_of(
        {command.id, command.call.succeeded() ? command.call.signalled_event : 0});
  }

  // Drivers list them in different orders.
  bool make_kernels_by_name(const Step& maker) {
    std::map<uint64_t, std::string_view> names;
    for (const Part& part : draft_.slice.parts) {
      for (const Reference& kernel : part.step->references) {
        if (kernel.object.first == maker.id) names[kernel.word] = kernel.name;
      }
    }
    if (maker.references.empty() ||
        std::ranges::any_of(names, [](const auto& each) { return each.second.empty(); }))
      return false;
    for (const auto& [handle, name] : names) {
      draft_.body.add({fmt::format("CHECKED(clCreateKernel({}, {}, &status))",
                                   draft_.name_of(maker.references.front().object), c_string(name)),
                       &draft_.variable_for(
                           maker, static_cast<size_t>(maker.call.signature->subject), handle)});
    }
    return true;
  }

  [[nodiscard]] std::string_view name_of_platform(uint64_t handle) const {
    const read::Process& process = aim_.process();
    for (const read::Value& known : process.facts("opencl_platform")) {
      if (known["handle"].number() == handle) return known["name"].text();
    }
    std::string_view name;
    read::for_each_call(std::array{&process}, read::Order::kEntry, [&](const read::Call& call) {
      if (name.empty() && call.is_any({"clGetDeviceIDs"}) && call["platform"].number() == handle)
        name = opencl::device_facts(process, call["devices"].item(0).number())["platform"].text();
    });
    return name;
  }

  std::string platform(std::string_view name) {
    if (name.empty() && !platforms_.empty()) return platforms_.begin()->second->name;
    if (name.empty()) name = aim_.process().fact("opencl_device")["platform"].text();
    Variable*& variable = platforms_[name];
    if (variable == nullptr) {
      variable = &draft_.body.declare("cl_platform_id", "platform");
      variable->is_read = true;
      draft_.body.add_to_start(
          {fmt::format("pick_platform({})", c_string(trimmed(name))), variable});
    }
    return variable->name;
  }

  Draft& draft_;
  HostMemory& host_;
  const Aim& aim_;
  std::vector<const Step*> aimed_at_;
  std::map<uint64_t, Reference>
      outputs_;  // The plain buffers that those may write, by their makers.
  std::map<std::string_view, Variable*> platforms_;  // By name.
  std::map<uint64_t, Variable*> devices_;
};

}  // namespace

std::unique_ptr<Dialect> opencl_dialect(Draft& draft, HostMemory& host) {
  return std::make_unique<OpenCl>(draft, host);
}

}  // namespace gputrace::repro
