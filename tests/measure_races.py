#!/usr/bin/env python3
"""Drops one wait at a time from real OpenCL programs on PoCL, and counts the races that are found.

Each program uses several queues, or an out-of-order one. Most waits turn out to be redundant, or to
guard only the host's own accesses, so tests/races/oracle.py says which were needed. It fails if a
program that lacks nothing gets a finding, or if a race is reported that the oracle does not see.
`tests/run --all` installs the programs; with none of them the exit status is 77.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from races.oracle import Oracle, Written
from races.programs import PROGRAMS, Program

DROPPER = "fakes/libwait_dropper.so"
POCL = Path("/etc/OpenCL/vendors/pocl.icd")
NEEDS = {
    "race": "Two commands then race",
    "result": "A result is never waited for",
    "failed": "Neither, but the program fails",
    "none": "Neither, and it ends well",
}
ANSWERS = ("finding", "lead", "suspicion", "nothing")


@dataclass
class Run:
    status: int
    oracle: Oracle
    findings: list[dict]  # Those in which every call succeeded.
    leads: set[str]
    suspicions: set[str]


@dataclass
class Trial:
    program: str
    wait: str
    need: str
    answer: str
    faults: list[str]  # As the oracle sees them.
    said: list[str]

    @property
    def is_missed(self) -> bool:
        return self.need != "none" and self.answer != "finding"

    @property
    def is_unfounded(self) -> bool:
        return self.need not in ("race", "result") and self.answer == "finding"


def without_numbers(texts: list[str]) -> set[str]:
    return {re.sub(r"\b\d[\da-fx,.]*", "N", text) for text in texts}


class Subject:
    def __init__(self, program: Program, build: Path, folder: Path) -> None:
        self.program, self.build, self.folder = program, build, folder
        self.trace = folder / "trace"
        self.written: Written = set()
        self.written = self.play({"WATCH_KERNELS": "1"}, 600)[
            1
        ].written  # It also fills the caches.
        self.whole = self.run("", 600)

    def play(self, settings: dict[str, str], seconds: int) -> tuple[int, Oracle]:
        log = self.folder / "log"
        log.write_text("")
        variables = {
            "LD_PRELOAD": self.build / DROPPER,
            "OCL_ICD_VENDORS": POCL,
            "STARPU_HOME": self.folder,
            "WAIT_LOG": log,
        }
        words = [
            f"{name}={value}" for name, value in (variables | self.program.env | settings).items()
        ]
        command = ["timeout", "--signal=KILL", str(seconds), "env", *words, *self.program.command]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, check=False)
        return done.returncode, Oracle(log.read_text(), self.written)

    def run(self, dropped: str, seconds: int) -> Run:
        shutil.rmtree(self.trace, ignore_errors=True)
        preload = f"{self.build / DROPPER}:{self.build / 'lib/libgputrace.so'}"
        settings = {"LD_PRELOAD": preload, "GPUTRACE_OUTPUT": str(self.trace), "DROP_WAIT": dropped}
        status, oracle = self.play(settings, seconds)
        command = [self.build / "bin/gputrace", "report", self.trace, "--all", "--format", "json"]
        report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        findings = [finding for finding in report["findings"] if finding.get("hazard")]
        remarks = [without_numbers(report.get(key, [])) for key in ("leads", "suspicions")]
        return Run(status, oracle, findings, *remarks)

    def trial(self, wait: str) -> Trial | None:
        """None if this run never came to that wait."""
        run, whole = self.run(wait, 30), self.whole
        if wait not in run.oracle.waits:
            return None
        races = run.oracle.races() - whole.oracle.races()
        results = run.oracle.unawaited() - whole.oracle.unawaited()
        need = "race" if races else "result" if results else "failed" if run.status else "none"
        said = {
            "finding": [f"[{each['rule']}] {each['message']}" for each in run.findings],
            "lead": sorted(run.leads - whole.leads),
            "suspicion": sorted(run.suspicions - whole.suspicions),
        }
        answer = next((kind for kind in said if said[kind]), "nothing")
        return Trial(
            self.program.name, wait, need, answer, sorted(races | results), said.get(answer, [])
        )


def measure(program: Program, build: Path, keep: Path | None) -> tuple[list[Trial], list[str]]:
    """The trials, and what is wrong with the run that lacks nothing."""
    with tempfile.TemporaryDirectory() as folder:
        subject = Subject(program, build, Path(folder))

        def keep_run(name: str) -> None:
            if keep:
                shutil.copytree(folder, keep / re.sub(r"\W+", "-", name), dirs_exist_ok=True)

        whole = subject.whole
        problems = [f"gets a finding: {finding['message']}" for finding in whole.findings]
        problems += [f"ends with status {whole.status}"] if whole.status else []
        problems += [] if whole.oracle.is_concurrent() else ["has one in-order queue"]
        if problems:
            keep_run(program.name)
            return [], [f"{program.name}, with no wait dropped, {each}" for each in problems]
        trials = []
        for trial in filter(None, map(subject.trial, whole.oracle.waits)):
            trials.append(trial)
            print(trial, file=sys.stderr)
            if trial.is_missed or trial.is_unfounded:
                keep_run(f"{program.name} {trial.wait}")
        return trials, []


def print_row(label: str, trials: list[Trial]) -> None:
    counts = [sum(trial.answer == answer for trial in trials) for answer in ANSWERS]
    print("|", " | ".join(map(str, [label, len(trials), *counts])), "|")


def print_results(trials: list[Trial]) -> None:
    print("| Without the wait | Waits | Finding | Only a lead | Only a suspicion | Nothing |")
    print("|---|---|---|---|---|---|")
    for need, label in NEEDS.items():
        print_row(label, [trial for trial in trials if trial.need == need])
    print_row("All", trials)
    needed = [trial for trial in trials if trial.need != "none"]
    for name in dict.fromkeys(trial.program.split()[0] for trial in trials):
        print_row(f"{name}, needed", [t for t in needed if t.program.startswith(name)])
    for trial in needed:
        if trial.is_missed:
            print(f"{trial.answer}: {trial.program} {trial.wait}: {[*trial.faults, trial.need][0]}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--only", default="", help="the programs whose names have this")
    parser.add_argument(
        "--keep", type=Path, help="a folder for the traces of misses and false alarms"
    )
    options = parser.parse_args()
    build = options.build.resolve()
    trials, problems = [], []
    for program in PROGRAMS:
        paths = (build / DROPPER, POCL, program.command[0], *program.needs)
        if missing := [str(path) for path in paths if not os.path.exists(path)]:
            print(f"{program.name} ... skipped without {', '.join(missing)}")
        elif options.only in program.name:
            its_trials, its_problems = measure(program, build, options.keep)
            trials += its_trials
            problems += its_problems
    if not trials and not problems:
        sys.exit(77)
    print_results(trials)
    problems += [f"unfounded: {t.program} {t.wait}: {t.said[0]}" for t in trials if t.is_unfounded]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
