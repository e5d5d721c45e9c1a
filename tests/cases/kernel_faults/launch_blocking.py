# The driver reads CUDA_LAUNCH_BLOCKING when CUDA starts. Set by then, even after the imports, it
# makes a launch report its own fault. Set later, it does nothing.
#
# uses: stand-ins
# env: GPUTRACE_CUPTI=off
# exit: 1
# verdict: fault
# findings: 1
# rule: cuda-kernel-illegal-address
#
# [in-the-shell]
# env: CUDA_LAUNCH_BLOCKING=1
# args: never
# kernel: faulty_gather
# confidence: confirmed
#
# [after-the-imports]
# args: early
# kernel: faulty_gather
# confidence: confirmed
#
# [after-cuda-started]
# args: late
# kernel not: softmax
# findings.0.suspects has: faulty_gather
import os
import sys

import minitorch

minitorch.runtime.cudaGetErrorString(0)
if sys.argv[1] == "early":
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
logits = minitorch.Tensor(32, 1000, "cuda")
if sys.argv[1] == "late":
    os.environ["CUDA_LAUNCH_BLOCKING"] = "1"
minitorch.launch("add_bias")
minitorch.launch("faulty_gather")
minitorch.launch("softmax")
