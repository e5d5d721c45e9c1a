"""Fails at many kinds of call site, and prints where Python itself says that each was.

It needs only ctypes, which releases the GIL, so that any interpreter can run it.
"""

import asyncio
import ctypes
import functools
import json
import sys
import threading

opencl = ctypes.CDLL("libOpenCL.so.1")
opencl.clCreateBuffer.argtypes = [ctypes.c_void_p] * 5


def stack():
    frames, frame = [], sys._getframe(1)
    while frame:
        frames.append([frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name])
        frame = frame.f_back
    print(json.dumps(frames))


def fail():
    # The first is known to be an allocation at its entry; the second is noticed when it fails.
    return stack(), opencl.clCreateBuffer(0, 0, 0, 0, 0), stack(), opencl.clFlush(None)


class Model:
    def __init__(self):
        fail()

    @property
    def größe(self):
        return fail()


def 生成():
    yield fail()
    yield [fail() for _ in range(2)]


async def coroutine():
    await asyncio.sleep(0)
    fail()


def recurse(depth):
    return recurse(depth - 1) if depth else functools.reduce(lambda *_: fail(), [1, 2])


def handler():
    try:
        raise KeyError
    except KeyError:
        fail()
    finally:
        max(
            0,
            len(fail()),
        )


def spin(stop):
    while not stop.is_set():
        sum(range(100))


fail()
_ = Model().größe
list(生成())
asyncio.run(coroutine())
recurse(20)
recurse(200)
handler()
# Enough for the interpreter to specialise the code.
for _ in range(40):
    Model()
# Code that is compiled on the fly reuses addresses.
for number in range(12):
    exec(compile("\n" * 300 * (number % 3) + "fail()", f"cell{number // 2}.py", "exec"))
# Another thread holds the GIL meanwhile.
stop = threading.Event()
sys.setswitchinterval(1e-4)
threads = [threading.Thread(target=spin, args=[stop]), threading.Thread(target=recurse, args=[3])]
for thread in threads:
    thread.start()
threads[1].join()
stop.set()
