"""Copies from the program's memory, on the stand-in driver.

usage: host_memory.py FUNCTION
"""

import ctypes
import mmap
import sys
import threading
import time
from ctypes import byref, c_size_t, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
SIZE = 1 << 16


def address_of(memory):
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def registered(memory):
    cuda.cuMemHostRegister_v2(c_void_p(address_of(memory)), c_size_t(len(memory)), 0)
    return memory


def upload(memory, offset=0, size=SIZE):
    source = c_void_p(address_of(memory) + offset)
    return cuda.cuMemcpyHtoDAsync_v2(device, source, c_size_t(size), stream)  # upload


def freed():
    memory = registered(bytearray(SIZE))
    upload(memory)
    del memory  # freed
    cuda.cuStreamSynchronize(stream)


def changed_in_a_long_loop():
    memory = registered(bytearray(SIZE))
    for step in range(60_000):
        memory[0] = step % 256
        upload(memory, size=1)


def changed_after_a_wait_that_is_lost():
    memory = registered(bytearray(SIZE))
    other, event = c_void_p(), c_void_p()
    cuda.cuStreamCreate(byref(other), 1)
    cuda.cuEventCreate(byref(event), 0)
    # The calls that follow a failure outlast the rest.
    cuda.cuMemFree_v2(c_void_p(1))
    upload(memory)
    for step in range(200_000):
        cuda.cuCtxGetCurrent(byref(context))
        if step == 20_000:
            cuda.cuEventRecord(event, stream)
            cuda.cuStreamWaitEvent(other, event, 0)
            cuda.cuStreamSynchronize(other)
    memory[0] = 1
    cuda.cuStreamSynchronize(stream)


def too_many():
    memory = registered(bytearray(SIZE))
    for offset in range(513):
        upload(memory, offset, 1)
    cuda.cuStreamSynchronize(stream)


def taken_away_while_it_is_read():
    protect = ctypes.CDLL(None).mprotect
    memory = registered(mmap.mmap(-1, 64 * SIZE))
    pages = c_void_p(address_of(memory)), c_size_t(len(memory))
    start = threading.Barrier(2)

    def poll():
        start.wait()
        for _ in range(4):
            cuda.cuEventQuery(None)

    for _ in range(50):
        upload(memory, size=len(memory))
        poller = threading.Thread(target=poll)
        poller.start()
        start.wait()
        time.sleep(0.0002)
        protect(*pages, 0)
        poller.join()
        protect(*pages, mmap.PROT_READ | mmap.PROT_WRITE)
    print("alive")


context, stream, device = c_void_p(), c_void_p(), c_void_p()
cuda.cuInit(0)
cuda.cuCtxCreate_v2(byref(context), 0, 0)
cuda.cuStreamCreate(byref(stream), 1)
cuda.cuMemAlloc_v2(byref(device), c_size_t(64 * SIZE))
globals()[sys.argv[1]]()
