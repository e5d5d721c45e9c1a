#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cstdint>
#include <string_view>

// How a process that cannot write a trace tells `gputrace run` so. The socket is local and
// abstract, so it needs neither a disk nor any rights.
namespace gputrace::format {

struct UntracedNotice {
  int32_t pid;
  int32_t error;
};

inline sockaddr_un notice_address(std::string_view run_name) {
  constexpr std::string_view kPrefix{"\0gputrace-", 10};
  sockaddr_un address{AF_UNIX, {}};
  char* rest = std::ranges::copy(kPrefix, address.sun_path).out;
  std::copy_n(run_name.begin(), std::min(run_name.size(), sizeof address.sun_path - kPrefix.size()),
              rest);
  return address;
}

}  // namespace gputrace::format
