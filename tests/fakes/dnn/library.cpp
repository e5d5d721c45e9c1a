// A stand-in for cuDNN 9, following its manual, with only the handle that XLA makes at its start.
// NVIDIA's needs the driver's private tables for that.
#include <cstddef>

namespace {

constexpr int kVersion[] = {9, 19, 0};
constexpr int kBadParameter = 2000;

}  // namespace

extern "C" {

size_t cudnnGetVersion() { return kVersion[0] * 10000 + kVersion[1] * 100 + kVersion[2]; }

int cudnnGetProperty(unsigned part, int* value) {
  if (part > 2 || !value) return kBadParameter;
  *value = kVersion[part];
  return 0;
}

int cudnnCreate(void*** handle) {
  if (!handle) return kBadParameter;
  *handle = new void*();
  return 0;
}

int cudnnSetStream(void** handle, void* stream) {
  if (!handle) return kBadParameter;
  *handle = stream;
  return 0;
}

int cudnnDestroy(void** handle) {
  delete handle;
  return 0;
}
}
