#!/usr/bin/env python3
"""Counts how many OpenCL faults give a reproducer that builds cleanly and fails the same way.

cases     every run of tests/cases, on an OpenCL driver, in which gputrace finds a fault
mistakes  the mistakes of tests/programs/opencl_faults, on each driver
injected  one call refused at random in a real program, as in measure_culprits.py
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import measure_culprits as culprits

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE / "cases"))

import run as cases  # noqa: E402
from support.drivers import DRIVERS  # noqa: E402
from support.setups import Unavailable, setup_for  # noqa: E402

CUDA = Path("/usr/local/cuda")
# Results, callbacks, and a source that is now one string.
UNLIKE = ("errcode_ret", "event", "pfn_notify", "user_data", "count", "strings", "lengths")
Report = dict[str, Any]
Env = dict[str, str]
Done = subprocess.CompletedProcess[str]


@dataclass
class Result:
    name: str
    lines: int = 0
    lines_with_header: int = 0
    miss: str = ""  # Empty if it failed the same way.
    is_declined: bool = False  # gputrace said that it could not write it.
    asks_for_data: bool = False


def execute(*command: str | Path, env: Env | None = None) -> Done:
    bounded = ("timeout", "--foreground", "60", *command)
    return subprocess.run(bounded, env=env, capture_output=True, text=True, errors="replace")


def last_line(text: str) -> str:
    return (text.strip().splitlines() or [""])[-1][:200]


def without_addresses(value: Any) -> str:
    return re.sub(r"0x[0-9a-f]{6,}|\b\d{14,}\b", "ADDRESS", json.dumps(value))


class Trial:
    """A trace in a folder of its own, and its reproducer."""

    def __init__(self, options: argparse.Namespace, name: str) -> None:
        self.name, self.viewer = name, options.build / "bin/gputrace"
        self.folder = options.scratch / re.sub(r"[^\w@.-]", "-", name)
        self.folder.mkdir()
        self.program = self.folder / "out/repro"

    def report(self, trace: str = "trace") -> Report:
        done = execute(self.viewer, "report", self.folder / trace, "--format", "json")
        return dict(json.loads(done.stdout))

    def record(self, *command: str | Path, env: Env, trace: str = "trace") -> Done:
        return execute(self.viewer, "run", "--quiet", "-o", self.folder / trace, *command, env=env)

    def result(self, judge: Callable[[], str]) -> Result:
        written = execute(self.viewer, "repro", self.folder / "trace", "-o", self.program.parent)
        if written.returncode in (1, 2):
            reasons = re.findall(r"missing: .*", written.stderr) or [last_line(written.stderr)]
            return Result(
                self.name,
                miss=reasons[0],
                is_declined=True,
                asks_for_data="--keep-data" in written.stderr,
            )
        if written.returncode != 0:
            return Result(self.name, miss=f"gputrace ended with {written.returncode}")
        lines, header = (
            self.program.with_suffix(end).read_text().count("\n") for end in (".c", ".h")
        )
        made = execute("make", "-s", "-C", self.program.parent)
        warning = next(iter(re.findall(r"(?:warning|error): .*", made.stderr)), made.stderr)
        return Result(
            self.name,
            lines,
            lines + header,
            warning or judge(),
            asks_for_data="--keep-data" in written.stderr,
        )

    def refusing_last(self, env: Env) -> Env:
        """A layer that refuses the Nth call is told how many the reproducer makes."""
        if "FAIL_NTH" not in env:
            return env
        log = self.folder / "counts"
        log.write_text("")
        execute(self.program, env=env | {"FAIL_NTH": "-1", "SEEN_LOG": str(log)})
        return env | {"FAIL_NTH": str(log.read_text().count("\n") or -1)}

    def judge(self, env: Env, options: list[str]) -> str:
        """It must die of the same signal, or name the call and exit with 1."""
        traced = self.report()
        done = execute(self.program, env=env)
        if done.returncode < 0:
            ending = signal.Signals(-done.returncode).name
            died = traced["ending"].get("signal_name")
            if died == ending and not re.search(r"\bcl[A-Z]", done.stdout):
                return "it died without naming the call"
            return "" if died == ending else f"it died of {ending}, not {died}"
        # A driver may exit inside a call.
        if "died in" in last_line(done.stdout) and done.returncode == traced["ending"].get(
            "status"
        ):
            return ""
        if done.returncode != 1 or not re.search(r"\bcl[A-Z]", done.stdout):
            return f"it exited with {done.returncode}: {last_line(done.stdout)}"
        if "the same mistake" not in done.stdout:
            return ""
        # The program cannot see such a fault, so its word is not enough.
        self.record(*options, "--", self.program, env=env, trace="again")
        rules = [finding["rule"] for finding in self.report("again")["findings"]]
        return "" if traced["findings"][0]["rule"] in rules else f"its own trace has {rules}"


def from_case(
    options: argparse.Namespace, programs: cases.Programs, case: cases.Case, keeps_data: bool
) -> Result | None:
    trial = Trial(options, case.name + "+data" * keeps_data)
    if keeps_data:
        case = replace(
            case, settings=case.settings | {"options": [*case.settings["options"], "--keep-data"]}
        )
    try:
        outcome = cases.play(case, programs, options.build, CUDA, trial.folder)
    except Unavailable:
        return None
    if outcome.data["verdict"] != "fault":
        return None
    env = cases.environment_of(
        case, setup_for(case.words("uses"), options.build, CUDA), options.build
    )
    return trial.result(lambda: trial.judge(trial.refusing_last(env), case.words("options")))


def from_mistake(
    options: argparse.Namespace, scenario: str, driver: str, keeps_data: bool
) -> Result | None:
    trial = Trial(options, f"{scenario}@{driver}" + "+data" * keeps_data)
    env = os.environ | DRIVERS[driver].env
    program = options.build / "programs/opencl_faults"
    trial.record(*["--keep-data"] * keeps_data, "--", program, scenario, env=env)
    if trial.report()["verdict"] != "fault":
        return None
    return trial.result(partial(trial.judge, env, []))


def from_refusal(
    options: argparse.Namespace,
    program: culprits.Program,
    function: str,
    nth: int,
    status: int,
    keeps_data: bool,
) -> Result | None:
    trial = Trial(options, f"{program.name}:{function}:{nth}:{status}" + "+data" * keeps_data)
    layer = (
        os.environ | DRIVERS["pocl3"].env | {"OPENCL_LAYERS": str(options.build / culprits.LAYER)}
    )
    refusal = {"FAIL_FUNCTION": function, "FAIL_STATUS": str(status)}
    preload = {
        "LD_PRELOAD": str(options.build / "lib/libgputrace.so"),
        "GPUTRACE_OUTPUT": str(trial.folder / "trace"),
    }
    preload["GPUTRACE_KEEP_DATA"] = str(int(keeps_data))
    program.play(refusal | preload | DRIVERS["pocl3"].env | {"FAIL_NTH": str(nth)})
    if not (culprit := trial.report()["culprit"]):
        return None

    def judge() -> str:
        """The call must work on the real driver, and be the same call when it is refused."""
        healthy = execute(trial.program, env=layer)
        if healthy.returncode != 0 or "succeeded here" not in healthy.stdout:
            return f"with no refusal: {last_line(healthy.stdout)}"
        refusing = trial.refusing_last(layer | refusal | {"FAIL_NTH": str(nth)})
        if miss := trial.judge(refusing, []):
            return miss
        execute(
            trial.program, env=refusing | preload | {"GPUTRACE_OUTPUT": str(trial.folder / "again")}
        )
        listed = execute(
            trial.viewer,
            "calls",
            trial.folder / "again",
            "--function",
            function,
            "--format",
            "jsonl",
        )
        again = json.loads(listed.stdout.splitlines()[-1])
        for name, value in culprit["args"].items():
            is_compared = name not in UNLIKE and not str(value).startswith("&")
            if is_compared and without_addresses(value) != without_addresses(
                again["args"].get(name)
            ):
                return f"its {name} is {again['args'].get(name)}, not {value}"[:200]
        return ""

    return trial.result(judge)


def trials_of(group: str, options: argparse.Namespace) -> Iterator[Callable[[bool], Result | None]]:
    if group == "cases":
        (options.scratch / "programs").mkdir()
        programs = cases.Programs(options.scratch / "programs")
        for case in cases.choose(options.only):
            uses = {
                "pocl3" if word in ("pocl", "odd-layer") else word for word in case.words("uses")
            }
            is_healthy = any(
                fact.subject == "verdict"
                and fact.relation == "is"
                and "fault" not in fact.value.split(" | ")
                for fact in case.facts
            )
            # Those faults are gputrace's own, or planted in the process's memory.
            is_foreign = case.name.startswith("own_harm/")
            if uses & set(options.drivers) and not is_healthy and not is_foreign:
                yield partial(from_case, options, programs, case)
    elif group == "mistakes":
        table = (HERE / "e2e/diagnosis/test_opencl_faults.py").read_text().partition("\n]")[0]
        for scenario in re.findall(r'^    \("(\w+)"', table, re.MULTILINE):
            for driver in options.drivers:
                if any(name in f"{scenario}@{driver}" for name in options.only or [""]):
                    yield partial(from_mistake, options, scenario, driver)
    else:
        chance = random.Random(options.seed)
        for name, command in culprits.commands(options.build).items():
            program = culprits.Program(name, command, options.build)
            for choice in list(
                dict.fromkeys(program.draw(chance) for _ in range(100 * options.runs))
            )[: options.runs]:
                yield partial(from_refusal, options, program, *choice)


def attempt(trial: Callable[[bool], Result | None]) -> Result | None:
    """As a user would: again with --keep-data, if it missed and gputrace had asked for that."""
    result = trial(False)
    return trial(True) if result and result.miss and result.asks_for_data else result


def print_row(label: str, results: list[Result]) -> None:
    same = sum(not result.miss for result in results)
    declined = sum(result.is_declined for result in results)
    written = [result for result in results if result.lines] or [Result("")]
    lines = statistics.median_low(result.lines for result in written)
    with_header = statistics.median_low(result.lines_with_header for result in written)
    with_data = sum(not result.miss and result.name.endswith("+data") for result in results)
    cells = [
        label,
        len(results),
        f"{same} ({100 * same / max(len(results), 1):.1f}%)",
        with_data,
        declined,
        len(results) - same - declined,
        lines,
        with_header,
    ]
    print("|", " | ".join(map(str, cells)), "|")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("groups", nargs="*", default=["cases", "mistakes", "injected"])
    parser.add_argument(
        "--build", type=lambda path: Path(path).resolve(), default=HERE.parent / "build"
    )
    parser.add_argument("--drivers", nargs="+", choices=DRIVERS, default=list(DRIVERS))
    parser.add_argument(
        "--only", nargs="+", default=[], help="parts of the names of cases or mistakes"
    )
    parser.add_argument("--runs", type=int, default=25, help="refusals for each program")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the reproducers")
    parser.add_argument("--floor", type=float, default=0, metavar="PERCENT", help="fail under this")
    options = parser.parse_args()
    needed = [*(DRIVERS[name].icd for name in options.drivers), options.build / culprits.LAYER]
    if missing := [str(path) for path in needed if not path.exists()]:
        print(f"reproducers ... skipped without {', '.join(missing)}")
        sys.exit(77)
    # A shell's background job ignores SIGINT, and the cases would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    options.scratch = options.keep or Path(tempfile.mkdtemp(prefix="repro-"))
    options.scratch.mkdir(exist_ok=not options.keep)
    groups: dict[str, list[Result]] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for group in options.groups:
            for result in filter(None, pool.map(attempt, trials_of(group, options))):
                groups.setdefault(group, []).append(result)
                if result.miss:
                    print(f"{result.name}: {result.miss}", flush=True)
    if not options.keep:
        shutil.rmtree(options.scratch)
    everything = [result for results in groups.values() for result in results]
    print("| Faults | Count | Same way | With data | Declined | Missed | Lines | With repro.h |")
    print("|---|---|---|---|---|---|---|---|")
    for label, results in (*groups.items(), ("all", everything)):
        print_row(label, results)
    same = sum(not result.miss for result in everything)
    sys.exit(not everything or 100 * same < options.floor * len(everything))


if __name__ == "__main__":
    main()
