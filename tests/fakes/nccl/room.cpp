#include "room.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <filesystem>
#include <random>

namespace fake_nccl {
namespace {

// A name starts with the id of the process that made it.
constexpr std::string_view kPrefix = "stand-in-nccl-";

std::string file_of(const std::string& name) { return "/" + std::string(kPrefix) + name; }

void remove_abandoned_files() {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm", ignored)) {
    const std::string file = entry.path().filename();
    if (!file.starts_with(kPrefix)) continue;
    const std::string name = file.substr(kPrefix.size());
    if (is_dead(std::atoi(name.c_str()))) remove_room_file(name);
  }
}

}  // namespace

std::string new_room_name() {
  remove_abandoned_files();
  return std::to_string(getpid()) + "-" + std::to_string(std::random_device()());
}

Room* enter_room(const std::string& name) {
  const int fd = shm_open(file_of(name).c_str(), O_RDWR | O_CREAT, 0600);
  if (fd < 0) return nullptr;
  void* memory = ftruncate(fd, sizeof(Room)) == 0
                     ? mmap(nullptr, sizeof(Room), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)
                     : MAP_FAILED;
  close(fd);
  return memory == MAP_FAILED ? nullptr : static_cast<Room*>(memory);
}

void remove_room_file(const std::string& name) { shm_unlink(file_of(name).c_str()); }

bool is_dead(pid_t pid) { return pid > 0 && kill(pid, 0) != 0 && errno == ESRCH; }

}  // namespace fake_nccl
