#include "families/opencl/steps.h"

namespace gputrace::testing::opencl {
namespace {

Step no_platform() { return {"clGetPlatformIDs", {}, -1001}; }

Step vendor() { return fact("opencl_vendor", {{"file", "gpu.icd"}, {"library", "libgpu.so"}}); }

Step list_devices(const Fields& fields, int status) {
  return with({"clGetDeviceIDs", {{"platform", 1}, {"device_type", 4}, {"num_entries", 1}}, status},
              fields);
}

Step ask(int query, int room) {
  return {"clGetDeviceInfo",
          {{"device", kDevice},
           {"param_name", query},
           {"param_value_size", room},
           {"param_value", kHost}},
          kBadValue};
}

Step context(const Fields& fields, int status) {
  return with({"clCreateContext", {{"num_devices", 1}, {"devices", list({kDevice})}}, status},
              fields);
}

Step queue(const Fields& fields, int status) {
  return with(in_context("clCreateCommandQueue", {{"device", kDevice}}, status), fields);
}

Step second_device(const char* platform) {
  return fact("opencl_device",
              {{"handle", kDevice + 1}, {"name", "Other"}, {"platform", platform}});
}

Step marker() { return enqueue("MarkerWithWaitList", {{"event", kEvent}}, 0); }
Step user_event() { return in_context("clCreateUserEvent", {{"result", kEvent}}); }
Step times() { return {"clGetEventProfilingInfo", {{"event", kEvent}}, -7}; }
Step set_event(int to, int status) {
  return {"clSetUserEventStatus", {{"event", kEvent}, {"execution_status", to}}, status};
}
Step profiling_queue() { return queue({{"properties", 2}, {"result", kQueue}}, 0); }

std::vector<RuleCase> platforms() {
  return {
      {.rule = "cl-no-platform",
       .evidence = {fact("system", {})},
       .fault = no_platform(),
       .says = {"/etc/OpenCL/vendors"},
       .near_miss = {.evidence = Steps{vendor()}},
       .is_only_likely = true},
      {.rule = "cl-driver-not-loaded",
       .evidence = {vendor()},
       .fault = no_platform(),
       .says = {"gpu.icd names libgpu.so"},
       .near_miss = {.evidence = Steps{}},
       .is_only_likely = true},
      {.rule = "cl-driver-without-device",
       .evidence = {vendor(), fact("module", {{"id", 1}, {"path", "/lib/libgpu.so"}})},
       .fault = no_platform(),
       .says = {"no GPU device node"},
       .near_miss = {.evidence = Steps{vendor()}},
       .is_only_likely = true},
      {.rule = "cl-device-type-invalid",
       .fault = list_devices({{"device_type", 0x40}}, -31),
       .says = {"0x40"},
       .near_miss = {.fields = {{"device_type", 6}}},
       .is_only_likely = true},
      {.rule = "cl-no-device-of-type",
       .evidence = device({{"type", 2}}),
       .fault = list_devices({}, -1),
       .says = {"CL_DEVICE_TYPE_GPU", "CL_DEVICE_TYPE_CPU"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
      {.rule = "cl-platform-null",
       .fault = list_devices({{"platform", 0}}, -32),
       .says = {"no platform was named"},
       .near_miss = {.fields = {{"platform", 1}}},
       .is_only_likely = true},
      {.rule = "cl-list-without-room",
       .fault = list_devices({{"num_entries", 0}, {"devices", kHost}}, kBadValue),
       .says = {"num_entries is 0"},
       .near_miss = {.fields = {{"num_entries", 1}}},
       .is_only_likely = true},
      {.rule = "cl-query-answer-too-large",
       .fault = ask(0x101f, 4),
       .says = {"CL_DEVICE_GLOBAL_MEM_SIZE takes 8"},
       .near_miss = {.fields = {{"param_value_size", 8}}}},
      {.rule = "cl-query-unknown",
       .fault = ask(0x1033, 8),
       .says = {"CL_DEVICE_HALF_FP_CONFIG"},
       .near_miss = {.status = -33},
       .is_only_likely = true},
  };
}

std::vector<RuleCase> contexts() {
  return {
      {.rule = "cl-api-too-new",
       .evidence = device({{"version", "OpenCL 1.1 made-up"}}),
       .fault = image({}, kBadOperation),
       .says = {"came with OpenCL 1.2"},
       .near_miss = {.evidence = device({{"version", "OpenCL 1.2"}})},
       .is_only_likely = true},
      {.rule = "cl-count-disagrees-with-list",
       .fault = enqueue("MarkerWithWaitList",
                        {{"num_events_in_wait_list", 1}, {"event_wait_list", nullptr}}, -57),
       .says = {"is 1, and event_wait_list is null"},
       .near_miss = {.fields = {{"event_wait_list", list({kEvent})}}}},
      {.rule = "cl-context-mismatch",
       .evidence = device() + Steps{context({{"result", kContext + 1}}, 0),
                                    buffer({{"context", kContext + 1}})},
       .fault = enqueue("ReadBuffer", {{"buffer", kBuffer}, {"size", 8}, {"ptr", kHost}}, -34),
       .says = {"the queue made by"},
       .near_miss = {.evidence = device() + Steps{buffer()}}},
      {.rule = "cl-device-not-in-context",
       .evidence = device() + Steps{second_device("")},
       .fault = queue({{"device", kDevice + 1}}, -33),
       .says = {"Other", "Made-up GPU"},
       .near_miss = {.fields = {{"device", kDevice}}}},
      {.rule = "cl-devices-of-two-platforms",
       .evidence = device({{"platform", "One"}}) + Steps{second_device("Two")},
       .fault = context({{"num_devices", 2}, {"devices", list({kDevice, kDevice + 1})}}, -33),
       .says = {"One", "Two"},
       .near_miss = {.evidence = device({{"platform", "One"}}) + Steps{second_device("One")}}},
      {.rule = "cl-property-invalid",
       .fault = context({{"properties", list({0x1084, 1, 0x1084, 1})}}, -64),
       .says = {"CL_CONTEXT_PLATFORM", "twice"},
       .near_miss = {.fields = {{"properties", list({0x1084, 1})}}}},
      {.rule = "cl-callback-null",
       .fault = context({{"pfn_notify", 0}, {"user_data", kHost}}, kBadValue),
       .says = {"user_data is given"},
       .near_miss = {.fields = {{"pfn_notify", kHost}}}},
      {.rule = "cl-device-unavailable",
       .evidence = device(),
       .fault = context({}, -2),
       .says = {"Made-up GPU"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
      {.rule = "cl-queue-properties-invalid",
       .fault = queue({{"properties", 4}}, kBadValue),
       .says = {"CL_QUEUE_ON_DEVICE without"},
       .near_miss = {.fields = {{"properties", 5}}}},
      {.rule = "cl-queue-properties-unsupported",
       .evidence = device({{"queue_properties", 2}}),
       .fault = queue({{"properties", 3}}, -35),
       .says = {"OUT_OF_ORDER"},
       .near_miss = {.fields = {{"properties", 2}}}},
      {.rule = "cl-partition-too-large",
       .evidence = device({{"compute_units", 4}}),
       .fault = {"clCreateSubDevices",
                 {{"in_device", kDevice}, {"properties", list({0x1086, 5})}},
                 kBadValue},
       .says = {"5 compute units"},
       .near_miss = {.fields = {{"properties", list({0x1086, 4})}}}},
  };
}

std::vector<RuleCase> events() {
  return {
      {.rule = "cl-profiling-not-enabled",
       .evidence = device() + Steps{marker()},
       .fault = times(),
       .says = {"CL_QUEUE_PROFILING_ENABLE"},
       .near_miss = {.evidence = Steps{profiling_queue(), marker()}}},
      {.rule = "cl-profiling-user-event",
       .evidence = {user_event()},
       .fault = times(),
       .says = {"user event"},
       .near_miss = {.evidence = Steps{marker()}},
       .is_only_likely = true},
      {.rule = "cl-profiling-unfinished",
       .evidence = {profiling_queue(), marker()},
       .fault = times(),
       .says = {"had not finished"},
       .near_miss = {.status = kBadValue},
       .is_only_likely = true},
      {.rule = "cl-event-not-user-event",
       .evidence = {marker()},
       .fault = set_event(0, -58),
       .says = {"clEnqueueMarkerWithWaitList"},
       .near_miss = {.evidence = Steps{user_event()}}},
      {.rule = "cl-event-status-invalid",
       .fault = set_event(1, kBadValue),
       .says = {"CL_RUNNING"},
       .near_miss = {.fields = {{"execution_status", -1}}}},
      {.rule = "cl-user-event-set-twice",
       .evidence = {user_event(), set_event(0, 0)},
       .fault = set_event(0, kBadOperation),
       .says = {"already"},
       .near_miss = {.evidence = Steps{user_event()}}},
  };
}

RULE_TESTS(OpenClPlatforms, platforms());
RULE_TESTS(OpenClContexts, contexts());
RULE_TESTS(OpenClEvents, events());

}  // namespace
}  // namespace gputrace::testing::opencl
