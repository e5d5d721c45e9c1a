"""gputrace in a notebook: `%load_ext gputrace`, `%%gputrace` and `gputrace.report()`."""

from . import shown_exceptions
from .errors import GputraceError
from .magics import load_ipython_extension
from .reports import Report, report

__all__ = ["GputraceError", "Report", "load_ipython_extension", "report"]

shown_exceptions.watch()
