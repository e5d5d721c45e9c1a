"""`gputrace stats` and `gputrace export`."""

import collections
import json
import subprocess

from recording.test_gpu_activity import SHARED, WORK, stand_ins
from support.harness import EXAMPLES, PROGRAMS, VIEWER, TraceTest, marked_line
from support.made_up import HOSTILE, INVISIBLE, write_made_up
from support.schemas import check


class Stats(TraceTest):
    def stats(self):
        stats = json.loads(self.viewer("stats", self.trace, "--format", "json").stdout)
        check("stats", stats)
        return stats

    def test_totals_a_real_run(self):
        self.traced(self.need_opencl(EXAMPLES / "cl_healthy"))
        stats, calls = self.stats(), self.calls()
        self.assertEqual(
            {row["function"]: row["calls"] for row in stats["functions"]},
            collections.Counter(call["function"] for call in calls),
        )
        self.assertEqual(
            sum(row["host_ns"] for row in stats["functions"]),
            sum(call["end_ns"] - call["start_ns"] for call in calls),
        )
        self.assertEqual(stats["failures"], sum(call["status"] != 0 for call in calls))
        (kernel,) = stats["kernels"]
        self.assertEqual((kernel["kernel"], kernel["launches"], kernel["gpu_ns"]), ("add", 1, None))
        moved = {row["direction"]: row["bytes"] for row in stats["moved"]}
        self.assertEqual(moved, {"host_to_device": 8192, "device_to_host": 4096})
        (memory,) = stats["memory"]
        self.assertEqual((memory["peak_bytes"], memory["never_freed"]), (8192, []))

    def test_names_the_line_of_what_was_never_freed(self):
        source = "tests/programs/recording/long_runs.cpp"
        program = PROGRAMS / "recording" / "on_vendor"
        self.need(program, "the OpenCL headers are not installed")
        self.traced(program, "ignored_failure", 50, 0)
        (site,) = self.stats()["memory"][0]["never_freed"]
        self.assertEqual((site["allocations"], site["bytes"]), (1, 12345))
        self.assertIn(f"long_runs.cpp:{marked_line(source, 'live')} ", site["place"])
        self.assertIn(site["place"], self.viewer("stats", self.trace).stdout)

    def test_gives_the_time_of_kernels_on_the_gpu(self):
        write_made_up(self.trace, "gpu_work", 4)
        self.assertEqual(self.stats()["kernels"][0]["gpu_ns"], 12_000_000)
        self.assertRegex(self.viewer("stats", self.trace).stdout, "4 +12.0 ms +3.00 ms +scale")


def nanoseconds(microseconds):
    return round(microseconds * 1000)


def span(event):
    return nanoseconds(event["ts"]), nanoseconds(event["ts"]) + nanoseconds(event["dur"])


class Export(TraceTest):
    def export(self):
        """The events by phase, once it is sure that each track's slices nest."""
        output = self.viewer("export", self.trace, "--format", "perfetto").stdout
        events = collections.defaultdict(list)
        for event in json.loads(output)["traceEvents"]:
            events[event["ph"]].append(event)
        open_until = collections.defaultdict(list)
        for event in sorted(events["X"], key=lambda event: (event["ts"], -event["dur"])):
            start, end = span(event)
            ends = open_until[event["tid"]]
            ends[:] = [each for each in ends if each > start]
            self.assertLessEqual(end, min(ends, default=end), event)
            ends.append(end)
        return events

    def arrows(self, events):
        """For each, the names of the slices that its two ends lie in."""

        def around(point):
            (name,) = [
                event["name"]
                for event in events["X"]
                if event["tid"] == point["tid"]
                and span(event)[0] <= nanoseconds(point["ts"]) <= span(event)[1]
            ]
            return name

        heads = {event["id"]: event for event in events["f"]}
        return [(around(tail), around(heads[tail["id"]])) for tail in events["s"]]

    def test_has_the_calls_the_memory_and_the_culprit_of_a_real_run(self):
        self.traced(self.need_opencl(EXAMPLES / "cl_work_group"))
        events = self.export()
        self.assertEqual(
            [(event["name"], *span(event)) for event in events["X"]],
            [(call["function"], call["start_ns"], call["end_ns"]) for call in self.calls()],
        )
        self.assertEqual([event["args"]["bytes"] for event in events["C"]], [512 * 512 * 4])
        (culprit,) = [event for event in events["i"] if event["name"] == "culprit"]
        self.assertEqual(nanoseconds(culprit["ts"]), self.report()["culprit"]["start_ns"])

    def test_joins_a_launch_to_its_queue(self):
        self.traced(self.need_opencl(EXAMPLES / "cl_healthy"))
        self.assertIn(("clEnqueueNDRangeKernel", "add"), self.arrows(self.export()))

    def test_takes_the_gpus_work_from_the_stand_in_cupti(self):
        self.need(SHARED, "the CUDA 13 toolkit with CUPTI is not installed")
        self.traced(SHARED, *WORK, env=stand_ins())
        events = self.export()
        work = [event["name"] for event in events["X"] if event["cat"] == "gpu"]
        self.assertCountEqual(work, ["copy", "scale", "memset", "copy"])
        self.assertEqual((len(events["s"]), len(events["f"])), (4, 4))

    def test_joins_each_launch_to_what_the_gpu_ran(self):
        write_made_up(self.trace, "gpu_work", 3)
        events = self.export()
        step = [("cudaMemcpyAsync", "copy"), ("cudaLaunchKernel", "scale")]
        self.assertEqual(self.arrows(events), 3 * step)
        self.assertIn("GPU 0 stream 7", [event["args"]["name"] for event in events["M"]])


class EveryCommand(TraceTest):
    def test_text_stays_text(self):
        write_made_up(self.trace, "text", HOSTILE)
        write_made_up(self.folder / "tame", "text", "tame")
        for command in (["stats"], ["export"], ["diff", "tame"]):
            with self.subTest(command):
                output = self.viewer(*command, self.trace, errors="strict").stdout
                self.assertIn("</script>", output)
                self.assertNotRegex(output, INVISIBLE)
                if command == ["export"]:
                    self.assertTrue(json.loads(output)["traceEvents"])

    def test_a_closed_pipe_ends_it_quietly(self):
        write_made_up(self.trace, "gpu_work", 2000)
        for command in (["export"], ["calls"], ["report", "--format", "html"]):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            with subprocess.Popen([VIEWER, *command, self.trace], **pipes) as viewer:
                self.assertTrue(viewer.stdout.read(10))
                viewer.stdout.close()
                self.assertEqual(viewer.stderr.read(), b"")
