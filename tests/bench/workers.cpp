// Forks workers one after another, each with a few calls. The last one fails.
//
//   workers COUNT
#include <CL/cl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

int main(int /*argc*/, char** argv) {
  cl_uint count = 0;
  clGetPlatformIDs(0, nullptr, &count);
  for (long left = std::stol(argv[1]); left > 0; --left) {
    if (fork() == 0) {
      for (int call = 0; call < 5; ++call) clGetPlatformIDs(0, nullptr, &count);
      _exit(left == 1 && clCreateBuffer(nullptr, 0, 1, nullptr, nullptr) == nullptr ? 1 : 0);
    }
    wait(nullptr);
  }
  return 0;
}
