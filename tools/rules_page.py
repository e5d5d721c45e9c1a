#!/usr/bin/env python3
"""Prints docs/rules.md from the viewer's own rules: tools/rules_page.py VIEWER > docs/rules.md"""

import re
import subprocess
import sys

INTRODUCTION = """\
<!-- Generated: tools/rules_page.py build/bin/gputrace > docs/rules.md -->
# Rules

Every finding carries the id of the rule behind it. Ids are stable, and `gputrace explain ID` prints
the text below. A finding is *confirmed* if the trace proves it, and *likely* if evidence is missing
or another cause would look the same.

A failure that no rule explains has an id made from its status, such as `status-cl-invalid-value`.
Its finding gives the status's meaning and the call's arguments.
"""

# A rule goes under the first heading whose prefix its id has.
HEADINGS = {
    "cl-": "OpenCL",
    "cuda-": "CUDA",
    "cudnn-": "cuDNN",
    "cublas-": "cuBLAS",
    "nvrtc-": "NVRTC",
    "": "Libraries, handles and endings",
}


def rules_of(viewer: str) -> list[tuple[str, str]]:
    """Each id with its explanation, which `explain` wraps onto indented lines."""
    listing = subprocess.run([viewer, "explain"], capture_output=True, text=True, check=True).stdout
    return sorted(re.findall(r"^(\S+): (.*)$", re.sub(r"\n +", " ", listing), re.MULTILINE))


def escaped(text: str) -> str:
    """An underscore inside a word means nothing to Markdown, so it is left readable."""
    return re.sub(r"[\\`*<|\[]|\b_+|_+\b", lambda mark: "\\" + "\\".join(mark[0]), text)


def page(viewer: str) -> str:
    rows: dict[str, list[str]] = {prefix: [] for prefix in HEADINGS}
    for rule, explanation in rules_of(viewer):
        prefix = next(prefix for prefix in HEADINGS if rule.startswith(prefix))
        rows[prefix].append(f"| `{rule}` | {escaped(explanation)} |\n")
    return INTRODUCTION + "".join(
        f"\n## {heading}\n\n| Rule | Means |\n|---|---|\n{''.join(rows[prefix])}"
        for prefix, heading in HEADINGS.items()
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: tools/rules_page.py VIEWER > docs/rules.md")
    sys.stdout.write(page(sys.argv[1]))
