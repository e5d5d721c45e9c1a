# The script hides every GPU after its imports, but before CUDA starts and reads the variable.
#
# uses: stand-ins
# exit: 1
# verdict: fault
# rule: cuda-devices-hidden
# message has: CUDA_VISIBLE_DEVICES
# help lacks: kernel module
import os

import minitorch

minitorch.runtime.cudaGetErrorString(0)
os.environ["CUDA_VISIBLE_DEVICES"] = ""
weights = minitorch.Tensor(256, 256).cuda()
