#pragma once

#include <sys/types.h>

#include <string_view>
#include <vector>

namespace gputrace::viewer {

// An idle child that tells which signals it gets. Nobody addresses it by itself, so one that
// reaches it was sent to its process group, or to every process of the job.
class Witness {
 public:
  enum class Place {
    kInGroup,
    // This one outlives a SIGSTOP or SIGKILL for our group, so it also keeps a JobWatch.
    kOutsideGroup,
  };

  struct Sighting {
    int signal = 0;
    pid_t sender = 0;
  };

  // Every signal must be blocked. If it cannot start, it is not alive and sees nothing.
  Witness(Place place, pid_t program, std::string_view program_word);
  Witness(const Witness&) = delete;
  Witness& operator=(const Witness&) = delete;
  ~Witness();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool is_alive() const { return socket_ >= 0; }
  // Readable when it has something to tell.
  [[nodiscard]] int descriptor() const { return socket_; }

  // Every signal that has reached it since the last call.
  std::vector<Sighting> ask();
  // Says that we are about to stop because the program has. It holds until the next ask().
  void announce_stop() const;

 private:
  void continue_if_stopped() const;

  pid_t pid_ = -1;
  int socket_ = -1;
};

}  // namespace gputrace::viewer
