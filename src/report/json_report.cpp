#include <fmt/format.h>

#include "diagnose/last_words.h"
#include "diagnose/quotations.h"
#include "dump/fault.h"
#include "installation/libraries.h"
#include "installation/wheels.h"
#include "model/activity.h"
#include "model/hazards/hazard.h"
#include "model/launch.h"
#include "report/environment.h"
#include "report/json.h"
#include "report/prose.h"
#include "symbols/names.h"

namespace gputrace::report {
namespace {

using Kind = read::Ending::Kind;

constexpr int kSchema = 1;

Json call_json(const Report& report, const model::CallInContext& seen) {
  return to_json(seen, report.symbols, report.run.started_ns());
}

Json facts_json(const read::Process& process, std::string_view topic) {
  return list_of(process.facts(topic),
                 [](const auto& fact) { return to_json(model::decode_plain(fact)); });
}

Json ending_json(const Report& report, const read::Ending& ending) {
  constexpr std::array kKinds = {"unknown", "exit", "signal", "assertion", "running"};
  Json json = {{"kind", kKinds.at(static_cast<size_t>(ending.kind))},
               {"message", describe_ending(report, ending)}};
  if (ending.process == nullptr) return json;
  json["pid"] = ending.process->pid();
  if (ending.thread != 0) json["thread"] = ending.thread;
  if (ending.kind == Kind::kExit) json["status"] = ending.status;
  if (ending.signal != 0)
    json.update({{"signal", ending.signal}, {"signal_name", read::signal_name(ending.signal)}});
  if (ending.details["address"])
    json["address"] = fmt::format("{:#x}", ending.details["address"].number());
  for (const char* key : {"text", "file", "line", "function"}) {
    if (ending.details[key]) json[key] = to_json(model::decode_plain(ending.details[key]));
  }
  if (const auto exception = diagnose::Exception::of(ending)) {
    json["exception"] = {{"language", exception->language},
                         {"type", exception->type},
                         {"text", exception->text},
                         {"cause", text_or_null(exception->cause)},
                         {"uncaught", exception->is_uncaught}};
  }
  if (ending.replaced_by_exec) json["replaced_by_exec"] = true;
  json["stack"] = to_json(report.symbols.frames(*ending.process, ending.stack));
  return json;
}

Json buffer_json(const Report& report, const model::Buffer& buffer) {
  return {{"kind", buffer.noun},
          {"size_bytes", buffer.size_bytes},
          {"offset_bytes", buffer.offset_bytes},
          {"made_by", buffer.made_by.name()},
          {"place", report.symbols.location(buffer.made_by)},
          {"released", buffer.released_by.has_value()}};
}

Json hazard_json(const Report& report, const model::Hazard* hazard) {
  if (hazard == nullptr) return nullptr;
  std::optional<model::Buffer> buffer = hazard->buffer;
  if (buffer) buffer->offset_bytes = hazard->bytes.start;
  const bool is_counted =
      hazard->bytes.width != 0 && (hazard->earlier.is_certain || hazard->later.is_certain);
  return {{"buffer", buffer ? buffer_json(report, *buffer) : Json()},
          {"size_bytes", is_counted ? Json(hazard->bytes.size_bytes()) : Json()},
          {"count", hazard->count}};
}

Json argument_json(const Report& report, const model::KernelArgument& argument) {
  constexpr std::array kKinds = {"unknown", "value", "pointer", "local", "struct"};
  const model::KernelParameter& parameter = argument.parameter;
  const bool is_known = !parameter.is_stand_in();
  Json json = {{"index", argument.index},
               {"name", text_or_null(is_known ? parameter.name : "")},
               {"declaration", text_or_null(is_known ? parameter.text : "")},
               {"kind", kKinds.at(static_cast<size_t>(argument.kind))},
               {"value", nullptr},
               {"buffer", nullptr}};
  using enum model::KernelArgument::Kind;
  if (argument.kind == kValue) json["value"] = to_json(argument.value);
  if (argument.kind == kLocal) json["value"] = argument.bits;
  if (argument.kind == kPointer && argument.bits != 0)
    json["value"] = fmt::format("{:#x}", argument.bits);
  if (argument.buffer) json["buffer"] = buffer_json(report, *argument.buffer);
  return json;
}

Json launch_json(const Report& report, const model::Launch* launch) {
  if (launch == nullptr) return nullptr;
  return {{"kernel", text_or_null(model::kernel_name(launch->call.kernel))},
          {"place", locate_call(report, launch->call)},
          {"arguments", list_of(launch->arguments,
                                [&](const auto& each) { return argument_json(report, each); })}};
}

Json dump_json(const dump::Fault& fault) {
  const auto triple = [](const auto& numbers) { return numbers.empty() ? Json() : Json(numbers); };
  const bool has_exception = fault.exception != 0;
  return {{"path", fault.path},
          {"exception", has_exception ? Json(fault.kind().name) : Json()},
          {"exception_code", fault.exception},
          {"device", fault.device},
          {"kernel", text_or_null(symbols::demangle(fault.kernel))},
          {"grid_size", triple(fault.grid_size)},
          {"block_size", triple(fault.block_size)},
          {"block", triple(fault.block)},
          {"thread", triple(fault.thread)},
          {"threads", fault.thread_count},
          {"exact", has_exception && fault.is_exact},
          {"stack", to_json(fault.frames)}};
}

Json finding_json(const Report& report, const diagnose::Finding& finding) {
  return {{"rule", finding.rule},
          {"confidence",
           finding.reason.confidence == diagnose::Confidence::kConfirmed ? "confirmed" : "likely"},
          {"message", finding.message()},
          {"help", finding.reason.help},
          {"count", finding.count},
          {"pid", finding.ending.process->pid()},
          {"ranks", finding.ranks},
          {"victims", finding.victims},
          {"excerpt", finding.reason.excerpt},
          {"consequences", consequences(report, finding)},
          {"call", finding.culprit ? call_json(report, *finding.culprit) : Json()},
          {"other", finding.other ? call_json(report, *finding.other) : Json()},
          {"hazard", hazard_json(report, finding.reason.hazard.get())},
          {"launch", launch_json(report, finding.reason.launch.get())},
          {"core_dump", finding.reason.dump ? dump_json(*finding.reason.dump) : Json()},
          {"suspects",
           list_of(finding.suspects, [&](const auto& each) { return call_json(report, each); })}};
}

Json job_json(const diagnose::Job& job) {
  constexpr std::array kParts = {"cause", "victim", "other"};
  if (job.ranks.empty()) return nullptr;
  return {{"summary", text_or_null(job.summary)},
          {"unseen_ranks", job.unseen_ranks},
          {"ranks", list_of(job.ranks, [&](const diagnose::Job::Rank& rank) {
             return Json{{"rank", rank.number},
                         {"pid", rank.process->pid()},
                         {"host", rank.process->host()},
                         {"part", kParts.at(static_cast<size_t>(rank.part))},
                         {"state", rank.state}};
           })}};
}

Json python_json(const read::Process& process) {
  if (!process.fact("python")) return nullptr;
  Json json = {{"version", process.fact("python")["version"].text()}, {"packages", Json::object()}};
  for (const model::Wheel& wheel : model::wheels_in_use(process))
    json["packages"][wheel.name] = wheel.version;
  return json;
}

Json environment_json(const Report& report) {
  const read::Process* process = main_process(report);
  if (process == nullptr) return nullptr;
  Json json = {{"system", to_json(model::decode_plain(process->fact("system")))},
               {"device_nodes", facts_json(*process, "device_node")},
               {"cuda_devices", facts_json(*process, "cuda_device")},
               {"opencl_devices", facts_json(*process, "opencl_device")},
               {"cards", facts_json(*process, "card")},
               {"opencl_platforms", facts_json(*process, "opencl_platform")},
               {"opencl_vendors", facts_json(*process, "opencl_vendor")},
               {"variables", Json::object()}};
  for (const char* list : {"libraries", "failed_loads", "gpu_code", "modules"})
    json[list] = Json::array();
  const read::Module* driver = model::cuda_driver(*process);
  json["cuda_driver_level"] = text_or_null(driver == nullptr ? "" : driver->version);
  json["python"] = python_json(*process);
  for (const auto& [name, value] : process->variables())
    json["variables"][std::string(name)] = value;
  for (const model::Library& library : model::gpu_libraries(*process))
    json["libraries"].push_back(
        {{"path", library.module->path}, {"version", text_or_null(library.version)}});
  for (const model::FailedLoad& load : model::failed_loads(*process))
    json["failed_loads"].push_back({{"name", load.name},
                                    {"error", text_or_null(load.error)},
                                    {"plugin", text_or_null(load.plugin.name)}});
  for (const GpuCode& code : gpu_code(*process, report.symbols))
    json["gpu_code"].push_back({{"path", code.module->path}, {"targets", code.targets}});
  for (const auto& [id, module] : process->modules()) {
    const std::span build_id(reinterpret_cast<const uint8_t*>(module.build_id.data()),
                             module.build_id.size());
    json["modules"].push_back(
        {{"path", module.path},
         {"build_id", text_or_null(fmt::format("{:02x}", fmt::join(build_id, "")))}});
  }
  return json;
}

Json activity_json(const Report& report) {
  const read::Process* process = main_process(report);
  if (process == nullptr) return nullptr;
  const model::ActivitySummary summary = model::summarise_activity(*process);
  return {{"recorded", summary.was_recorded},
          {"records", summary.records},
          {"dropped", summary.dropped},
          {"message", summary.text}};
}

void write_json(const Report& report, std::FILE* stream) {
  constexpr std::array kVerdicts = {"fault", "no_gpu_fault", "nothing_recorded"};
  const diagnose::Diagnosis& diagnosis = report.diagnosis;
  Json json = {{"schema", kSchema},
               {"verdict", kVerdicts.at(static_cast<size_t>(diagnosis.verdict))},
               {"culprit",
                diagnosis.culprit() == nullptr ? Json() : call_json(report, *diagnosis.culprit())},
               {"ending", ending_json(report, diagnosis.ending)},
               {"gpu_used", diagnosis.did_work},
               {"calls", report.run.call_count()},
               {"lost_calls", report.run.lost_calls()}};
  for (const char* list : {"findings", "harmless", "processes", "other_runs", "core_dumps"})
    json[list] = Json::array();
  for (const diagnose::Finding& finding : diagnosis.findings)
    json["findings"].push_back(finding_json(report, finding));
  for (const diagnose::SetAside& failure : diagnosis.harmless) {
    const read::Call& call = failure.first.call;
    json["harmless"].push_back({{"function", call.name()},
                                {"status", call.status},
                                {"status_name", text_or_null(call.status_name())},
                                {"count", failure.count},
                                {"why", failure.why},
                                {"place", locate_call(report, call)}});
  }
  for (const read::Ending& ending : diagnosis.endings) {
    const read::Process& process = *ending.process;
    json["processes"].push_back({{"pid", process.pid()},
                                 {"host", process.host()},
                                 {"rank", process.rank() ? Json(*process.rank()) : Json()},
                                 {"command", process.command()},
                                 {"file", process.file().name()},
                                 {"calls", process.call_count()},
                                 {"ending", ending_json(report, ending)}});
  }
  for (const read::OtherRun& other : report.run.others)
    json["other_runs"].push_back(
        {{"file", other.file}, {"command", other.command}, {"start_unix_ns", other.started_ns}});
  for (const auto& file : report.run.files) {
    for (const read::Value& fact : file->facts(dump::kTopic))
      json["core_dumps"].push_back(dump_json(dump::Fault::from_fact(fact)));
  }
  json["start_unix_ns"] = report.run.started_ns();
  if (const read::Value kept = diagnose::kept_stderr(report.run))
    json["ending"]["stderr"] = kept.text();
  json["notes"] = json["leads"] = diagnosis.leads;
  for (const std::string& note : diagnosis.notes) json["notes"].push_back(note);
  json["job"] = job_json(diagnosis.job);
  json["suspicions"] = diagnosis.suspicions;
  json["not_seen"] = diagnosis.not_seen;
  json["gpu_activity"] = activity_json(report);
  json["environment"] = environment_json(report);
  json["warnings"] = warnings(report);
  std::fputs(serialize(json, 2).c_str(), stream);
}

const Format kFormat("json", Format::Audience::kOwner, write_json);

}  // namespace
}  // namespace gputrace::report
