"""One convolution through ctypes, as cuDNN is too large to bundle: convolution.py LIBRARY"""

import sys
from ctypes import CDLL, byref, c_float, c_size_t, c_void_p

NCHW = FLOAT = IMPLICIT_GEMM = 0
CROSS_CORRELATION = 1
ONE_AS_BITS = 0x3F800000

cuda = CDLL("libcuda.so.1")
cudnn = CDLL(sys.argv[1])


def call(function, *arguments):
    if status := function(*arguments):
        sys.exit(f"{function.__name__} returned {status}")


def made(function, *arguments):
    handle = c_void_p()
    call(function, byref(handle), *arguments)
    return handle


def ones(count):
    memory = made(cuda.cuMemAlloc_v2, c_size_t(4 * count))
    call(cuda.cuMemsetD32_v2, memory, ONE_AS_BITS, c_size_t(count))
    return memory


def tensor(*shape):
    descriptor = made(cudnn.cudnnCreateTensorDescriptor)
    call(cudnn.cudnnSetTensor4dDescriptor, descriptor, NCHW, FLOAT, *shape)
    return descriptor


call(cuda.cuInit, 0)
call(cuda.cuCtxSetCurrent, made(cuda.cuDevicePrimaryCtxRetain, 0))
weights = made(cudnn.cudnnCreateFilterDescriptor)
call(cudnn.cudnnSetFilter4dDescriptor, weights, FLOAT, NCHW, 1, 1, 3, 3)
step = made(cudnn.cudnnCreateConvolutionDescriptor)
call(cudnn.cudnnSetConvolution2dDescriptor, step, 0, 0, 1, 1, 1, 1, CROSS_CORRELATION, FLOAT)
output = ones(36)
inputs = [byref(c_float(1)), tensor(1, 1, 8, 8), ones(64), weights, ones(9)]
outputs = [byref(c_float(0)), tensor(1, 1, 6, 6), output]
method = [step, IMPLICIT_GEMM, None, c_size_t(0)]
call(cudnn.cudnnConvolutionForward, made(cudnn.cudnnCreate), *inputs, *method, *outputs)
first = c_float()
call(cuda.cuMemcpyDtoH_v2, byref(first), output, c_size_t(4))
print(first.value)
