#pragma once

#include <chrono>
#include <thread>

inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline void sleep_seconds(double seconds) {
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

[[noreturn]] inline void sleep_for_ever() {
  for (;;) sleep_seconds(60);
}
