# As JAX and TensorFlow do, it takes most of the GPU at the start and serves arrays from that. When
# the pool is full no call fails, so the exception is the only evidence.
#
# uses: stand-ins
#
# [refused]
# args: gpu
# exit: 1
# verdict: fault
# findings: 1
# rule has: memory | exceeds-device
# rule not: cuda-memory-leak | cuda-memory-held-elsewhere
# report has: RESOURCE_EXHAUSTED
#
# [caught]
# args: caught
# verdict: no_gpu_fault
# findings: 0
#
# [on-the-host]
# args: host
# exit: 1
# verdict: no_gpu_fault
# findings: 0
import contextlib
import sys

import minitorch


class XlaRuntimeError(RuntimeError):
    pass


def allocate(size):
    raise XlaRuntimeError(
        f"RESOURCE_EXHAUSTED: Out of memory while trying to allocate {size} bytes."
    )


pool = minitorch.Tensor(3 << 14, 1 << 15, "cuda")
minitorch.launch("fusion")
if sys.argv[1] == "host":
    raise MemoryError("Unable to allocate 7.00 GiB for an array with shape (1879048192,)")
with contextlib.suppress(XlaRuntimeError if sys.argv[1] == "caught" else ()):
    allocate(7 << 30)
minitorch.launch("smaller_fusion")
