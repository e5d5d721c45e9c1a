// A bare CUPTI client, to learn what CUPTI itself does: cupti_probe cost|fault [OPTION...]
#include <cupti.h>

#include <cstdlib>
#include <set>
#include <string>

#include "launch_cost.h"

__global__ void finishes(int* data) { data[0] = 1; }
__global__ void faults(int* data) { data[1L << 34] = 1; }
__global__ void never_starts(int* data) { data[0] = 2; }

static bool prints_records;

static void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *size = 1 << 20;
  *buffer = static_cast<uint8_t*>(malloc(*size));
  *most_records = 0;
}

static void take_buffer(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  CUpti_Activity* record = nullptr;
  while (prints_records && cuptiActivityGetNextRecord(buffer, used, &record) == CUPTI_SUCCESS) {
    if (record->kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) continue;
    const auto* kernel = reinterpret_cast<CUpti_ActivityKernel10*>(record);
    printf("%s: grid %ld, correlation %u, start %lu, end %lu\n", kernel->name, kernel->gridId,
           kernel->correlationId, kernel->start, kernel->end);
  }
  free(buffer);
}

template <class Value>
static void set(CUpti_ActivityAttribute attribute, Value value) {
  size_t size = sizeof value;
  if (const int status = cuptiActivitySetAttribute(attribute, &size, &value))
    fprintf(stderr, "attribute %d: status %d\n", attribute, status);
}

static int print_records_around_fault() {
  prints_records = true;
  int* data;
  cudaMalloc(&data, 4096);
  // Loading a kernel at its first launch may wait for those before it.
  cudaFuncAttributes attributes;
  for (auto* kernel : {finishes, faults, never_starts}) cudaFuncGetAttributes(&attributes, kernel);
  finishes<<<1, 1>>>(data);
  faults<<<1, 1>>>(data);
  never_starts<<<1, 1>>>(data);
  printf("the wait returned %d\n", cudaDeviceSynchronize());
  printf("the flush returned %d\n", cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED));
  return 0;
}

int main(int argc, char** argv) {
  const std::set<std::string> words(argv + 1, argv + argc);
  getchar();  // Its turn on the GPU.
  if (words.count("pinned")) set(CUPTI_ACTIVITY_ATTR_MEM_ALLOCATION_TYPE_HOST_PINNED, uint8_t{1});
  if (words.count("bounded")) set(CUPTI_ACTIVITY_ATTR_DEVICE_BUFFER_POOL_LIMIT, size_t{8});
  CUpti_SubscriberHandle subscriber;
  if (words.count("subscribed"))
    cuptiSubscribe(&subscriber, [](void*, CUpti_CallbackDomain, uint32_t, const void*) {}, nullptr);
  if (words.count("callbacks")) cuptiEnableDomain(1, subscriber, CUPTI_CB_DOMAIN_RUNTIME_API);
  if (words.count("kernels")) {
    cuptiActivityRegisterCallbacks(give_buffer, take_buffer);
    cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  }
  if (words.count("calls")) cuptiActivityEnable(CUPTI_ACTIVITY_KIND_DRIVER);
  return words.count("fault") ? print_records_around_fault() : print_launch_cost();
}
