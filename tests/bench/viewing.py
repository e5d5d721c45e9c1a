"""What the viewer costs on large traces, by its CPU time."""

import json
import os
import shutil
import subprocess

from table import row

OUTPUTS = {
    "Markdown": ["report", "--format", "markdown"],
    "HTML": ["report", "--format", "html"],
    "`share`": ["share", "--force", "-o", "report.zip"],
}


def cost_once(bench, *words):
    command = [bench.viewer, *words, bench.trace]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=bench.trace.parent, text=True, **quiet) as viewer:
        said = viewer.stderr.read()
        _, status, usage = os.wait4(viewer.pid, 0)
    if status != 0:
        raise SystemExit(f"gputrace {words[0]} failed with wait status {status}: {said}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


def cost(bench, *words):
    """The seconds and KiB of the median round."""
    return sorted(cost_once(bench, *words) for _ in range(bench.rounds))[bench.rounds // 2]


def clock_reads_a_call(seconds, calls, clock_read_ns):
    return f"{seconds * 1e9 / calls / clock_read_ns:.1f} clock reads a call"


def report(bench):
    read_ns = bench.median_of(bench.clock_read_ns)
    results = []
    for count in (bench.count(2_000_000), bench.count(20_000_000)):
        bench.loop("many-sites", count, env={**bench.traced, "GPUTRACE_MAX_SIZE": "2G"})
        results.append(cost(bench, "report"))
    (short_seconds, _), (seconds, kib) = results
    row(f"`report` on {count:,} calls", clock_reads_a_call(seconds, count, read_ns), "10")
    row("The same, against a tenth of the calls", f"{seconds / short_seconds:.1f}x", "12x")
    row("Its memory", f"{kib / 1024:.0f} MiB", "256 MiB")


def launches(bench):
    read_ns = bench.median_of(bench.clock_read_ns)
    for sites in (200, 200_000):
        program = [bench.programs / "launches", sites, bench.count(7_000_000)]
        bench.run(program, {**bench.traced, "GPUTRACE_CUPTI": "off"})
        verdict = subprocess.check_output([bench.viewer, "report", bench.trace, "--format", "json"])
        seconds, _ = cost(bench, "report")
        figure = clock_reads_a_call(seconds, json.loads(verdict)["calls"], read_ns)
        row(f"`report` on CUDA launches from {sites:,} call sites", figure, "12")
        for name, words in OUTPUTS.items():
            figure = f"{cost(bench, *words)[0] / seconds:.1f}x"
            row(f"{name} on those from {sites:,}, against `report`", figure, "3x")


def races(bench):
    def compare(what):
        ratio = bench.median_of(
            lambda: cost_once(bench, "report")[0] / cost_once(bench, "report", "--no-races")[0]
        )
        row(f"`report` on {what}, against `--no-races`", f"{ratio:.2f}x", "1.5x")

    env = {**bench.traced, "GPUTRACE_CUPTI": "off", "GPUTRACE_MAX_SIZE": "2G"}
    bench.run([bench.programs / "gemm", 8, bench.count(30_000)], env)
    compare("CLBlast")
    rounds = bench.count(500_000)
    for streams, what in ((1, "one CUDA stream"), (4, "4 streams"), (64, "64 streams")):
        bench.run([bench.programs / "streams", streams, rounds], env)
        compare(what)
    seconds, kib = cost(bench, "report")
    bench.run([bench.programs / "streams", 64, rounds // 10], env)
    figure = f"{seconds / cost(bench, 'report')[0]:.1f}x, in {kib / 1024:.0f} MiB"
    row("The last, against a tenth of the calls", figure, "12x, in 256 MiB")


def processes(bench):
    commands = {"`report`": ["report"], **OUTPUTS, "`diff`": ["diff", bench.trace]}
    results = []
    for count in (bench.count(512), bench.count(5120)):
        bench.run([bench.programs / "workers", count], bench.traced)
        results.append({name: cost(bench, *words) for name, words in commands.items()})
    for name in commands:
        (few_seconds, _), (seconds, kib) = (result[name] for result in results)
        figure = f"{seconds / few_seconds:.1f}x, in {kib / 1024:.0f} MiB"
        row(f"{name} on {count:,} processes, against a tenth", figure, "12x, in 256 MiB")


def ranks(bench):
    def cost_of(rank_count, steps):
        shutil.rmtree(bench.trace, ignore_errors=True)
        bench.trace.mkdir()
        maker = bench.programs.parent / "made_up" / "made_up"
        subprocess.run([maker, "job", bench.trace, str(rank_count), str(steps)], check=True)
        return cost(bench, "report")

    steps = bench.count(2000)
    seconds, kib = cost_of(512, steps)
    row(
        "`report` on a hung job of 512 ranks, against 64",
        f"{seconds / cost_of(64, steps)[0]:.1f}x",
        "10x",
    )
    row(
        "The same, against a quarter of the calls",
        f"{seconds / cost_of(512, steps // 4)[0]:.1f}x",
        "5x",
    )
    row("Its memory", f"{kib / 1024:.0f} MiB", "256 MiB")
