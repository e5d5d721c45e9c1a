// The stand-in driver's end of observer.h, and its error log, following cuda.h.
#include <algorithm>
#include <atomic>
#include <cstring>

#include "driver.h"

using namespace fake_cuda;

namespace {

std::atomic<const Observer*> observer;
thread_local unsigned earlier_call;

struct Log : std::vector<std::string> {};

CUresult dump_log(CUlogIterator* position, char* buffer, size_t* size_bytes) {
  if (!buffer || !size_bytes || *size_bytes == 0) return CUDA_ERROR_INVALID_VALUE;
  const Log& log = immortal<Log>();
  std::string text;
  for (size_t index = position ? *position : 0; index < log.size(); ++index) text += log[index];
  if (position) *position = static_cast<CUlogIterator>(log.size());
  *size_bytes = std::min(text.size(), *size_bytes - 1);
  std::memcpy(buffer, text.data(), *size_bytes);
  buffer[*size_bytes] = '\0';
  return CUDA_SUCCESS;
}

}  // namespace

bool stand_in_attach(const Observer* wanted) {
  const Observer* none = nullptr;
  if (!wanted) observer = nullptr;
  return observer.compare_exchange_strong(none, wanted);
}

int stand_in_announce(const ApiEvent* event) {
  if (const Observer* attached = observer) attached->on_call(*event);
  return 0;
}

void fake_cuda::report_work(const Work& work) {
  Work told = work;
  told.call = earlier_call;
  if (const Observer* attached = observer) attached->on_work(told);
}

unsigned fake_cuda::observed_call() {
  const Observer* attached = observer;
  return attached ? attached->current_call() : 0;
}

void fake_cuda::on_behalf_of(unsigned call, const std::function<void()>& body) {
  earlier_call = call;
  body();
  earlier_call = 0;
}

CUresult fake_cuda::refuse(CUresult status, const std::string& reason) {
  immortal<Log>().push_back("[CUDA][E] " + reason + "\n");
  return status;
}

DRIVER_FUNCTION(cuLogsDumpToMemory,
                (CUlogIterator * position, char* buffer, size_t* size, unsigned), kInit,
                dump_log(position, buffer, size))
