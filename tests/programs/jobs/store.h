// The file that a job's processes share, in place of PyTorch's TCP store.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <system_error>

#include "plan.h"

struct Store {
  struct Slot {
    std::atomic<bool> is_filled;
    ncclUniqueId id;
  };

  std::atomic<bool> has_fault_happened;
  Slot ids[kAxes][kMostRanks];  // By first member.
};

inline Store& open_store(const std::string& path) {
  const int fd = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* memory = fd >= 0 && ftruncate(fd, sizeof(Store)) == 0
                     ? mmap(nullptr, sizeof(Store), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
  if (memory == MAP_FAILED) throw std::system_error(errno, std::generic_category(), path);
  close(fd);
  return *static_cast<Store*>(memory);
}
