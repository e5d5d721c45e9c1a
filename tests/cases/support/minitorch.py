"""The CUDA calls and the exceptions of a small part of PyTorch, through ctypes."""

import ctypes

# As in `import torch`, the runtime is loaded long before CUDA starts.
runtime = ctypes.CDLL("libcudart.so.13")
runtime.cudaGetErrorString.restype = ctypes.c_char_p


def check(status):
    if status != 0:
        raise RuntimeError(f"CUDA error: {runtime.cudaGetErrorString(status).decode()}")


def count_devices():
    count = ctypes.c_int()
    status = runtime.cudaGetDeviceCount(ctypes.byref(count))
    if status != 0:
        runtime.cudaGetLastError()
    return status, count.value


def is_available():
    return count_devices()[1] > 0


def start():
    status, count = count_devices()
    if status == 35:
        raise RuntimeError("Found no NVIDIA driver on your system.")
    if count == 0:
        raise RuntimeError("No CUDA GPUs are available")
    check(runtime.cudaSetDevice(0))


def launch(name):
    driver = ctypes.CDLL("libcuda.so.1")
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    check(driver.cuModuleLoadData(ctypes.byref(module), b"kernels"))
    check(driver.cuModuleGetFunction(ctypes.byref(function), module, name.encode()))
    check(driver.cuLaunchKernel(function, 8, 1, 1, 128, 1, 1, 0, None, None, None))


class Tensor:
    def __init__(self, rows, columns, device="cpu"):
        self.rows, self.columns, self.device = rows, columns, device
        if device == "cuda":
            start()
            self.data = ctypes.c_void_p()
            check(runtime.cudaMalloc(ctypes.byref(self.data), ctypes.c_size_t(4 * rows * columns)))

    def cuda(self):
        return Tensor(self.rows, self.columns, "cuda")

    def __matmul__(self, other):
        if self.columns != other.rows:
            shapes = f"{self.rows}x{self.columns} and {other.rows}x{other.columns}"
            raise RuntimeError(f"mat1 and mat2 shapes cannot be multiplied ({shapes})")
        return Tensor(self.rows, other.columns, self.device)
