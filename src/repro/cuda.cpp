#include "repro/dialect.h"
#include "repro/helpers.h"

namespace gputrace::repro {
namespace {

using model::Role;

struct Library {
  std::string_view name;
  std::string_view headers;
  std::string_view linked_as;
};

constexpr auto kLibraries = std::to_array<Library>({
    {"cuda", "cuda.h cudaProfiler.h", "cuda"},
    {"cudart", "cuda_runtime_api.h cuda_profiler_api.h", "cudart"},
    {"cublas", "cublas_v2.h cublasXt.h", "cublas"},
    {"cublaslt", "cublasLt.h", "cublasLt"},
    {"cudnn", "cudnn.h", "cudnn"},
    {"cufft", "cufft.h cufftXt.h", "cufft"},
    {"nvrtc", "nvrtc.h", "nvrtc"},
});

// Whether its name means another symbol, or none, to some C header that a reader may have.
bool is_hidden(const Function& function) {
  const api::Declaration& own = function.declaration;
  const std::string name(own.name());
  if (function.library->name == "cublas") {
    // Halves are only for C++, and the API with no handle has a header of its own.
    const bool has_handle =
        !own.parameters.empty() && own.parameters.front().type.ends_with("Handle_t");
    return name.starts_with("cublasH") || name.starts_with("cublasTS") ||
           (!has_handle && !own.annotations.has("as") &&
            !contains_any(name, {"Vector", "Matrix", "Property", "Status", "Logger"}));
  }
  const bool is_drivers = function.library->name == "cuda";
  for (const std::string_view version : {"", "_v2", "_v3", "_v4"}) {
    for (const std::string_view line :
         api::built_in_catalog().lines_for(name + std::string(version))) {
      const api::Declaration other = api::parse_declaration(line);
      if (other.name() != name || !other.annotations.releases().contains(function.release))
        continue;
      if (other.parameters.size() != own.parameters.size() ||
          (is_drivers && !version.empty() && !own.symbol.starts_with(name + "_v")))
        return true;
    }
  }
  return name == "cuGraphInstantiate";
}

class Cuda : public Dialect {
 public:
  explicit Cuda(Draft& draft) : draft_(draft) {}

  Changes before(const Part& part) override {
    const Step& step = *part.step;
    const model::Operation& call = step.call;
    // A capture may hold kernels that have no part in the failure.
    if (call.role() == Role::kLaunches && call.signature->kernel_parameter >= 0 &&
        !draft_.aim.names(call) && !draft_.aim.needs_contents()) {
      draft_.caveats.emplace_back("It leaves out the captured kernels, whose code no trace holds.");
      return {.arguments = {}, .callee = {}, .gate = {}, .is_replaced = true};
    }
    const bool is_drivers = step.function->library->name == "cuda";
    releases_[step.function->library] = step.function->release;
    used_.insert(step.function->library->name);
    is_per_thread_ = is_per_thread_ || call.has(Word::kPerThread);
    if (is_drivers && !has_started_ && !call.has(Word::kStarts) &&
        call.status_name() != "CUDA_ERROR_NOT_INITIALIZED")
      draft_.body.add("CHECK(cuInit(0))");
    has_started_ = has_started_ || is_drivers;
    if (call.has(Word::kSelects) || call.has(Word::kPushes)) return {};
    Selection wanted = step.selection;
    // The runtime had made a context, by the way.
    if (is_drivers && !wanted.context && call.owner.context != 0)
      wanted.device = std::max(call.owner.device, 0);
    if (wanted.key() != current_) select(wanted);
    if (is_drivers && wanted.device >= 0 && started_devices_.insert(wanted.device).second)
      draft_.body.add("CHECK(cudaFree(NULL))");
    return {};
  }

  void after(const Part& part) override {
    const Step& step = *part.step;
    if (step.call.has(Word::kPushes) && step.call.succeeded())
      current_ = {-1, {step.id, step.call.subject().number()}};
    if (step.call.is_any({"nvrtcCompileProgram"}) && draft_.aim.judges(step.call) &&
        !step.references.empty())
      draft_.body.add(
          fmt::format("print_compile_log({})", draft_.name_of(step.references.front().object)));
  }

  std::string given(const api::Type& /*type*/, uint64_t /*handle*/) override { return {}; }

  std::string stand_in(const Step& step, const api::Parameter& parameter) override {
    const model::Operation& call = step.call;
    const std::string title = Draft::title_of(step, parameter.name);
    if (call.role() == Role::kBuilds && is_one_of(parameter.name, "image code fatCubin data")) {
      draft_.missing.push_back(fmt::format("{} is a kernel's code, which no trace holds.", title));
      return "NULL";
    }
    if (call.role() != Role::kLaunches) return {};
    if (call.signature->kernel_parameter >= 0) return "NULL";
    if (parameter.name == "algo") {
      draft_.caveats.push_back(
          fmt::format("{} is not recorded, so the library chooses one here.", title));
      return "NULL";
    }
    if (parameter.type != "ptr") return {};
    if (!parameter.name.starts_with("alpha") && !parameter.name.starts_with("beta"))
      return parameter.name == "result" ? "zeros(16)" : "";
    draft_.caveats.emplace_back(
        "Scale factors such as alpha and beta are not recorded, and 1 stands for them.");
    const bool is_double =
        std::ranges::any_of(call.signature->meaning.clauses(), [&](const api::Clause& clause) {
          const api::Operand& element = clause[Word::kElement];
          return (element.type != nullptr
                      ? model::constant_name(*element.type, call.number_of(element))
                      : element.text)
              .ends_with("64F");
        });
    return is_double ? "(void*)(double[2]){1}" : "(void*)(float[4]){1}";
  }

