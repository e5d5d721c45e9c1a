"""To its caller and to the program, `gputrace run` is as `env` would be."""

import contextlib
import ctypes
import fcntl
import os
import pty
import re
import resource
import select
import shlex
import signal
import subprocess
import sys
import termios
import time
from pathlib import Path

from support.harness import EXAMPLES, SOURCE, VIEWER, TraceTest

ECHO = [sys.executable, "-S", str(SOURCE / "tests/programs/transparency/echo_signals.py")]
PATIENCE_SECONDS = 20
# It is the last that the kernel delivers, so what was sent before it has arrived by then.
LAST = signal.SIGRTMAX
STOPS = {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
CATCHABLE = sorted(signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, LAST})
# A stop and a SIGCONT erase each other while pending, so they go in separate rounds.
ROUNDS = [[each for each in CATCHABLE if each != signal.SIGCONT], [signal.SIGCONT]]


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


def children_of(pid):
    children = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(path.read_text().rpartition(") ")[2].split()[1]) == pid:
                children.append(int(path.parent.name))
    return sorted(children)


class Transparency(TraceTest):
    def under_run(self, *command):
        return [str(word) for word in (VIEWER, "run", "--quiet", "-o", self.trace, "--", *command)]

    def listen_to(self, descriptor):
        self.output, self.unread = descriptor, ""

    def expect(self, pattern):
        """The match, and all that came before it."""
        while not (found := re.search(pattern, self.unread)):
            ready = select.select([self.output], [], [], PATIENCE_SECONDS)[0]
            more = os.read(self.output, 65536) if ready else b""
            self.assertTrue(more, f"no {pattern!r} in {self.unread!r}")
            self.unread += more.decode(errors="replace")
        before, self.unread = self.unread[: found.start()], self.unread[found.end() :]
        return found, before

    def expect_pid(self):
        return int(self.expect(r"pid (\d+)\r?\n")[0][1])

    def arrivals(self, pid):
        os.kill(pid, LAST)
        return sorted(map(int, re.findall(r"got (\d+)", self.expect(rf"got {LAST:d}\r?\n")[1])))

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (result := condition()):
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.005)
        return result


class Job(Transparency):
    def start(self, *command, **options):
        """The command prints its pid first. `run` leads a process group, as under a shell."""
        options = {"preexec_fn": os.setpgrp, "stdout": subprocess.PIPE, **options}
        run = subprocess.Popen(self.under_run(*command), stdin=subprocess.PIPE, **options)
        self.addCleanup(run.__exit__, None, None, None)
        self.addCleanup(run.kill)
        self.listen_to(run.stdout.fileno())
        return run, self.expect_pid()

    def stop_signal_of(self, run):
        return self.until(lambda: os.waitid(os.P_PID, run.pid, os.WSTOPPED | os.WNOHANG)).si_status


class Signals(Job):
    def assert_each_arrives_once(self, send):
        for prelude in ("pass", "os.setpgid(0, 0)"):
            run, _ = self.start(*ECHO, prelude)
            job = [run.pid, *children_of(run.pid)]
            for signals in ROUNDS:
                for each in signals:
                    send(job, each)
                self.assertEqual(self.arrivals(run.pid), signals, prelude)

    def test_to_the_pid(self):
        self.assert_each_arrives_once(lambda job, each: os.kill(job[0], each))

    def test_to_the_group(self):
        self.assert_each_arrives_once(lambda job, each: os.killpg(job[0], each))

    def test_to_every_process_parent_first(self):
        self.assert_each_arrives_once(lambda job, each: [os.kill(pid, each) for pid in job])

    def test_to_every_process_parent_last(self):
        self.assert_each_arrives_once(lambda job, each: [os.kill(pid, each) for pid in job[::-1]])

    def test_to_the_pid_and_then_the_group_as_timeout_does(self):
        run, _ = self.start(*ECHO)
        os.kill(run.pid, signal.SIGTERM)
        os.killpg(run.pid, signal.SIGTERM)
        self.assertEqual(self.arrivals(run.pid), [signal.SIGTERM])

    def test_real_time_signals_are_counted(self):
        run, _ = self.start(*ECHO)
        for send in (os.kill, os.killpg, os.killpg) * 100:
            send(run.pid, signal.SIGRTMIN)
        self.assertEqual(self.arrivals(run.pid), [signal.SIGRTMIN] * 300)

    def test_a_queued_signal_keeps_its_value(self):
        run, _ = self.start(*ECHO)
        ctypes.CDLL(None).sigqueue(run.pid, signal.SIGRTMIN, ctypes.c_void_p(1234))
        self.assertEqual(self.expect(r"got (.*)\n")[0][1], f"{signal.SIGRTMIN:d}=1234")

    def test_to_those_whose_name_or_command_line_matches(self):
        run, _ = self.start(*ECHO)
        job = [run.pid, *children_of(run.pid)]
        for file, word in (("comm", "gputrace"), ("cmdline", "--quiet"), ("cmdline", ECHO[-1])):
            for pid in [pid for pid in job if word in Path(f"/proc/{pid}/{file}").read_text()]:
                os.kill(pid, signal.SIGUSR1)
            self.assertEqual(self.arrivals(run.pid), [signal.SIGUSR1], word)

    def test_a_hangup_reaches_the_program_when_run_leads_the_session(self):
        terminal, line = pty.openpty()
        self.addCleanup(os.close, line)

        def take_terminal():
            os.setsid()
            fcntl.ioctl(line, termios.TIOCSCTTY)

        run, _ = self.start(*ECHO, preexec_fn=take_terminal)
        os.close(terminal)
        self.assertEqual(self.arrivals(run.pid), [signal.SIGHUP, signal.SIGCONT])

    def test_a_signal_to_its_parent_reaches_the_caller(self):
        script = 'trap "echo told" USR1; "$@"; echo $?'
        result = self.bare("sh", "-c", script, "-", *self.under_run("sh", "-c", "kill -USR1 $PPID"))
        self.assertEqual(result.stdout, "told\n0\n")


