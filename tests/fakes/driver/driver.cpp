// The stand-in driver's settings, log and initialisation, following cuda.h.
#include "driver.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <mutex>

#include "core_dump.h"

namespace fake_cuda {
namespace {

std::atomic<pid_t> initialised_in;
std::atomic<bool> launch_blocking;

const char* setting(const char* name, const char* fallback) {
  const char* value = std::getenv(name);
  return value && *value ? value : fallback;
}

Settings read_settings() {
  Settings read{};
  read.driver_version = std::atoi(setting("FAKE_CUDA_DRIVER_VERSION", "13000"));
  read.devices = std::atoi(setting("FAKE_CUDA_DEVICES", "1"));
  read.name = setting("FAKE_CUDA_NAME", "Stand-in GPU");
  std::sscanf(setting("FAKE_CUDA_CAPABILITY", "8.6"), "%d.%d", &read.major, &read.minor);
  read.memory_bytes = std::strtoull(setting("FAKE_CUDA_MEMORY", "8589934592"), nullptr, 0);
  read.others_bytes = std::strtoull(setting("FAKE_CUDA_OTHERS_MEMORY", "0"), nullptr, 0);
  read.is_integrated = std::atoi(setting("FAKE_CUDA_INTEGRATED", "0")) != 0;
  read.faulting_kernel = setting("FAKE_CUDA_FAULTING_KERNEL", "fault");
  read.fault_status = static_cast<CUresult>(std::atoi(setting("FAKE_CUDA_FAULT_STATUS", "700")));
  read.endless_kernel = setting("FAKE_CUDA_ENDLESS_KERNEL", "endless");
  read.compute_mode = std::atoi(setting("FAKE_CUDA_COMPUTE_MODE", "0"));
  read.most_events = std::strtoull(setting("FAKE_CUDA_EVENTS", "-1"), nullptr, 0);
  read.hides_addresses = setting("FAKE_CUDA_HIDE_ADDRESSES", nullptr) != nullptr;
  return read;
}

// One write and no descriptor kept, so that threads and processes can share the file.
void log_call(const char* symbol) {
  const char* path = setting("FAKE_CUDA_LOG", nullptr);
  if (!path) return;
  const int saved_errno = errno;
  if (int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644); fd >= 0) {
    const std::string line = std::string(symbol) + '\n';
    [[maybe_unused]] ssize_t written = write(fd, line.data(), line.size());
    close(fd);
  }
  errno = saved_errno;
}

CUresult initialise(unsigned flags) {
  if (flags != 0) return CUDA_ERROR_INVALID_VALUE;
  if (const int status = std::atoi(setting("FAKE_CUDA_INIT_STATUS", "0"))) {
    return static_cast<CUresult>(status);
  }
  if (settings().devices <= 0) return CUDA_ERROR_NO_DEVICE;
  if (initialised_in == 0) {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    if (visible && !*visible) return CUDA_ERROR_NO_DEVICE;
    launch_blocking = std::atoi(setting("CUDA_LAUNCH_BLOCKING", "0")) == 1;
    read_dump_settings();
  }
  pid_t earlier = 0;
  const bool first = initialised_in.compare_exchange_strong(earlier, getpid());
  return first || earlier == getpid() ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult run_locked(Needs needs, const std::function<CUresult()>& body) {
  const std::lock_guard lock(immortal<std::mutex>());
  if (needs == Needs::kContext) {
    if (CUresult status = context_status(current_context())) return status;
  }
  return body();
}

}  // namespace

const Settings& settings() {
  static const Settings& instance = *new Settings(read_settings());
  return instance;
}

bool launches_block() { return launch_blocking; }

void while_unlocked(const std::function<void()>& wait) {
  immortal<std::mutex>().unlock();
  wait();
  immortal<std::mutex>().lock();
}

CUresult serve(const char* symbol, Needs needs, const std::function<CUresult()>& body) {
  log_call(symbol);
  // Neither of these takes the lock, which a forked child may have inherited locked.
  if (needs == Needs::kNothing) return body();
  if (initialised_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;

  ApiEvent event{false, false, symbol, nullptr, 0, nullptr};
  stand_in_announce(&event);
  const CUresult status = run_locked(needs, body);
  event.is_exit = true;
  event.status = status;
  stand_in_announce(&event);
  return status;
}

}  // namespace fake_cuda

using namespace fake_cuda;

DRIVER_FUNCTION(cuInit, (unsigned flags), kNothing, initialise(flags))
DRIVER_FUNCTION(cuDriverGetVersion, (int* version), kNothing,
                answer(version, settings().driver_version))

// NVIDIA's own libraries ask for private tables here. They are undocumented, so there are none.
DRIVER_FUNCTION(cuGetExportTable, (const void**, const CUuuid*), kNothing, CUDA_ERROR_NOT_SUPPORTED)