  std::string look_up(const Function& function) override {
    const std::string& symbol = function.declaration.symbol;
    if (contains_any(symbol, {"GL", "VDPAU", "Graphics"}))
      draft_.missing.push_back(
          fmt::format("{} needs the program's graphics objects, which are not traced.", symbol));
    if (!is_hidden(function)) return {};
    const Library& library = *std::ranges::find(kLibraries, function.library->name, &Library::name);
    return fmt::format(R"(look_up("lib{}.so{}", "{}"))", library.linked_as,
                       library.name == "cuda" ? ".1" : "", symbol);
  }

  std::string wait_for(const Step& command) override {
    if (command.call.notes()["during_capture"]) return {};
    return is_by_driver(command) ? "CHECK(cuCtxSynchronize())" : "CHECK(cudaDeviceSynchronize())";
  }

  std::string zero(const Step& maker, const std::string& variable) override {
    const uint64_t size_bytes = maker.call.size_bytes;
    if (maker.call.signature->subject_type != nullptr || size_bytes == 0 ||
        maker.call.has(Word::kPooled))
      return {};
    if (maker.call.has(Word::kHost)) return fmt::format("memset({}, 0, {})", variable, size_bytes);
    return fmt::format("CHECK({}({}, 0, {}))", is_by_driver(maker) ? "cuMemsetD8" : "cudaMemset",
                       variable, size_bytes);
  }

  std::string is_unfinished(const Step& poll, const std::string& call) override {
    return fmt::format("{} == {}", call,
                       is_by_driver(poll) ? "CUDA_ERROR_NOT_READY" : "cudaErrorNotReady");
  }

  bool conclude() override {
    if (draft_.aim.kind != Aim::Kind::kLateFailure) return false;
    used_.insert("cudart");
    draft_.body.add("status = cudaDeviceSynchronize()");
    draft_.body.add("return fails_too(\"The work\")");
    return true;
  }

  [[nodiscard]] std::string includes() const override {
    std::string text = is_per_thread_ ? "#define CUDA_API_PER_THREAD_DEFAULT_STREAM\n" : "";
    for (const Library& library : kLibraries) {
      if (!used_.contains(library.name)) continue;
      // A wheel's headers may lack the rarer ones.
      const bool needs_all = std::ranges::any_of(draft_.slice.parts, [&](const Part& part) {
        const Function* function = part.step->function;
        return function != nullptr && function->library->name == library.name &&
               contains_any(function->declaration.symbol, {"Xt", "Profiler"});
      });
      for (const std::string_view header : split(library.headers)) {
        text += fmt::format("#include <{}>\n", header);
        if (!needs_all) break;
      }
    }
    return text;
  }
  [[nodiscard]] std::string_view helpers() const override { return cuda_helpers(); }
  [[nodiscard]] std::string_view usage() const override { return "[DEVICE]"; }

  [[nodiscard]] std::string make_variables() const override {
    std::string libraries;
    for (const Library& library : kLibraries) {
      if (used_.contains(library.name)) libraries += fmt::format(" -l{}", library.linked_as);
    }
    return fmt::format(
        "CUDA_HOME ?= /usr/local/cuda\nCPPFLAGS += -isystem $(CUDA_HOME)/include\n"
        "LDFLAGS += -L$(CUDA_HOME)/lib64 -L$(CUDA_HOME)/lib64/stubs -Wl,-rpath,$(CUDA_HOME)/lib64\n"
        "LDLIBS +={} -ldl\n",
        libraries);
  }

  [[nodiscard]] std::string traced_on() const override {
    std::vector<std::string> parts;
    for (const read::Value& device : draft_.aim.process().facts("cuda_device"))
      parts.emplace_back(device["name"].text());
    for (const auto& [library, release] : releases_) {
      if (release != 0) parts.push_back(fmt::format("{} {}", library->title, release / 100));
    }
    drop_repeats(parts);
    return listed(parts);
  }

 private:
  bool is_by_driver(const Step& step) {
    if (step.function->library->name == "cuda") return true;
    used_.insert("cudart");
    return false;
  }

  // One thread makes the calls of all, so it takes on the context of each in turn.
  void select(const Selection& wanted) {
    const bool had_context = current_.second != ObjectId();
    current_ = wanted.key();
    if (wanted.context || (wanted.device < 0 && had_context)) {
      draft_.body.add(
          fmt::format("CHECK(cuCtxSetCurrent({}))",
                      wanted.context ? draft_.name_of(wanted.context->object) : "NULL"));
    } else {
      used_.insert("cudart");
      draft_.body.add(fmt::format("CHECK(cudaSetDevice({}))", std::max(wanted.device, 0)));
    }
  }

  Draft& draft_;
  std::set<std::string_view> used_;
  std::map<const api::Library*, int> releases_;
  std::pair<int, ObjectId> current_ = Selection().key();
  std::set<int> started_devices_;
  bool has_started_ = false;
  bool is_per_thread_ = false;
};

}  // namespace

std::unique_ptr<Dialect> cuda_dialect(Draft& draft) { return std::make_unique<Cuda>(draft); }

}  // namespace gputrace::repro
