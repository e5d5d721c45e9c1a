# As in PyTorch, the main thread enters the primary context through the runtime, and the thread of
# the backward pass enters the same one through the driver. Its kernel is the one that faults.
#
# uses: stand-ins
#
# [with-cupti]
# args: faulty_embedding_backward
# exit: 1
# verdict: fault
# findings: 1
# rule: cuda-kernel-illegal-address
# kernel: faulty_embedding_backward
#
# [without-cupti]
# args: faulty_embedding_backward
# env: GPUTRACE_CUPTI=off
# exit: 1
# verdict: fault
# findings: 1
# kernel not: linear_forward
# findings.0.suspects has: faulty_embedding_backward
#
# [healthy]
# args: embedding_backward
# verdict: no_gpu_fault
# findings: 0
import ctypes
import sys
from concurrent.futures import ThreadPoolExecutor

import minitorch


def backward():
    driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    minitorch.check(driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    minitorch.check(driver.cuCtxSetCurrent(context))
    minitorch.launch(sys.argv[1])


activations = minitorch.Tensor(32, 512, "cuda")
minitorch.launch("linear_forward")
with ThreadPoolExecutor(1) as autograd:
    autograd.submit(backward).result()
minitorch.check(minitorch.runtime.cudaStreamSynchronize(None))
