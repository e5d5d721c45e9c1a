"""Text from a program stays text, and commands behave on a terminal and in a pipe."""

import json
import os
import pty
import re
import shutil
import signal
import subprocess
import time
from xml.etree import ElementTree

from support.harness import EXAMPLES, VIEWER
from support.scenarios import FOLDER
from support.sharing import SharingTest

HOSTILE = (
    "\x1b[2J\x1b]0;title\x07\r\u009b\u202e\udcff\udcc0 ``````\n```\n# heading\n"
    "<script>alert(1)</script> ![x](x.png) www.example.org @everyone #1 [/code] \\"
)


class TextStaysText(SharingTest):
    def trace_with(self, text):
        self.trace_indiscreet(
            text,
            folder=self.folder / text[:60].replace("/", ""),
            SOURCE=f"#error {text}\n",
            **dict.fromkeys(("KERNEL", "VALUE", "LAST_WORDS", "FILE", "CUDA_HOME"), text),
        )

    def output(self, *arguments):
        """Fails unless it is UTF-8, and has no control character but the line feed."""
        result = self.viewer(*arguments, text=False, errors=None)
        for stream in (result.stdout, result.stderr):
            self.assertNotRegex(stream.decode(), "[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")
        return result.stdout.decode()

    def rendered(self, post):
        """The post as GitHub's own parser sees it: each kind of node, and all text outside code."""
        self.need(shutil.which("cmark-gfm"), "cmark-gfm is not installed")
        extensions = ["-e", "autolink", "-e", "table", "-e", "strikethrough"]
        tree = self.bare("cmark-gfm", "--to", "xml", *extensions, input=post).stdout
        nodes = [(n.tag.split("}")[1], n.text) for n in ElementTree.fromstring(tree).iter()]
        self.assertLessEqual(
            {kind for kind, _ in nodes},
            {"document", "heading", "paragraph", "strong", "text", "code", "code_block"},
        )
        prose = [text.strip() for kind, text in nodes if kind == "text"]
        self.assertEqual(prose, ["gputrace:", "returned", "The calls just before", "Environment"])
        return [text for kind, text in nodes if kind == "code_block"]

    def test_in_the_terminal_json_and_markdown(self):
        self.trace_with(HOSTILE)
        self.assertIn(r"\x1b[2J", self.output("report", self.trace, "--all"))
        self.assertIn(r"\x1b[2J", self.output("calls", self.trace, "--stacks"))
        self.output("stats", self.trace)
        ending = json.loads(self.output("report", self.trace, "--format", "json"))["ending"]
        self.assertEqual(ending["text"], re.sub("[\udc80-\udcff]", "\ufffd", HOSTILE))
        for line in self.output("calls", self.trace, "--format", "jsonl").splitlines():
            json.loads(line)
        for command in (["report", "--format", "markdown", "--all"], ["share", "-o", self.zip]):
            diagnosis, _, _ = self.rendered(self.output(*command, self.trace))
            self.assertIn("<script>alert(1)</script>", diagnosis)

    def test_a_post_is_under_30000_characters_whatever_the_trace_holds(self):
        flood = "`" * 900 + " é\x01" * 40
        names = ("CUDA_HOME", "CUDA_PATH", "CUDA_DEVICE_ORDER", "PYOPENCL_CTX", "RUSTICL_ENABLE")
        self.trace_indiscreet(
            SOURCE=f"#error {flood}\n" * 100,
            KERNEL=flood * 50,
            LAST_WORDS=flood * 50,
            **dict.fromkeys(names, "\x01 " * 500),
        )
        post = self.output("report", self.trace, "--format", "markdown", "--all")
        self.assertLess(len(post.encode()), 30_000)
        self.assertIn("cut to fit a post", self.rendered(post)[2])

    def test_a_usual_post_is_one_screen_with_all_that_a_helper_asks_for(self):
        self.traced(self.need_opencl(EXAMPLES / "cl_work_group"))
        post = self.output("report", self.trace, "--format", "markdown")
        diagnosis, calls, environment = self.rendered(post)
        self.assertLess(post.count("\n"), 55)
        self.assertRegex(diagnosis, r"(?s)cause: clEnqueueND.*why \(confirmed\).*help:.*stack:")
        self.assertRegex(calls, r"clSetKernelArg.*\n(.*\n)*> 1:\d+ +clEnqueueNDRangeKernel.*\n$")
        self.assertRegex(environment, r"(?s)system:.*device:.*libOpenCL")


class PipesAndTerminals(SharingTest):
    def setUp(self):
        super().setUp()
        program = self.need(FOLDER / "on_vendor", "the OpenCL headers are not installed")
        self.traced(program, "ignored_failure", 2000, 1)

    def test_a_closed_pipe_ends_any_command_quietly(self):
        trace = self.trace
        commands = [["calls", trace], ["calls", trace, "--format", "jsonl"], ["stats", trace]]
        commands += [["report", trace, "--format", f] for f in ("text", "markdown", "html")]
        commands += [["export", trace], ["diff", trace, trace], ["explain", "-54"], ["--help"]]
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        closed = {"capture_output": False, "stdout": writer, "stderr": subprocess.PIPE}
        # Python itself ignores SIGPIPE, and without `restore_signals` the viewer inherits that.
        for restores in (True, False):
            for command in commands:
                result = self.viewer(*command, restore_signals=restores, **closed)
                self.assertEqual(result.stderr, "", command)
        self.viewer("report", trace, "--format", "html", "--check", status=1, **closed)
        self.assertNotIn("cannot", self.share(**closed).stderr)
        self.assertEqual(self.report(trace=self.zip)["verdict"], "fault")

    def test_long_work_shows_progress_on_a_terminal_only_and_wipes_it(self):
        self.traced(FOLDER / "on_vendor", "ignored_failure", 300_000, 1)
        self.assertNotIn("%", self.share().stderr)
        terminal, its_other_end = pty.openpty()
        with subprocess.Popen(
            [VIEWER, "share", self.trace, "-o", self.zip, "--force"],
            stdout=subprocess.DEVNULL,
            stderr=its_other_end,
            env={**os.environ, "TERM": "xterm"},
        ) as viewer:
            os.close(its_other_end)
            # Held up again and again, the work is long however fast the machine is.
            for _ in range(3):
                time.sleep(0.02)
                viewer.send_signal(signal.SIGSTOP)
                time.sleep(0.35)
                viewer.send_signal(signal.SIGCONT)
            shown = read_to_the_end(terminal)
        self.assertRegex(shown, r"gputrace: [a-z ]+: \d+%\r +\r")
        self.assertRegex(shown, r" \rgputrace: wrote")


def read_to_the_end(terminal):
    shown = b""
    with open(terminal, "rb", buffering=0) as stream:
        try:
            while piece := stream.read(4096):
                shown += piece
        except OSError:  # A terminal's way of ending.
            pass
    return shown.decode()
