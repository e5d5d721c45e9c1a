"""Work for the stand-in driver, cuBLAS and cuDNN, on which a device pointer is a host's.

usage: cuda_work.py FUNCTION
"""

import ctypes
import math
import sys
from ctypes import byref, c_float, c_long, c_size_t, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
context, module, handle = c_void_p(), c_void_p(), c_void_p()
PTX = b".entry store_floats(.param .u64 a, .param .u64 b, .param .u64 c, .param .u32 d)"


def allocate(values):
    address = c_void_p()
    cuda.cuMemAlloc_v2(byref(address), c_size_t(4 * len(values)))
    cuda.cuMemcpyHtoD_v2(address, (c_float * len(values))(*values), c_size_t(4 * len(values)))
    return address


def store(address, first, count):
    kernel = c_void_p()
    cuda.cuModuleGetFunction(byref(kernel), module, b"store_floats")
    values = address, c_long(first), c_long(count), c_float(1)
    arguments = (c_void_p * 4)(*map(ctypes.addressof, values))
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 32, 1, 1, 0, None, arguments, None)


def queries():
    address = allocate([0] * 100)
    inside = c_void_p(address.value + 40)
    start, size, opened = c_void_p(), c_size_t(), c_void_p()
    store(address, 0, 100)
    cuda.cuMemGetAddressRange_v2(byref(start), byref(size), inside)
    print(address.value % 512, start.value - address.value, size.value)
    cuda.cuPointerGetAttribute(byref(start), 11, inside)
    cuda.cuPointerGetAttribute(byref(size), 12, inside)
    print(start.value - address.value, size.value)
    print([cuda.cuMemsetD8_v2(inside, 0, c_size_t(size)) for size in (360, 361)])

    class Shared(ctypes.Structure):
        _fields_ = (("bytes", ctypes.c_char * 64),)

    shared = Shared()
    cuda.cuIpcGetMemHandle(byref(shared), inside)
    other = allocate([0])
    print(cuda.cuMemFree_v2(inside), cuda.cuMemFree_v2(other), cuda.cuMemFree_v2(other))
    cuda.cuIpcOpenMemHandle_v2(byref(opened), shared, 0)
    print(opened.value - address.value, cuda.cuIpcCloseMemHandle(opened))
    free = c_size_t()
    cuda.cuMemGetInfo_v2(byref(free), byref(size))
    print(cuda.cuMemAlloc_v2(byref(other), free))


def host_writes_past():
    address = allocate([0] * 100)
    store(address, 0, 100)
    c_float.from_address(address.value + 400).value = 1
    store(address, 0, 100)


def long_after():
    address = allocate([0] * 100)
    store(address, 0, 101)
    for _ in range(100_000):
        cuda.cuCtxSynchronize()


def product(a, c, beta=0):
    """2 by 2, with a row to spare in each column of A."""
    blas = ctypes.CDLL("libcublas.so.13")
    blas.cublasCreate_v2(byref(handle))
    a, b, c = allocate(a), allocate([1e30] * 4), allocate(c)
    factors = byref(c_float(1)), byref(c_float(beta))
    blas.cublasSgemm_v2(handle, 0, 0, 2, 2, 2, factors[0], a, 3, b, 2, factors[1], c, 2)
    sys.exit(1)


def product_overflows():
    product([1e30, 1, math.nan, -1e30, 1], [math.nan, 0, 0, 0])


def product_is_given_nan():
    product([1e30, 1, 0, -1e30, 1], [math.nan, 0, 0, 0], beta=1)


def product_is_too_large():
    product([1, 1, 0, 1, 1], [0, 0, 0])


def tensors_overflow():
    dnn, shape = ctypes.CDLL("libcudnn.so.9"), c_void_p()
    dnn.cudnnCreate(byref(handle))
    dnn.cudnnCreateTensorDescriptor(byref(shape))
    dnn.cudnnSetTensor4dDescriptor(shape, 0, 0, 1, 2, 2, 2)
    a, c, large = allocate([0] * 7 + [1e30]), allocate([0] * 7 + [-1e30]), byref(c_float(1e30))
    dnn.cudnnAddTensor(handle, large, shape, a, large, shape, c)
    sys.exit(1)


cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuModuleLoadData(byref(module), PTX)
globals()[sys.argv[1]]()
