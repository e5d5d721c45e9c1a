"""Programs whose evidence must outlast them: evidence.py SCENARIO"""

import contextlib
import ctypes
import os
import sys
import threading
import traceback
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p


class OpenCl:
    def __init__(self):
        self.cl = ctypes.CDLL("libOpenCL.so.1")
        for name in ("clCreateContext", "clCreateBuffer", "clCreateBufferWithProperties"):
            getattr(self.cl, name).restype = c_void_p
        platform, device = c_void_p(), c_void_p()
        self.cl.clGetPlatformIDs(1, byref(platform), None)
        self.cl.clGetDeviceIDs(platform, c_uint64(0xFFFFFFFF), 1, byref(device), None)
        self.context = c_void_p(self.cl.clCreateContext(None, 1, byref(device), None, None, None))

    def allocate(self, size):
        """Frees the buffer at once, so that its creation is not kept as a live object's."""
        status = c_int()
        buffer = self.cl.clCreateBuffer(
            self.context, c_uint64(1), c_size_t(size), None, byref(status)
        )
        if buffer:
            self.cl.clReleaseMemObject(c_void_p(buffer))
        return status.value

    def allocate_at_new_site(self, size):
        exec(compile("self.allocate(size)", f"site{size}", "exec"))

    def query(self, count):
        for _ in range(count):
            self.cl.clGetContextInfo(self.context, 0x1080, c_size_t(4), byref(c_uint()), None)

    def wrap_trace(self):
        self.query(100_000)


TOO_LARGE = 1 << 50


def retries_by_another_function():
    gpu = OpenCl()
    gpu.allocate(TOO_LARGE)
    buffer = gpu.cl.clCreateBufferWithProperties(
        gpu.context, None, c_uint64(1), c_size_t(64), None, None
    )
    gpu.cl.clReleaseMemObject(c_void_p(buffer))
    gpu.wrap_trace()


def backs_off():
    gpu = OpenCl()
    for size in (1, 2):
        gpu.allocate(TOO_LARGE)
        if size == 1:
            gpu.allocate(TOO_LARGE // 2)
        gpu.allocate(size)
    gpu.wrap_trace()


def fails_again():
    gpu = OpenCl()
    for size in range(1, 2001):
        gpu.allocate(TOO_LARGE)
        gpu.allocate(size)
    gpu.wrap_trace()


def succeeds_at_many_sites():
    gpu = OpenCl()
    gpu.allocate(TOO_LARGE)
    for size in range(1, 41):
        gpu.allocate_at_new_site(size)
    gpu.wrap_trace()


def succeeds_late_and_elsewhere():
    gpu = OpenCl()
    gpu.allocate(TOO_LARGE)
    thread = threading.Thread(target=lambda: (gpu.allocate(1), gpu.wrap_trace()))
    thread.start()
    thread.join()
    gpu.query(4095)
    gpu.allocate(2)
    gpu.allocate(3)
    gpu.wrap_trace()


def sets_cuda_variables_late():
    runtime = ctypes.CDLL("libcudart.so.13")
    runtime.cudaRuntimeGetVersion(byref(c_int()))
    os.environ.update(CUDA_LAUNCH_BLOCKING="1", LD_LIBRARY_PATH="/too/late")
    del os.environ["CUDA_DEVICE_ORDER"]
    runtime.cudaFree(None)
    os.environ.update(CUDA_LAUNCH_BLOCKING="too late", POCL_MEMORY_LIMIT="1")
    OpenCl()


def hides_opencl_vendors():
    cl = ctypes.CDLL("libOpenCL.so.1")
    os.environ["OCL_ICD_VENDORS"] = os.getcwd()
    cl.clGetPlatformIDs(0, None, byref(c_uint()))


def wants_a_library():
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcudnn.so.99")  # load
    print(threading.get_native_id())


def catch(show):
    import gputrace

    gpu = OpenCl()
    for attempt in range(200):
        try:
            try:
                raise KeyError(gpu.allocate(TOO_LARGE))
            except KeyError as error:
                text = f"no buffer {attempt}\nfor {os.environ['HOME']}/x"
                raise RuntimeError(text) from error  # raise
        except RuntimeError as error:
            show(error)
    print(gputrace.report().data["ending"]["kind"])


def prints_an_exception():
    catch(lambda error: print("oh:", error))


def prints_a_traceback():
    catch(lambda _: traceback.print_exc())


def hides_an_exception():
    catch(lambda _: print("using the CPU"))


def dies_after_the_import():
    catch(print)
    raise ValueError("the end")


globals()[sys.argv[1]]()
