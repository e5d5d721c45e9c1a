// How another stand-in gives the stand-in driver a kernel that takes time.
#pragma once

#include <functional>

namespace fake_cuda {

// Asked again and again, under the driver's lock, from when the kernel starts until it says yes.
using HasEnded = std::function<bool()>;

// This image holds every name. Each of its kernels takes one argument, a HasEnded.
constexpr char kWaitingImage[] = "kernels that wait";

}  // namespace fake_cuda
