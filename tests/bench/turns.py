"""Times rival runs of a program on a machine whose speed drifts from one second to the next."""

import os
import select
import signal
import subprocess
import time
from itertools import zip_longest

TURN_SECONDS = 0.01


def turns_of(command, env):
    """Runs the command for a turn at each step, and yields how long the turn took."""
    start = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(command, env={**os.environ, **env}, stdout=quiet, stderr=quiet)
    ending = os.pidfd_open(process.pid)
    try:
        while not select.select([ending], [], [], TURN_SECONDS)[0]:
            process.send_signal(signal.SIGSTOP)
            yield time.perf_counter() - start
            start = time.perf_counter()
            process.send_signal(signal.SIGCONT)
        seconds = time.perf_counter() - start
    finally:
        process.kill()
        os.close(ending)
    if process.wait() != 0:
        raise subprocess.CalledProcessError(process.returncode, command)
    yield seconds


def seconds_in_turns(command, environments):
    """The wall time of a run in each environment. They share the machine's good and bad moments."""
    rounds = zip_longest(*(turns_of(command, env) for env in environments), fillvalue=0)
    return [sum(turns) for turns in zip(*rounds, strict=True)]
