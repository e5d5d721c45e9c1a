"""Tells the recorder of the exceptions that a traced process shows and then outlives.

The recorder sees only an exception that ends the process. It knows this file's name: see
preload/python/uncaught.cpp.
"""

from __future__ import annotations

import contextlib
import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from .errors import GputraceError


def _find_recorder() -> Callable[[bytes, int], object] | None:
    try:
        import ctypes

        return ctypes.CDLL(None).gputrace_record_exception
    except (ImportError, AttributeError, OSError):
        return None


_recorder = _find_recorder()
_busy = threading.Lock()  # An exception's __str__ may itself print.
# Not the exception itself, whose frames would keep GPU memory allocated.
_last_uncaught_id = id(None)


def _record(error: BaseException | None, *, uncaught: bool) -> None:
    if _recorder is not None and error is not None and not isinstance(error, GputraceError):
        lines = traceback.format_exception(type(error), error, error.__traceback__)
        _recorder("".join(lines).encode(errors="replace"), int(uncaught))


def _record_uncaught() -> None:
    """IPython and Python's own prompt both leave the exception that they showed in `sys`."""
    global _last_uncaught_id
    error = getattr(sys, "last_value", None)
    if id(error) != _last_uncaught_id:
        _last_uncaught_id = id(error)
        _record(error, uncaught=True)


def _quotes(text: str, error: BaseException) -> bool:
    first_line = str(error).partition("\n")[0]
    return type(error).__name__ in text or (first_line != "" and first_line in text)


def record_latest(printed: str | None = None) -> None:
    """Records the exception being handled, unless `printed` is given and does not quote it."""
    error = sys.exc_info()[1]
    if not _busy.acquire(blocking=False):
        return
    try:
        with contextlib.suppress(Exception):
            _record_uncaught()
            if error is not None and (printed is None or _quotes(printed, error)):
                _record(error, uncaught=False)
    finally:
        _busy.release()


def _watch_stream(stream: Any) -> None:
    real_write = getattr(stream, "write", None)
    if real_write is None or getattr(real_write, "__module__", None) == __name__:
        return
    # Output may come after this module's globals are cleared.
    exc_info, is_finalizing = sys.exc_info, sys.is_finalizing

    def write(text: str) -> Any:
        if exc_info()[1] is not None and not is_finalizing():
            record_latest(text)
        return real_write(text)

    with contextlib.suppress(AttributeError):
        stream.write = write


def _after_cell(_result: object = None) -> None:
    record_latest("")
    # Each time, since IPython 9 puts back the `write` that it found before the cell.
    _watch_stream(sys.stdout)
    _watch_stream(sys.stderr)


def watch() -> None:
    """Does nothing in a process that is not being traced."""
    if _recorder is None:
        return
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        _watch_stream(sys.__stdout__)
        _watch_stream(sys.__stderr__)
    else:
        shell.events.register("post_run_cell", _after_cell)
        _after_cell()
