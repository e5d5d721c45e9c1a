"""CuPy on a GPU: with_cupy.py FUNCTION"""

import sys

import cupy

sys.stdin.readline()  # Its turn on the GPU.
SOURCE = """
extern "C" __global__ void faulty_scatter(float* data) { data[(threadIdx.x + 1L) << 34] = 1; }
extern "C" __global__ void check_signs(float* data) { assert(data[threadIdx.x] < 0); }
"""


def train():
    values = cupy.arange(4096.0).reshape(64, 64) / 4096 + cupy.eye(64)
    return round(float(abs(cupy.fft.fft2(cupy.linalg.inv(values) @ values.T)).sum()), 3)


def launch(name):
    values = cupy.exp(cupy.ones(4, "float32"))
    cupy.RawKernel(SOURCE, name)((1,), (4,), (values,))  # launch
    return float(values.sum())


def address():
    return launch("faulty_scatter")


def assertion():
    return launch("check_signs")


def exhaust():
    tenth = cupy.cuda.Device().mem_info[1] // 10
    return [cupy.empty(tenth, "uint8") for _ in range(20)]


print(globals()[sys.argv[1]]())
