#!/usr/bin/env python3
"""Runs the cases under gputrace, holds each report to the facts in its header, and keeps score."""

import argparse
import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.facts import Outcome, broken_facts
from support.header import Case, read_cases
from support.setups import Setup, Unavailable, setup_for

HERE = Path(__file__).resolve().parent
TIMEOUT_SECONDS = 120
SKIPPED = 77


class Programs:
    """Compiles each program once, however many variants and drivers run it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.builds: dict[tuple[str, ...], tuple[threading.Lock, Path]] = {}

    def command_for(self, case: Case, setup: Setup, folder: Path) -> list[str]:
        if case.path.suffix == ".py":
            return [setup.python, "-B", str(case.path)]
        compiler = setup.compilers[case.path.suffix]
        command = (*compiler, "-g", "-O0", str(case.path), *case.words("build"), *setup.build)
        fresh = (threading.Lock(), self.folder / case.name.replace("/", "-") / "program")
        lock, program = self.builds.setdefault(command, fresh)
        with lock:
            if not program.exists():
                program.parent.mkdir(exist_ok=True)
                done = subprocess.run([*command, "-o", program], capture_output=True, text=True)
                if done.returncode != 0:
                    raise ValueError(f"it does not compile:\n{done.stderr}")
        return [str(shutil.copy(program, folder))]


def send_signal(setting: str, process: subprocess.Popen[bytes], stdout: Path) -> None:
    """Signals the whole group, as a terminal does."""
    match = re.fullmatch(r"([A-Z0-9]+) ([\d.]+) s after (.+)", setting)
    if not match:
        raise ValueError(f"write a signal as `INT 0.5 s after MARKER`, not `{setting}`")
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while match[3] not in stdout.read_text(errors="replace"):
        if process.poll() is not None or time.monotonic() > deadline:
            raise ValueError(f"the program never printed `{match[3]}`")
        time.sleep(0.02)
    time.sleep(float(match[2]))
    os.killpg(process.pid, signal.Signals[f"SIG{match[1]}"])


def environment_of(case: Case, setup: Setup, build: Path) -> dict[str, str]:
    settings = [word.replace("$FAKES", str(build / "fakes")) for word in case.words("env")]
    return setup.env | dict(word.split("=", 1) for word in settings)


def play(case: Case, programs: Programs, build: Path, cuda: Path, folder: Path) -> Outcome:
    setup = setup_for(case.words("uses"), build, cuda)
    viewer, trace = build / "bin/gputrace", folder / "trace"
    program = [*programs.command_for(case, setup, folder), *case.words("args")]
    stdout, stderr = folder / "stdout", folder / "stderr"
    with stdout.open("w") as out, stderr.open("w") as err:
        process = subprocess.Popen(
            [viewer, "run", "-o", trace, *case.words("options"), "--", *program],
            cwd=folder,
            env=environment_of(case, setup, build),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
        )
    try:
        for setting in case.settings["signal"]:
            send_signal(setting, process, stdout)
        status = process.wait(TIMEOUT_SECONDS)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    printed, run = stdout.read_text(errors="replace"), stderr.read_text(errors="replace")
    if status == SKIPPED:
        raise Unavailable(printed.strip(), installable=False)

    def report(*options: str) -> str:
        done = subprocess.run([viewer, "report", trace, *options], capture_output=True, text=True)
        if done.returncode != 0:
            raise ValueError(f"there is no report: {done.stderr}{run}")
        return done.stdout

    ending = signal.Signals(-status).name if status < 0 else str(status)
    return Outcome(ending, printed, run, report(), json.loads(report("--format", "json")))


def judge(case: Case, programs: Programs, options: argparse.Namespace) -> tuple[str, str]:
    """Returns "ok", "skipped" or "FAILED", and what to print after that word."""
    try:
        with tempfile.TemporaryDirectory(prefix="case-") as folder:
            outcome = play(case, programs, options.build.resolve(), options.cuda, Path(folder))
        broken = broken_facts(case, outcome)
    except Unavailable as lack:
        is_barred = lack.installable and os.environ.get("GPUTRACE_NO_SKIPS")
        return "FAILED" if is_barred else "skipped", f" because {lack}"
    except (ValueError, OSError, subprocess.TimeoutExpired) as error:
        return "FAILED", f"\n    {error}"
    details = "".join(f"\n    {line}" for line in broken)
    if options.verbose:
        details += f"\n{outcome.stdout}{outcome.run}--- report\n{outcome.text}"
    return "FAILED" if broken else "ok", details


def choose(names: list[str]) -> list[Case]:
    files = sorted(path for path in HERE.glob("*/*.*") if path.parent.name != "support")
    corpus = [case for path in files for case in read_cases(path)]
    chosen = []
    for name in names:
        if Path(name).is_file():
            chosen += read_cases(Path(name).resolve())
        elif matches := [case for case in corpus if name in case.name]:
            chosen += matches
        else:
            raise ValueError(f"no case has `{name}` in its name")
    return chosen if names else corpus


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="files, or parts of names (default: every case)")
    build = os.environ.get("GPUTRACE_BUILD", HERE.parents[1] / "build")
    parser.add_argument("--build", type=Path, default=build)
    parser.add_argument("--cuda", type=Path, default=os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    parser.add_argument("-j", "--jobs", type=int, default=os.cpu_count())
    parser.add_argument("-v", "--verbose", action="store_true", help="show output and reports")
    options = parser.parse_args()
    try:
        cases = choose(options.names)
    except ValueError as error:
        parser.error(str(error))
    # A shell's background job ignores SIGINT, and the cases would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    results = []
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(options.jobs) as pool:
        programs = Programs(Path(folder))
        judged = pool.map(lambda case: judge(case, programs, options), cases)
        for case, (result, details) in zip(cases, judged, strict=True):
            print(f"{case.name} ... {result}{details}", flush=True)
            results.append(result)
    right, wrong, skipped = map(results.count, ("ok", "FAILED", "skipped"))
    print(f"score: {right} of {right + wrong} right, {skipped} skipped")
    return 1 if wrong else 0 if right else SKIPPED


if __name__ == "__main__":
    sys.exit(main())
