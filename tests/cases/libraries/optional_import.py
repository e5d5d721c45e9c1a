# A package tries cuTENSOR as it is imported. The script then fails over something else, or because
# it does need the library.
#
# uses: stand-ins
# exit: 1
#
# [unrelated-error]
# args: matmul
# verdict: no_gpu_fault
# findings: 0
# run has: KeyError
# run lacks: cause: | libcutensor
#
# [needed]
# args: contract
# verdict: fault
# findings: 1
# rule: library-missing
# message has: libcutensor.so.2
import ctypes
import sys

import minitorch


def load_cutensor():
    return ctypes.CDLL("libcutensor.so.2")


def has_cutensor():
    try:
        return bool(load_cutensor())
    except OSError:
        return False


operand = minitorch.Tensor(64, 64, "cuda")
if has_cutensor():
    print("cuTENSOR is installed")
    sys.exit(77)
if sys.argv[1] == "contract":
    load_cutensor()
settings = {"learning_rate": 0.1}
print(settings["momentum"])
