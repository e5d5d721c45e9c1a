"""Runs the job of tests/programs/jobs on the stand-ins. `job --help` lists its options."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .harness import BUILD, TIMEOUT_SECONDS

RANK_SOURCE = "tests/programs/jobs/rank.cpp"
FAULT_LINE = "job: the fault has happened\n"


def program(static: bool = False, build: Path = BUILD) -> Path:
    return build / "programs/jobs" / ("job_static" if static else "job")


def environment(trace: Path | None = None, build: Path = BUILD) -> dict[str, str]:
    """What any program needs to use the stand-in NCCL, and to be traced if `trace` is given."""
    folders = (build / "fakes" / name for name in ("nccl", "runtime/13.0", "cupti/13", "driver"))
    variables = {
        "LD_LIBRARY_PATH": ":".join(map(str, folders)),
        "FAKE_CUDA_DEVICES": "16",
        "FAKE_CUDA_PCI_BUS": "16",
    }
    if trace:
        variables |= {
            "LD_PRELOAD": str(build / "lib/libgputrace.so"),
            "GPUTRACE_OUTPUT": str(trace),
        }
    return variables


def arguments(**options) -> list[str]:
    """`no_rank_env=True, ranks=4` gives `--no-rank-env --ranks 4`. None and False give nothing."""
    words = []
    for name, value in options.items():
        if value is not None and value is not False:
            words += ["--" + name.replace("_", "-"), *([] if value is True else [str(value)])]
    return words


@contextlib.contextmanager
def started(
    trace: Path | None = None, *, static=False, env=None, build=BUILD, **options
) -> Iterator[subprocess.Popen]:
    """The launcher of a running job. Whatever is left of the job is killed on the way out."""
    variables = {**os.environ, **environment(trace, build), **(env or {})}
    with subprocess.Popen(
        [program(static, build), *arguments(**options)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as launcher:
        try:
            yield launcher
        finally:
            if launcher.poll() is None:
                os.killpg(launcher.pid, signal.SIGKILL)


def wait_for_fault(launcher: subprocess.Popen) -> None:
    """The other ranks may take a moment longer to come to their waits."""
    if FAULT_LINE not in launcher.stdout:
        raise RuntimeError(f"the job ended before its fault: {launcher.stderr.read()}")


def run(trace: Path | None = None, **options) -> subprocess.CompletedProcess:
    """Runs a job to its end. It takes what `started` takes."""
    with started(trace, **options) as launcher:
        output = launcher.communicate(timeout=TIMEOUT_SECONDS)
    return subprocess.CompletedProcess(launcher.args, launcher.returncode, *output)
