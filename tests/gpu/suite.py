"""Runs the groups or cases that are named, several at once. docs/hardware.md describes them.

With GPUTRACE_STAND_INS set to a library path, it rehearses on the stand-ins the cases that they
can play. That tests these files, and says nothing about a GPU.
"""

import os
import sys
import time
import unittest
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

from harness import KEPT, execute

# A device node may be left over, or belong to a driver that cannot start.
ASK_FOR_GPU = """
from ctypes import *
cuda, count = CDLL("libcuda.so.1"), c_int()
exit(cuda.cuInit(0) or cuda.cuDeviceGetCount(byref(count)) or count.value == 0)
"""
SKIPPED = 77


def cases_in(suite):
    for each in suite:
        yield from cases_in(each) if isinstance(each, unittest.TestSuite) else [each]


def name_of(case):
    return case.id().removeprefix("test_").replace(".test_", ".")


def play(case):
    result, start = unittest.TestResult(), time.monotonic()
    case.run(result)
    problems = [text for _, text in result.errors + result.failures]
    outcome = f"skipped ({result.skipped[0][1]})" if result.skipped else "passed"
    if problems:
        outcome = "FAILED"
        (KEPT / name_of(case)).mkdir(parents=True, exist_ok=True)
        (KEPT / name_of(case) / "failure.txt").write_text("\n".join(problems))
    print(f"{name_of(case)}: {outcome} in {time.monotonic() - start:.0f} s", flush=True)
    return not problems


def main(patterns):
    cases = list(cases_in(unittest.TestLoader().discover(str(Path(__file__).parent))))
    groups = sorted({name_of(case).split(".")[0] for case in cases})
    chosen = {}
    for pattern in patterns or ["*"]:
        found = [c for c in cases if any(fnmatch(name_of(c), pattern + end) for end in ("", ".*"))]
        if not found:
            sys.exit(f"No case matches '{pattern}'. The groups are: {', '.join(groups)}.")
        chosen.update(dict.fromkeys(found))
    if execute([sys.executable, "-c", ASK_FOR_GPU]).returncode != 0:
        print("Skipping the GPU suite: this machine has no NVIDIA GPU that CUDA can start.")
        return SKIPPED
    outcomes = []
    for is_alone in (False, True):
        with ThreadPoolExecutor(min(os.cpu_count(), 12)) as pool:
            outcomes += pool.map(play, [case for case in chosen if case.is_alone == is_alone])
    print(f"{outcomes.count(False)} of {len(outcomes)} cases failed. All are kept in {KEPT}.")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
