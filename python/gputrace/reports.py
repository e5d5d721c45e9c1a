"""The viewer's report, as an object that a notebook can show."""

from __future__ import annotations

import html
import json
import os
import subprocess
from functools import cached_property
from pathlib import Path
from typing import Any

from .errors import GputraceError
from .installation import find_viewer
from .shown_exceptions import record_latest


class Report:
    """The diagnosis of one trace. Each form is asked of the viewer when it is first used."""

    def __init__(self, trace: str | os.PathLike[str], *, show_all: bool = False) -> None:
        self.trace = Path(trace).absolute()
        self._options = ["--all"] if show_all else []
        #: What `gputrace report --format json` prints.
        self.data: dict[str, Any] = json.loads(self._ask("json"))

    @property
    def verdict(self) -> str:
        """`fault`, `no_gpu_fault` or `nothing_recorded`."""
        return str(self.data["verdict"])

    @cached_property
    def text(self) -> str:
        return self._ask("text")

    @cached_property
    def page(self) -> str:
        """A whole HTML document, which needs no network."""
        return self._ask("html")

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and keys apart from the notebook's.
        return (
            '<iframe title="gputrace report" sandbox="allow-scripts" '
            'style="width: 100%; height: 640px; border: 0; resize: vertical" '
            f'srcdoc="{html.escape(self.page)}"></iframe>'
        )

    def _ask(self, form: str) -> str:
        answer = subprocess.run(
            [str(find_viewer()), "report", str(self.trace), "--format", form, *self._options],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        if answer.returncode != 0:
            complaint = answer.stderr.strip().replace("gputrace: ", "", 1)
            raise GputraceError(complaint or f"the viewer ended with status {answer.returncode}.")
        return answer.stdout


def _own_trace() -> Path:
    mapped = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    for line in mapped:
        if line.endswith(".gputrace"):
            return Path(line.split(maxsplit=5)[5]).parent
    if not any("/libgputrace.so" in line for line in mapped):
        raise GputraceError(
            "this process is not being traced. Put %%gputrace at the top of a cell; or run "
            "`python -m gputrace.kernel install`, and switch to the kernel that it adds."
        )
    # Its children may have used a GPU, though it has not.
    folder = os.environ.get("GPUTRACE_OUTPUT")
    if folder and any(Path(folder).glob("*.gputrace")):
        return Path(folder)
    raise GputraceError("this process is being traced, but has made no GPU call yet.")


def report(trace: str | os.PathLike[str] | None = None, *, show_all: bool = False) -> Report:
    """Diagnoses a trace: by default, that of this very process, as it stands now."""
    if trace is None:
        record_latest()
    return Report(_own_trace() if trace is None else trace, show_all=show_all)
