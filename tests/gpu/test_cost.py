"""Writes down what tracing costs, as ratios within this run. No figure fails a case."""

import json
import shutil
import statistics
from concurrent.futures import ThreadPoolExecutor

from harness import BUNDLE, Case, needs_hardware, needs_package, script

ROUNDS = 3


def medians(runs):
    return {name: statistics.median(run[name] for run in runs) for name in runs[0]}


@needs_hardware
class Cost(Case):
    is_alone = True

    def figures(self, command, variables):
        result = self.bare(*command, kept_as="runs.txt", **variables)
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)

    def compare(self, variants, rounds=ROUNDS):
        """Each variant is a command and its variables. The first is the baseline."""
        with ThreadPoolExecutor(len(variants)) as pool:
            runs = {name: [] for name in variants}
            for _ in range(rounds):
                started = {name: pool.submit(self.figures, *how) for name, how in variants.items()}
                for name, run in started.items():
                    runs[name].append(run.result())
        baseline = medians(next(iter(runs.values())))
        for name, each in runs.items():
            figures = medians(each)
            cells = [
                f"{key} {value:.2f} ({value / baseline[key]:.3f}x)"
                for key, value in figures.items()
            ]
            self.note(f"{name}: {', '.join(cells)}")

    def compare_settings(self, *command):
        tracing = {"LD_PRELOAD": BUNDLE / "lib/libgputrace.so", "GPUTRACE_OUTPUT": self.trace}
        variants = {"untraced": (command, {})}
        for setting in ("off", "calls", "on"):
            variants[f"CUPTI {setting}"] = command, {**tracing, "GPUTRACE_CUPTI": setting}
        variants["the same, without tensors"] = command, {**tracing, "GPUTRACE_TENSORS": "off"}
        self.compare(variants)
        shutil.rmtree(self.trace)  # Too large to keep.


class Tracing(Cost):
    def test_launches(self):
        self.libraries = "cuda"
        self.compare_settings(BUNDLE / "bin/launch_cost")

    @needs_package("torch")
    def test_pytorch(self):
        self.compare_settings(*script("pytorch_cost.py"))


class Cupti(Cost):
    libraries = "cuda"

    def test_alone(self):
        uses = ["", "subscribed", "subscribed callbacks", "kernels", "kernels calls"]
        uses += ["kernels pinned", "kernels pinned bounded"]
        probe = BUNDLE / "bin/cupti_probe"
        self.compare({use or "unused": ([probe, "cost", *use.split()], {}) for use in uses}, 1)