class Ending(Job):
    def test_killing_run_ends_every_process(self):
        # A change of user clears the signal that a parent's death sends.
        for prelude in ("pass", "ctypes.CDLL(None).prctl(1, 0)"):
            run, _ = self.start(*ECHO, "import ctypes", prelude)
            job = children_of(run.pid)
            run.kill()
            self.until(lambda job=job: {state_of(pid) for pid in job} == {"Z"})

    def test_it_dies_of_the_programs_signal_and_has_recorded_that(self):
        def block_and_ignore():
            signal.signal(signal.SIGXCPU, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGXCPU})
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        prelude = [
            "signal.signal(signal.SIGXCPU, signal.SIG_DFL)",
            "signals.remove(signal.SIGXCPU)",
            "signal.pthread_sigmask(signal.SIG_SETMASK, signals)",
        ]
        run, _ = self.start(*ECHO, *prelude, preexec_fn=block_and_ignore)
        job = children_of(run.pid)
        run.send_signal(signal.SIGXCPU)
        self.assertEqual(run.wait(PATIENCE_SECONDS), -signal.SIGXCPU)
        self.assertEqual([pid for pid in job if Path(f"/proc/{pid}").exists()], [])
        self.assertIn("SIGXCPU", self.text_report())

    def test_a_pipe_that_the_program_closes_is_closed(self):
        run, _ = self.start("sh", "-c", "exec <&-; echo pid $$; exec sleep 60 >&-")
        self.assertTrue(select.select([run.stdout], [], [], PATIENCE_SECONDS)[0])
        self.assertEqual(run.stdout.read(), b"")
        self.assertRaises(BrokenPipeError, os.write, run.stdin.fileno(), b"x")


class Stopping(Job):
    def test_a_program_that_stops_itself_stops_the_job_until_any_of_it_is_continued(self):
        for stop in (signal.SIGSTOP, *STOPS):
            script = f"echo pid $$; for n in 1 2 3; do kill -{stop:d} $$; echo on; read x; done"
            run, program = self.start("sh", "-c", script + "; exit 3")
            for target in (run.pid, -run.pid, program):
                self.assertEqual(self.stop_signal_of(run), stop)
                self.until(lambda run=run: state_of(run.pid) == "T")
                os.kill(target, signal.SIGCONT)
                self.expect("on\n")
                self.until(lambda run=run: state_of(run.pid) != "T")
                os.write(run.stdin.fileno(), b"\n")
            self.assertEqual(run.wait(PATIENCE_SECONDS), 3)

    def test_sigstop_and_sigcont_for_the_pid_or_the_group(self):
        run, program = self.start(*ECHO)
        for stop in (os.kill, os.killpg):
            for resume in (os.kill, os.killpg):
                stop(run.pid, signal.SIGSTOP)
                self.until(lambda: state_of(program) == "T")
                resume(run.pid, signal.SIGCONT)
                self.assertEqual(self.arrivals(run.pid), [signal.SIGCONT])

    def test_killing_a_stopped_program_ends_the_job(self):
        run, program = self.start("sh", "-c", "echo pid $$; kill -STOP $$")
        self.stop_signal_of(run)
        os.kill(program, signal.SIGKILL)
        self.assertEqual(run.wait(PATIENCE_SECONDS), -signal.SIGKILL)


