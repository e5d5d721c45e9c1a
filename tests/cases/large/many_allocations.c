// A data set is kept on the device in small pieces, and the trace wraps. Then a copy overruns one
// buffer, or the pieces never stop coming.
//
// uses: stand-ins
// build: -lcuda
// env: GPUTRACE_CUPTI=off FAKE_CUDA_MEMORY=600000000
// exit: 1
// verdict: fault
// report lacks: other processes | not device memory
//
// [overrun-among-a-million]
// args: 1000000 600000
// env: GPUTRACE_MAX_SIZE=160M
// rule: cuda-copy-out-of-bounds
// confidence: confirmed
// report lacks: room for
//
// [leak]
// args: 300000 0 leak
// rule: cuda-memory-leak
// not_seen: 0
//
// [leak-past-the-room-for-objects]
// args: 300000 0 leak
// env: GPUTRACE_MAX_SIZE=2M
// rule: cuda-memory-leak
// message has: at least
// report has: more live objects than the trace has room for
// report lacks: live objects were kept
#include <cuda.h>
#include <stdlib.h>

int main(int argc, char** argv) {
  CUcontext context;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context)) return 2;
  const long count = atol(argv[1]);
  const int leaks = argc > 3;
  CUdeviceptr piece;
  CUdeviceptr labels = 0;
  for (long index = 0; index < count; index++) {
    if (cuMemAlloc(&piece, leaks ? 2048 : 256)) return 1;
    if (index == count / 4 && cuMemAlloc(&labels, 1024)) return 2;
  }
  CUdevice device;
  for (long turn = 0; turn < 4 * atol(argv[2]); turn++) cuCtxGetDevice(&device);
  char copy[2048];
  return cuMemcpyDtoH(copy, labels, sizeof copy) != CUDA_SUCCESS;
}
