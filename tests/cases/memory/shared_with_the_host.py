# Most of the memory is in use before the program starts. On a GPU of its own that means other
# processes. On an integrated one it may as well be the page cache, and nvidia-smi shows nothing.
#
# uses: stand-ins
# env: FAKE_CUDA_OTHERS_MEMORY=7500000000
#
# [discrete]
# args: 32768
# exit: 1
# verdict: fault
# rule: cuda-memory-held-elsewhere
# help has: nvidia-smi
#
# [integrated]
# args: 32768
# env: FAKE_CUDA_INTEGRATED=1
# exit: 1
# verdict: fault
# findings: 1
# message has: host
# help lacks: nvidia-smi lists
#
# [integrated-and-enough]
# args: 1024
# env: FAKE_CUDA_INTEGRATED=1
# verdict: no_gpu_fault
# findings: 0
import sys

import minitorch

weights = minitorch.Tensor(int(sys.argv[1]), 16384, "cuda")
