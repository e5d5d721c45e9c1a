"""Traces from tests/programs/made_up, for what no program can do without a GPU."""

import subprocess

from support.harness import PROGRAMS

# Markup, script and template endings, terminal escapes, a direction override, and invalid UTF-8.
HOSTILE = (
    '</script><img src="x" onerror="alert(1)"><!--<script>{{title}}`&amp;\\"'
    "\t\x1b[31m\x07\u202e\udcff"
)
INVISIBLE = "[\x00-\x09\x0b-\x1f\x7f\u202e]"


def write_made_up(folder, *arguments):
    folder.mkdir()
    with (folder / "made-up.gputrace").open("wb") as file:
        command = [PROGRAMS / "made_up" / "made_up", *map(str, arguments)]
        subprocess.run(command, stdout=file, check=True)
