// The shared memory in which a communicator's ranks meet. All zeros is its first state.
#pragma once

#include <sys/types.h>

#include <atomic>
#include <cstdint>
#include <string>

namespace fake_nccl {

constexpr int kMaxRanks = 64;

// One rank's side of a series of meetings. It goes on only when the others have come, so none is
// ever more than one ahead, and two notes are enough.
class Channel {
 public:
  void post(uint64_t number, uint64_t note) {
    notes_[number % 2] = note;
    posted_ = number + 1;
  }
  bool has_posted(uint64_t number) const { return posted_ > number; }
  uint64_t note(uint64_t number) const { return notes_[number % 2]; }

 private:
  std::atomic<uint64_t> posted_, notes_[2];
};

struct Seat {
  std::atomic<pid_t> pid;
  std::atomic<bool> has_finished, has_aborted;
  size_t host;
  int device;
  Channel collectives, splits, sends[kMaxRanks], receives[kMaxRanks];
};

struct Room {
  std::atomic<int> size, arrived;
  std::atomic<bool> has_complainant, is_refused;
  char complaint[120];
  Seat seats[kMaxRanks];
};

// Also removes the files that dead processes left, when a rank never came.
std::string new_room_name();
// Null on failure. It stays mapped, since the driver may still ask about a kernel.
Room* enter_room(const std::string& name);
void remove_room_file(const std::string& name);

bool is_dead(pid_t pid);

}  // namespace fake_nccl
