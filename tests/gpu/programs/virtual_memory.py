"""A pool of mapped memory, as llama.cpp keeps one: virtual_memory.py handles | exhaust"""

import sys
from ctypes import CDLL, byref, c_int, c_size_t, c_uint64, c_void_p

PART, NO_FLAGS = c_size_t(2 << 30), c_uint64(0)
PINNED_ON_DEVICE_0 = (c_int * 8)(1, 0, 1, 0)
DEVICE_0_READS_AND_WRITES = (c_int * 3)(1, 0, 3)

cuda = CDLL("libcuda.so.1")


def check(status):
    if status:
        sys.exit(f"CUDA error {status}")


sys.stdin.readline()  # Its turn on the GPU.
context, start, handle = c_void_p(), c_uint64(), c_uint64()
check(cuda.cuInit(0))
check(cuda.cuDevicePrimaryCtxRetain(byref(context), 0))
check(cuda.cuCtxSetCurrent(context))
check(cuda.cuMemAddressReserve(byref(start), c_size_t(1 << 40), NO_FLAGS, NO_FLAGS, NO_FLAGS))
for part in range(3 if sys.argv[1] == "handles" else 512):
    address = c_uint64(start.value + part * PART.value)
    check(cuda.cuMemCreate(byref(handle), PART, PINNED_ON_DEVICE_0, NO_FLAGS))
    check(cuda.cuMemMap(address, PART, c_size_t(0), handle, NO_FLAGS))
    check(cuda.cuMemRelease(handle))
    check(cuda.cuMemSetAccess(address, PART, DEVICE_0_READS_AND_WRITES, c_size_t(1)))
    print(f"handle {handle.value:#x} is at {address.value:#x}; a context is {context.value:#x}")
