#pragma once

#include <unistd.h>

#include <map>
#include <string>
#include <system_error>
#include <vector>

#include "format/untraced_notice.h"

namespace gputrace::viewer {

// Collects the notices of processes that could not write a trace. The kernel queues at least ten.
class UntracedNotices {
 public:
  explicit UntracedNotices(std::string_view run_name)
      : socket_(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
    const sockaddr_un address = format::notice_address(run_name);
    std::ignore = bind(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  }
  UntracedNotices(const UntracedNotices&) = delete;
  UntracedNotices& operator=(const UntracedNotices&) = delete;
  ~UntracedNotices() { close(socket_); }

  // The processes, by the reason.
  [[nodiscard]] std::map<std::string, std::vector<pid_t>> take() const {
    constexpr int kMostNotices = 10'000;
    std::map<std::string, std::vector<pid_t>> found;
    format::UntracedNotice notice{};
    for (int count = 0;
         count < kMostNotices && recv(socket_, &notice, sizeof notice, 0) == sizeof notice; ++count)
      found["no trace could be written (" + std::generic_category().message(notice.error) + ")"]
          .push_back(notice.pid);
    return found;
  }

 private:
  int socket_;
};

}  // namespace gputrace::viewer
