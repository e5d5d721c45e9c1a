// Like TensorFlow and JAX, it defines CUPTI's functions as stubs that forward to the shared copy.
#include <dlfcn.h>

extern "C" {

// NOLINTNEXTLINE(readability-identifier-naming): it is CUPTI's.
int cuptiSubscribe(void* subscriber, void* callback, void* data) {
  void* real = dlsym(dlopen("libcupti.so.13", RTLD_NOW), "cuptiSubscribe");
  return reinterpret_cast<decltype(&cuptiSubscribe)>(real)(subscriber, callback, data);
}

void call_back(void (*work)()) { work(); }

#ifdef HAS_STATIC_CUPTI
const char* first_callback() { return "cudaThreadExit_v3020"; }
#endif
}
