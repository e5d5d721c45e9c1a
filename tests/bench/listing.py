"""How fast the viewer lists and exports calls, beside uftrace on the same calls."""

import os
import subprocess
from statistics import median

from table import row

UFTRACE = ["uftrace", "record", "--force", "-A", "clSetKernelArg@arg1,arg2,arg3,arg4"]
UFTRACE += ["-R", "clSetKernelArg@retval", "-F", "clSetKernelArg"]


def cpu_seconds(*command):
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return usage.ru_utime + usage.ru_stime


def listing(bench):
    count = bench.count(1_000_000)
    theirs = bench.trace.with_name("uftrace")
    bench.loop("one-site", count, under=[*UFTRACE, "-d", theirs])
    bench.loop("one-site", count, env=bench.traced)
    for what, ours, rival, target in (
        ("`calls` as text", ["calls"], ["replay"], "0.5x"),
        ("`calls` as JSONL", ["calls", "--format", "jsonl"], ["replay"], "1x"),
        ("`export`", ["export"], ["dump", "--chrome"], "0.5x"),
    ):
        ratio = median(
            cpu_seconds(bench.viewer, *ours, bench.trace)
            / cpu_seconds("uftrace", *rival, "-d", theirs)
            for _ in range(bench.rounds)
        )
        row(f"{what}, against `uftrace {' '.join(rival)}`", f"{ratio:.2f}x", target)
