"""A file past the limits of docs/input-limits.md is refused, and no path in one is trusted."""

import ctypes
import os
import resource
import struct

from support.harness import TraceTest
from support.trace_bytes import (
    ENTRY,
    FACT,
    LIST,
    SIGNATURE,
    STACK,
    TEXT,
    TEXT_ID,
    call,
    fact,
    record,
    signature,
    thread,
    trace_file,
    value,
)

MALLOC = signature("cudaMalloc(devPtr: out devptr, size: usize) -> cudaError")
FAILURE = 2


def capped():
    """A viewer that has no limit of its own dies of one of these."""
    resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (100, 100))


class MadeUpTrace(TraceTest):
    def view(self, *command, status=0, **options):
        return self.viewer(
            *(command or ["report"]), self.trace, status=status, preexec_fn=capped, **options
        )

    def write(self, dictionary, calls=()):
        self.trace.write_bytes(trace_file(dictionary, calls))

    def refusal(self, dictionary, calls=(), **options):
        self.write(dictionary, calls)
        return self.view(status=2, **options).stderr


class Limits(MadeUpTrace):
    def test_counts(self):
        for item, chunks, reason in (
            (record(SIGNATURE, 1, "a", 0, 0, "f() -> void") * 2000, 11, "20000 functions"),
            (record(FACT, "a") * 10_000, 21, "200000 facts"),
            (record(STACK, 1) * 16_000, 1001, "16000000 texts, stacks"),
            (record(TEXT, 1, "a" * 60_000), 280, "16777216 bytes in one text"),
        ):
            self.assertIn(f"more than {reason}", self.refusal([item] * chunks))

    def test_a_long_text_that_is_referred_to_endlessly(self):
        text = [record(TEXT, 1, "a" * 60_000)] * 100
        calls = [thread() + call(0, [TEXT_ID + value(1)] * 20_000, status=FAILURE)]
        cap = {"GPUTRACE_VIEWER_MEMORY": "100M"}
        self.assertIn("more than 100 MiB of memory", self.refusal([MALLOC, *text], calls, env=cap))
        misspelt = self.view(status=2, env={"GPUTRACE_VIEWER_MEMORY": "lots"})
        self.assertIn("not a size", misspelt.stderr)

    def test_the_ends_of_calls_that_nest_without_end_are_not_searched_for(self):
        for since_parent in (1, 1 << 40):
            self.write([MALLOC], [thread() + record(ENTRY, 1, 1, since_parent, 0) * 1000])
            states = [each["state"] for each in self.calls()]
            self.assertEqual(len(states), 1000)
            self.assertGreater(states.count("return_lost"), 900)

    def test_failures_that_each_have_their_own_status_are_counted_together(self):
        failures = b"".join(call(0, 1, status=status) for status in range(2000, 5000))
        self.write([MALLOC], [thread() + failures])
        counts = [finding["count"] for finding in self.report("--all")["findings"]]
        self.assertEqual((len(counts), sum(counts)), (2501, 3000))

    def test_a_value_that_is_too_deep_or_too_long_is_absent(self):
        for bad in ((LIST + value(1)) * 30_000 + value(7), LIST + value(1 << 62) + value(7)):
            self.write([MALLOC], [thread() + call(0, bad, status=FAILURE)])
            self.assertIsNone(self.calls()[0]["args"]["size"])
            self.view()

    def test_a_name_that_would_expand_to_gigabytes_stays_mangled(self):
        def name(doublings):
            digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"[:doublings]
            return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits)

        launch = signature("cudaLaunchKernel(func: kernel) -> cudaError")
        self.write([launch], [thread() + call([1, name(1)]) + call([2, name(36)])])
        listed = self.view("calls", "--format", "jsonl").stdout
        self.assertIn("f(A<int, int>, A<A<int, int>, A<int, int> >)", listed)
        self.assertIn(name(36), listed)

    def test_a_long_name_is_demangled_unless_it_would_overflow_the_stack(self):
        long = "_Z4gemmI" + "".join(f"N7cutlass4TileILi{n}EEE" for n in range(150)) + "Evv"
        too_deep = "_Z1fIiEv" + "RT_" * 680 + ("N1A" + "IE" * 330 + "E") * 3
        launch = signature("cudaLaunchKernel(func: kernel) -> cudaError")
        self.write([launch], [thread() + call([1, long]) + call([2, too_deep])])
        listed = self.view("calls", "--format", "jsonl").stdout
        self.assertIn("cutlass::Tile<149> >()", listed)
        self.assertIn(too_deep, listed)


class Paths(MadeUpTrace):
    def opened_by_every_command(self, paths):
        """Those of `paths` that are opened, when the trace names them wherever it can name one."""
        places = [str(path) for path in paths]
        modules = [
            fact("module", id=n, path=p, name=p, soname="libcuda.so.1")
            for n, p in enumerate(places, 1)
        ]
        others = [fact("load", name=p, path=p) + fact("installed", path=p) for p in places]
        ending = fact("assertion", text="0", file=places[0], line=1, ticks=99)
        stack = record(STACK, 1, [item for n in range(len(paths)) for item in (n + 1, 4096)])
        process = fact("process", pid=1, program=places[0], command=places[0], run="a")
        self.write(
            [MALLOC, *modules, *others, stack, ending, process],
            [thread() + call(0, 1, status=FAILURE, stack=1)],
        )

        libc, on_open = ctypes.CDLL(None), 0x20
        watcher = libc.inotify_init1(os.O_NONBLOCK)
        self.need(watcher >= 0, "inotify is not available")
        self.addCleanup(os.close, watcher)
        watched = {libc.inotify_add_watch(watcher, bytes(path), on_open): path for path in paths}
        commands = [["report", "--all", "--format", each] for each in ("text", "json", "html")]
        commands += [["calls", "--stacks"], ["stats"], ["export"], ["diff", self.trace]]
        for command in [*commands, ["share", "-o", "shared.zip"]]:
            self.view(*command)
        events = struct.iter_unpack("iIII", os.read(watcher, 1 << 16))
        return {watched[event[0]].name for event in events}

    def test_only_a_regular_file_is_opened_and_nothing_is_run(self):
        script, pipe, folder, link = (
            self.folder / name for name in ("script", "pipe", "folder", "link")
        )
        script.write_text(f"#!/bin/sh\ntouch {self.folder}/ran\n")
        script.chmod(0o755)
        os.mkfifo(pipe)
        os.mkfifo(self.folder / "linked")
        link.symlink_to("linked")
        folder.mkdir()
        self.assertEqual(self.opened_by_every_command([script, pipe, folder, link]), {"script"})
        self.assertFalse((self.folder / "ran").exists())

    def test_a_pipe_or_a_file_of_the_kernel_is_no_trace(self):
        self.trace.mkdir()
        os.mkfifo(self.trace / "1.gputrace")
        self.assertIn("not a regular file", self.view(status=2).stderr)
        self.assertIn(
            "not a regular file", self.viewer("report", "/proc/self/stat", status=2).stderr
        )