class Inheritance(Transparency):
    def test_what_the_program_starts_with(self):
        def prepare():
            for each in (signal.SIGCHLD, signal.SIGINT, signal.SIGPIPE, signal.SIGPROF):
                signal.signal(each, signal.SIG_IGN)
            signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM, signal.SIGRTMIN})
            resource.setrlimit(resource.RLIMIT_NOFILE, (100, 200))
            signal.setitimer(signal.ITIMER_REAL, 1000, 77)
            os.dup2(1, 9)
            os.close(0)
            os.close(2)

        script = """if True:
            import os, signal
            print(os.listdir("/proc/self/fd"), os.getpgrp(), os.getsid(0))
            print([signal.getitimer(kind)[1] for kind in range(3)])
            print([line for line in open("/proc/self/status") if line[:4] in "SigB SigI ShdP"])
            print(open("/proc/self/limits").read())"""
        command = [sys.executable, "-S", "-c", script]
        bare, traced = (
            self.bare(*words, preexec_fn=prepare, close_fds=False, check=True).stdout
            for words in (["env", *command], self.under_run(*command))
        )
        self.assertIn("77.0", bare)
        self.assertEqual(traced, bare)


class Terminal(Transparency):
    """A real bash on a real terminal."""

    def setUp(self):
        super().setUp()
        self.shell, self.terminal = pty.fork()
        if self.shell == 0:
            # The tests may have been started in the background.
            for each in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, *STOPS):
                signal.signal(each, signal.SIG_DFL)
            os.environ.update(PS1="outer> ", TERM="dumb", HISTFILE="")
            os.execvp("bash", ["bash", "--norc", "--noediting", "-i"])
        self.addCleanup(os.waitpid, self.shell, 0)
        self.addCleanup(os.close, self.terminal)
        self.listen_to(self.terminal)
        self.expect("outer> ")

    def type(self, text):
        os.write(self.terminal, text.encode())

    def launch(self, *command, suffix=""):
        self.type(shlex.join(self.under_run(*command)) + suffix + "\n")

    def test_each_key_and_a_new_size_signal_once(self):
        self.type("stty noflsh\n")  # Or each key would discard what the last one printed.
        self.expect("outer> ")
        for prelude in ("pass", "os.setpgid(0, 0)"):
            self.launch(*ECHO, prelude)
            program = self.expect_pid()
            run = os.tcgetpgrp(self.terminal)
            self.type("\x03\x1c\x1a")
            _, before = self.expect(r"\^Z")
            self.unread = before + self.unread  # The program may have answered the first two.
            size = bytes([len(prelude), 0, 80, 0, 0, 0, 0, 0])
            fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, size)
            expected = [signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP, signal.SIGWINCH]
            self.assertEqual(self.arrivals(run), expected)
            os.kill(program, signal.SIGKILL)
            self.expect("outer> ")

    def test_ctrl_z_bg_fg_and_ctrl_c(self):
        self.launch("sh", "-c", 'echo pid $$; while read x; do echo "<$x>"; done')
        program = self.expect_pid()
        self.type("\x1a")
        self.expect("Stopped(?s:.*)outer> ")
        self.type("bg; wait %1; echo status $?\n")
        self.expect(f"status {128 + signal.SIGTTIN}(?s:.*)outer> ")
        self.type("fg\nword\n")
        self.expect("<word>")
        self.type("\x03")
        self.expect("outer> ")
        self.type("echo status $?\n")
        self.expect("status 130")
        self.assertEqual(state_of(program), "Z")

    def test_a_shell_that_suspends_itself(self):
        self.launch("env", "PS1=in$((1+1))> ", "bash", "--norc", "--noediting", "-i")
        self.expect("in2> ")
        self.type("suspend\n")
        self.expect("Stopped(?s:.*)outer> ")
        self.type("fg\n")
        self.expect("in2> ")
        self.type("exit 5\n")
        self.expect("outer> ")
        self.type("echo status $?\n")
        self.expect("status 5")

    def test_a_program_in_a_group_of_its_own_can_read_the_terminal(self):
        script = "import os; os.setpgid(0, 0); print('<' + input() + '>')"
        self.launch(sys.executable, "-S", "-c", script, suffix="\nword")
        self.expect("<word>")

    def test_the_report_comes_before_the_prompt(self):
        program = self.need_opencl(EXAMPLES / "cl_work_group")
        self.type(f"stty tostop; {VIEWER} run -o {self.trace} -- {program}\n")
        self.assertIn("the trace is in", self.expect("outer> ")[1])
