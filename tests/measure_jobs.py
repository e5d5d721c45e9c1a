#!/usr/bin/env python3
"""Injects a fault at a random rank and step of random jobs, and counts the right verdicts.

The jobs have 4 to 16 processes on the stand-in NCCL, and a third of them have traces that wrap. A
verdict is right if its first finding names exactly the guilty rank, or if a healthy job with one
slow rank gets no finding. Without the stand-in the exit status is 77.
"""

import argparse
import json
import random
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from e2e.support import jobs

HEALTHY = "slow"
FAULTS = ("skip", "other-collective", "other-count", "kill", "exception", "stall")
MORE_FAULTS = (
    "other-type",
    "other-root",
    "swap",
    "skip-send",
    "skip-receive",
    "exit",
    "endless-kernel",
    "faulting-kernel",
    "same-gpu",
)
# A short wait for these could still end, so it is a hang only once a watchdog has said so.
NEED_A_WATCHDOG = ("stall", "endless-kernel")
CALLS_THAT_WRAP = 50_000  # In a trace of 1M.


@dataclass
class Case:
    number: int
    options: dict
    env: dict[str, str]

    @property
    def kind(self) -> str:
        return self.options["fault"]

    @property
    def guilty(self) -> list[int] | None:
        return None if self.kind == HEALTHY else [self.options["rank"]]

    def command_line(self, build: Path) -> str:
        variables = jobs.environment(Path(f"trace-{self.number}"), build) | self.env
        words = [f"{name}={value}" for name, value in variables.items()]
        program = str(jobs.program(build=build))
        return shlex.join(["env", *words, program, *jobs.arguments(**self.options)])


@dataclass
class Trial:
    case: Case
    is_right: bool
    said: str


def draw(seed: int, number: int, kind: str) -> Case:
    dice = random.Random(f"{seed} {number}")
    ranks, steps = dice.randint(4, 16), dice.randint(4, 12)
    wraps = dice.random() < 1 / 3
    step = dice.randrange(steps)
    options = {
        "ranks": ranks,
        "seed": dice.randint(1, 10**6),
        "steps": steps,
        "fault": kind,
        "rank": dice.randrange(ranks),
        "step": step,
    }
    has_watchdog = dice.random() < 0.5 or kind in NEED_A_WATCHDOG
    if kind == HEALTHY:
        # A busy machine must not make it time out.
        options |= {"watchdog": 60 if has_watchdog else None}
    else:
        options |= {"watchdog": 2, "limit": 30} if has_watchdog else {"limit": 2}
    if wraps:
        options["filler"] = CALLS_THAT_WRAP // (step + 1)
    return Case(number, options, {"GPUTRACE_MAX_SIZE": "1M"} if wraps else {})


def judge(case: Case, build: Path, trace: Path) -> Trial:
    command = [build / "bin/gputrace", "report", trace, "--format", "json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        return Trial(case, False, f"the report failed with {done.returncode}: {done.stderr}")
    findings = json.loads(done.stdout)["findings"]
    if not findings:
        return Trial(case, case.guilty is None, "no finding")
    first = findings[0]
    ranks = first.get("ranks", [])
    return Trial(case, ranks == case.guilty, f"ranks {ranks} [{first['rule']}] {first['message']}")


def try_case(case: Case, build: Path, keep: Path | None, is_traced: bool) -> Trial:
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace")
        done = jobs.run(trace if is_traced else None, build=build, env=case.env, **case.options)
        has_fault = jobs.FAULT_LINE in done.stdout
        if (done.returncode != 0, has_fault) != (case.kind != HEALTHY,) * 2:
            trial = Trial(case, False, f"the job went astray: {done.returncode} {done.stderr}")
        else:
            trial = judge(case, build, trace) if is_traced else Trial(case, True, "")
        if keep and not trial.is_right and trace.exists():
            shutil.copytree(trace, keep / f"{case.number}-{case.kind}", dirs_exist_ok=True)
    print(case.number, case.kind, "right" if trial.is_right else "WRONG", file=sys.stderr)
    return trial


def print_row(label: str, trials: list[Trial]) -> None:
    print(f"| {label} | {len(trials)} | {sum(trial.is_right for trial in trials)} |")


def print_results(trials: list[Trial], build: Path) -> None:
    for trial in trials:
        if not trial.is_right:
            case = trial.case
            print(f"{case.number}: {case.kind}, guilty {case.guilty}, but {trial.said}")
            print(f"  {case.command_line(build)}")
    print("| Fault | Jobs | Right |\n|---|---|---|")
    faulty = [trial for trial in trials if trial.case.kind != HEALTHY]
    for kind in dict.fromkeys(trial.case.kind for trial in faulty):
        print_row(kind, [trial for trial in faulty if trial.case.kind == kind])
    print_row("All faults", faulty)
    print_row("Those whose traces wrap", [trial for trial in faulty if trial.case.env])
    print_row("None, with a slow rank", [trial for trial in trials if trial.case.kind == HEALTHY])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--runs", type=int, default=100, help="how many jobs have a fault")
    parser.add_argument(
        "--healthy", type=int, help="how many have none; by default a fifth of that"
    )
    parser.add_argument("--more", action="store_true", help=f"also {', '.join(MORE_FAULTS)}")
    parser.add_argument("--only", nargs="+", choices=FAULTS + MORE_FAULTS, help="these faults")
    parser.add_argument("--jobs", type=int, default=2, help="how many run at once")
    parser.add_argument("--keep", type=Path, help="a folder for the traces of wrong cases")
    parser.add_argument("--floor", type=float, default=95, help="fail below this percentage")
    parser.add_argument("--untraced", action="store_true", help="only check how the jobs end")
    options = parser.parse_args()
    build = options.build.resolve()
    if not jobs.program(build=build).exists():
        print("skipped without the stand-in NCCL")
        sys.exit(77)
    faults = options.only or FAULTS + (MORE_FAULTS if options.more else ())
    kinds = [faults[number % len(faults)] for number in range(options.runs)]
    kinds += [HEALTHY] * (options.runs // 5 if options.healthy is None else options.healthy)
    cases = [draw(options.seed, number, kind) for number, kind in enumerate(kinds)]
    with ThreadPoolExecutor(options.jobs) as pool:
        is_traced = not options.untraced
        trials = list(pool.map(lambda case: try_case(case, build, options.keep, is_traced), cases))
    print_results(trials, build)
    if not all(trial.is_right for trial in trials[options.runs :]):
        sys.exit("A healthy job was not judged healthy.")
    if 100 * sum(trial.is_right for trial in trials[: options.runs]) < options.floor * options.runs:
        sys.exit(f"Fewer than {options.floor:g}% of the faults were judged right.")


if __name__ == "__main__":
    main()
