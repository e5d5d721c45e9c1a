#include "viewer/run/witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string>
#include <utility>

#include "viewer/run/descriptors.h"
#include "viewer/run/job_watch.h"
#include "viewer/run/signals.h"

namespace gputrace::viewer {
namespace {

constexpr char kAsk = '?';
constexpr char kStopping = 'T';
constexpr int kPatienceMs = 10;

// `pkill gputrace` must miss a witness, as it misses the program. `pkill -f ARGUMENT` must hit it,
// as it hits both `run` and the program. So only our own words leave the command line.
void take_own_name(std::string_view program_word) {
  constexpr std::string_view kName = "witness";
  prctl(PR_SET_NAME, std::string(kName).c_str());
  char* const start = program_invocation_name;
  char* end = start;
  while (end != program_word) end += std::strlen(end) + 1;
  std::fill(start, end, ' ');
  kName.copy(start, static_cast<size_t>(end - start));
}

void tell(int socket, const Witness::Sighting& sighting) {
  send(socket, &sighting, sizeof sighting, MSG_NOSIGNAL);
}

// Returns when `run` is gone.
void serve(int socket, pid_t run, std::optional<JobWatch>& watch) {
  const int signals = open_signal_descriptor();
  for (;;) {
    std::array<pollfd, 2> ready = {{{socket, POLLIN, 0}, {signals, POLLIN, 0}}};
    if (poll(ready.data(), ready.size(), watch ? JobWatch::kIntervalMs : -1) == 0) watch->look();
    char request = 0;
    if (ready[0].revents != 0 && recv(socket, &request, 1, 0) <= 0) return;
    while (const auto info = take_signal()) {
      if (sender_of(*info) != run && !is_queued(*info))
        tell(socket, {info->si_signo, sender_of(*info)});
    }
    if (watch && request != 0) watch->set_stopped_together(request == kStopping);
    if (request == kAsk) tell(socket, {});
  }
}

}  // namespace

Witness::Witness(Place place, pid_t program, std::string_view program_word) {
  const pid_t run = getpid();
  std::optional<JobWatch> watch;
  if (place == Place::kOutsideGroup) watch.emplace(run, program);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) return;
  pid_ = fork();
  if (pid_ == 0) {
    close(ends[0]);
    if (place == Place::kOutsideGroup) setpgid(0, 0);
    take_own_name(program_word);
    close_all_but({ends[1]});
    serve(ends[1], run, watch);
    if (watch) watch->kill_program();
    _exit(0);
  }
  close(ends[1]);
  socket_ = ends[0];
}

Witness::~Witness() {
  if (pid_ > 0) {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }
  close(socket_);
}

std::vector<Witness::Sighting> Witness::ask() {
  std::vector<Sighting> seen;
  send(socket_, &kAsk, 1, MSG_NOSIGNAL);
  while (is_alive()) {
    pollfd answer{socket_, POLLIN, 0};
    Sighting sighting;
    if (poll(&answer, 1, kPatienceMs) <= 0) {
      continue_if_stopped();
    } else if (recv(socket_, &sighting, sizeof sighting, 0) <= 0) {
      close(std::exchange(socket_, -1));
    } else if (sighting.signal == 0) {
      break;
    } else {
      seen.push_back(sighting);
    }
  }
  return seen;
}

void Witness::announce_stop() const { send(socket_, &kStopping, 1, MSG_NOSIGNAL); }

// The whole group may have been stopped, and only we continued.
void Witness::continue_if_stopped() const {
  siginfo_t change{};
  if (waitid(P_PID, static_cast<id_t>(pid_), &change, WSTOPPED | WNOHANG) == 0 &&
      change.si_pid != 0)
    kill(pid_, SIGCONT);
}

}  // namespace gputrace::viewer
