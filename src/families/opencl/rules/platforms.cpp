// Finding a platform and a device, and asking about them.
#include "families/opencl/evidence.h"
#include "installation/libraries.h"

namespace gputrace::opencl {
namespace {

constexpr std::string_view kDriverHelp =
    "install the OpenCL driver for your GPU, or pocl-opencl-icd to run on the CPU; in a container, "
    "pass the GPU and its .icd file in";

bool found_no_platform(const Case& c) { return c.status_is({"CL_PLATFORM_NOT_FOUND_KHR"}); }

std::string vendor_folder(const read::Process& process) {
  for (const std::string_view name : {"OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"}) {
    if (const std::string_view folder = process.variable(name).value_or(""); !folder.empty())
      return fmt::format("{} (set by {})", folder, name);
  }
  return "/etc/OpenCL/vendors";
}

Verdict no_vendor_file(const Case& c) {
  if (!found_no_platform(c) || !c.process().facts("opencl_vendor").empty()) return std::nullopt;
  const std::string folder = vendor_folder(c.process());
  return Reason{.why = fmt::format("no OpenCL driver is registered: the loader looks for .icd "
                                   "files in {}, and there are none",
                                   folder),
                .help = (folder.ends_with(')') ? "correct or unset that variable, or " : "") +
                        std::string(kDriverHelp)};
}

bool is_loaded(const read::Process& process, std::string_view library) {
  return std::ranges::any_of(process.modules(), [&](const auto& entry) {
    return model::stem_of(entry.second.path) == model::stem_of(library) ||
           model::stem_of(entry.second.loader_name) == model::stem_of(library);
  });
}

std::string describe_vendor(const read::Process& process, const Value& vendor) {
  const std::string_view library = vendor["library"].text();
  std::string text =
      fmt::format("{} names {}", vendor["file"].text(), library.empty() ? "no library" : library);
  for (const model::FailedLoad& load : model::failed_loads(process)) {
    if (model::stem_of(load.name) == model::stem_of(library) && !load.error.empty())
      return fmt::format("{} ({})", text, load.error);
  }
  return text;
}

Verdict driver_without_device(const Case& c) {
  if (!found_no_platform(c)) return std::nullopt;
  std::vector<std::string> loaded;
  for (const Value& vendor : c.process().facts("opencl_vendor")) {
    if (!vendor["library"].text().empty() && is_loaded(c.process(), vendor["library"].text()))
      loaded.push_back(describe_vendor(c.process(), vendor));
  }
  if (loaded.empty()) return std::nullopt;
  std::vector<std::string> barred;
  for (const Value& node : c.process().facts("device_node")) {
    if (node["usable"].number() == 0) barred.emplace_back(node["path"].text());
  }
  const std::string nodes = c.process().facts("device_node").empty()
                                ? "; there is no GPU device node under /dev"
                            : barred.empty() ? ""
                                             : "; this user may not open " + listed(barred);
  return likely(
      {.why = fmt::format("{}, which was loaded but offered no platform{}", listed(loaded), nodes),
       .help = "check that the GPU's kernel driver is loaded, and that its device nodes are there "
               "and open to this user (often the video or render group)"});
}

Verdict driver_not_loaded(const Case& c) {
  if (!found_no_platform(c)) return std::nullopt;
  std::vector<std::string> vendors;
  for (const Value& vendor : c.process().facts("opencl_vendor"))
    vendors.push_back(describe_vendor(c.process(), vendor));
  return likely(
      {.why = fmt::format("no registered OpenCL driver could be loaded: {}", listed(vendors)),
       .help = "install that library and whatever it needs (ldd lists them), or put its full path "
               "in the .icd file"});
}

bool asks_for_devices(const Case& c) {
  return c.is_any({"clGetDeviceIDs", "clCreateContextFromType"});
}

Verdict type_is_invalid(const Case& c) {
  constexpr uint64_t kKnownBits = 0x1f;
  const uint64_t type = c["device_type"].number();
  if (!asks_for_devices(c) || (type & CL_DEVICE_TYPE_ALL) == CL_DEVICE_TYPE_ALL ||
      (type != 0 && (type & ~kKnownBits) == 0))
    return std::nullopt;
  return wrong("device_type", "not a type",
               fmt::format("the device type is {:#x}, which is not a CL_DEVICE_TYPE_* value", type),
               "pass CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_CPU or CL_DEVICE_TYPE_ALL");
}

Verdict no_device_of_type(const Case& c) {
  if (!asks_for_devices(c) || !c.status_is({"CL_DEVICE_NOT_FOUND"})) return std::nullopt;
  std::vector<std::string> devices;
  for (const Value& device : c.process().facts("opencl_device")) {
    const uint64_t type = device["type"].number() & ~uint64_t{1};
    devices.push_back(fmt::format("{} ({}{}{})", name_of(device),
                                  enumerator_name("cl_device_type", type),
                                  device["platform"] ? " on " : "", device["platform"].text()));
  }
  return wrong("device_type", "none here",
               fmt::format("the platform has no device of type {}{}{}",
                           model::name_in(c.call, "device_type"),
                           devices.empty() ? "" : "; the devices seen are ", listed(devices)),
               "try every platform, or ask for CL_DEVICE_TYPE_ALL; if a GPU is missing from clinfo "
               "-l, install its OpenCL driver");
}

Verdict platform_is_null(const Case& c) {
  if (!c.status_is({"CL_INVALID_PLATFORM"})) return std::nullopt;
  const bool is_direct = static_cast<bool>(c["platform"]);
  if (is_direct ? !c["platform"].is_null()
                : property_in(c["properties"], CL_CONTEXT_PLATFORM).value_or(0) != 0)
    return std::nullopt;
  return wrong(is_direct ? Key("platform") : Key("properties"), "no platform",
               "no platform was named, and this loader does not choose one by itself",
               "pass a platform from clGetPlatformIDs, for a context as CL_CONTEXT_PLATFORM");
}

Verdict no_room_for_list(const Case& c) {
  if (!c.is_any({"clGetPlatformIDs", "clGetDeviceIDs", "clGetSupportedImageFormats"}) ||
      !c.status_is({"CL_INVALID_VALUE"}) || !c["num_entries"].is_null())
    return std::nullopt;
  const size_t list = c.call.signature->result_index() - 2;
  if (c.call.at(static_cast<int>(list)).is_null()) return std::nullopt;
  return wrong(
      "num_entries", "zero",
      fmt::format("num_entries is 0, although {} is not null",
                  c.call.signature->declaration.parameters[list].name),
      "pass the length of the array; if it came from an earlier count, check that for zero");
}

const api::Enumerator* query_of(const Case& c) {
  const int position = c.call.signature->declaration.index_of("param_name");
  const api::Type* type =
      position < 0 ? nullptr : c.call.signature->types[static_cast<size_t>(position)];
  return type == nullptr ? nullptr : type->enumerator(c["param_name"].signed_number());
}

bool is_refused_query(const Case& c) {
  return c["param_value_size_ret"] && c.status_is({"CL_INVALID_VALUE"});
}

// Zero if the trace does not say.
uint64_t answer_bytes(const Case& c, const api::Enumerator& query) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kRecorded = {
      {{"CL_DEVICE_NAME", "name"},
       {"CL_DEVICE_VENDOR", "vendor"},
       {"CL_DEVICE_VERSION", "version"},
       {"CL_DRIVER_VERSION", "driver_version"},
       {"CL_DEVICE_EXTENSIONS", "extensions"}}};
  for (const auto& [name, key] : kRecorded) {
    if (const Value text = device_of(c)[key]; text && query.name == name)
      return text.text().size() + 1;
  }
  if (query.answer_is_array) return 0;
  const api::Type* type = api::built_in_catalog().type(query.answer_type);
  const std::string& base = type == nullptr ? query.answer_type : type->base;
  if (base.ends_with("32")) return 4;
  return base.ends_with("64") ? 8 : c.process().header().pointer_bytes;
}

bool is_extension_query(const Case& c) {
  constexpr uint64_t kFirstExtension = 0x2000;
  const api::Enumerator* query = query_of(c);
  return query == nullptr || c["param_name"].number() >= kFirstExtension ||
         query->name == "CL_DEVICE_HALF_FP_CONFIG";
}

Verdict answer_does_not_fit(const Case& c) {
  if (!is_refused_query(c) || is_extension_query(c) || c["param_value"].is_null())
    return std::nullopt;
  const api::Enumerator& query = *query_of(c);
  const uint64_t needed = answer_bytes(c, query);
  const uint64_t room = c["param_value_size"].number();
  if (needed == 0 ? !query.answer_is_array : room >= needed) return std::nullopt;
  const Reason reason =
      wrong("param_value_size", "too small",
            fmt::format("the answer to {} {}, and the program left room for {}", query.name,
                        needed == 0 ? "varies in length" : "takes " + exact_bytes(needed),
                        exact_bytes(room)),
            "ask for the size first, with a null param_value, and then for the answer");
  return needed == 0 ? likely(reason) : mistake(reason);
}

Verdict query_is_unknown(const Case& c) {
  if (!is_refused_query(c)) return std::nullopt;
  const Value device = device_of(c);
  return likely(wrong(
      "param_name", "not answered",
      fmt::format("the driver does not know the query {}{}", model::name_in(c.call, "param_name"),
                  device["version"] ? fmt::format("; {} is {}", name_of(device),
                                                  in_quotes(device["version"].text()))
                                    : ""),
      "ask only if the device has the version or the extension that defines the query"));
}

const RuleSet kInstallationRules(
    kOpenCl, Priority::kInstallation,
    {
        {.id = "cl-no-platform",
         .explanation = "libOpenCL is only a loader. It finds drivers through the .icd files in "
                        "/etc/OpenCL/vendors, or in the folder that OCL_ICD_VENDORS names, and "
                        "there were none.",
         .failed = no_vendor_file},
        {.id = "cl-driver-without-device",
         .explanation = "An OpenCL driver was loaded but offered no platform. Most do that when "
                        "they cannot reach their GPU.",
         .failed = driver_without_device},
        {.id = "cl-driver-not-loaded",
         .explanation = "Each .icd file names a driver's library. The loader silently skips one "
                        "that is missing or lacks a dependency, as after removing a driver.",
         .failed = driver_not_loaded},
    });

const RuleSet kRules(
    kOpenCl, Priority::kArguments,
    {
        {.id = "cl-device-type-invalid",
         .explanation = "A device type is one or more CL_DEVICE_TYPE_* bits.",
         .failed = type_is_invalid},
        {.id = "cl-no-device-of-type",
         .explanation = "Each platform is one vendor's driver, and has only that vendor's devices. "
                        "The first platform need not be the one with the GPU.",
         .failed = no_device_of_type},
        {.id = "cl-platform-null",
         .explanation = "What a null platform means is up to the loader, and some refuse it.",
         .failed = platform_is_null},
        {.id = "cl-list-without-room",
         .explanation = "A call that lists platforms, devices or formats was given an array and "
                        "told that its length is zero.",
         .failed = no_room_for_list},
        {.id = "cl-query-answer-too-large",
         .explanation = "A clGet...Info call fails if its answer does not fit in param_value_size "
                        "bytes. Many answers are a size_t or a cl_ulong, not an int.",
         .failed = answer_does_not_fit},
        {.id = "cl-query-unknown",
         .explanation = "A driver refuses a query from an extension that it lacks, or from a later "
                        "version of OpenCL than its own.",
         .failed = query_is_unknown},
    });

}  // namespace
}  // namespace gputrace::opencl
