"""What recording tensors adds to a loop of PyTorch's smallest operations, on the stand-ins."""

import os
import shutil
from pathlib import Path
from statistics import median

from table import row
from turns import seconds_in_turns

CACHE = Path(os.environ.get("GPUTRACE_CACHE") or Path.home() / ".cache" / "gputrace")
LOOP = """
import os, sys, torch
values = torch.empty(int(sys.argv[1]), device="cuda")
for _ in range(int(sys.argv[2])):
    values + 1
os._exit(0)
"""


def tensors(bench):
    python, fakes = CACHE / "pytorch/bin/python", bench.viewer.parents[1] / "fakes"
    if not python.exists():
        return row("PyTorch's tensors", "skipped: tests/run fetches PyTorch", "")
    runtime = fakes / "runtime/13.0/libcudart.so.13"
    bare = {
        "LD_LIBRARY_PATH": f"{fakes / 'driver'}:/usr/local/cuda/lib64",
        "LD_PRELOAD": str(runtime),
    }
    traced = {**bare, **bench.traced, "GPUTRACE_CUPTI": "off"}
    traced["LD_PRELOAD"] += f":{runtime}"
    rivals = [bare, {**traced, "GPUTRACE_TENSORS": "off"}, traced]

    def seconds(floats, count):
        shutil.rmtree(bench.trace, ignore_errors=True)
        return seconds_in_turns([python, "-c", LOOP, str(floats), str(count)], rivals)

    start_up = seconds(1, 0)
    for what, floats, target in (("4 KiB", 1 << 10, "3%"), ("1 MiB", 1 << 18, "")):
        rounds = [
            [
                whole - start
                for whole, start in zip(
                    seconds(floats, bench.count(400_000)), start_up, strict=True
                )
            ]
            for _ in range(bench.rounds)
        ]
        added = median((both - calls) / alone for alone, calls, both in rounds)
        calls = median(calls / alone - 1 for alone, calls, _ in rounds)
        row(
            f"PyTorch's tensors, in additions of {what}",
            f"{added:+.1%} (its calls: {calls:+.0%})",
            target,
        )
