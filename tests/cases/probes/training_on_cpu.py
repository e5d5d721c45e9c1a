# The usual first line of a training script, on the real runtime with no driver. Only the variant
# that insists on the GPU ends because of that.
#
# uses: toolkit no-driver
#
# [accuracy-assertion]
# args: --accuracy 0.4
# exit: 1
# verdict: no_gpu_fault
# findings: 0
# leads has: driver
# run lacks: cause:
#
# [shape-error]
# args: --features 100
# exit: 1
# verdict: no_gpu_fault
# findings: 0
# leads has: driver
# run lacks: cause:
#
# [healthy]
# verdict: no_gpu_fault
# findings: 0
# leads: 1
# leads has: driver
#
# [insists-on-cuda]
# args: --device cuda
# exit: 1
# verdict: fault
# findings: 1
# rule: cuda-no-driver
# confidence: confirmed
# culprit: cudaGetDeviceCount
# leads: 0
import argparse

import minitorch

parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cuda" if minitorch.is_available() else "cpu")
parser.add_argument("--features", type=int, default=784)
parser.add_argument("--accuracy", type=float, default=0.97)
options = parser.parse_args()

batch = minitorch.Tensor(32, options.features, options.device)
scores = batch @ minitorch.Tensor(784, 10, options.device)
accuracy = options.accuracy
assert accuracy > 0.9
