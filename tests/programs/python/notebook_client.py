"""Runs cells in a real kernel: notebook_client.py KERNEL < CELLS.json > OUTPUTS.json

A cell that prints "interrupt me" is interrupted, as by the stop button.
"""

import json
import sys

from jupyter_client.manager import start_new_kernel


def run(cell):
    seen = {"stdout": "", "stderr": "", "shown": {}, "error": ""}

    def take(message):
        content = message["content"]
        if message["msg_type"] == "stream":
            seen[content["name"]] += content["text"]
            # Not on stderr, where the traceback may quote the line that printed it.
            if content["name"] == "stdout" and "interrupt me" in content["text"]:
                manager.interrupt_kernel()
        seen["shown"].update(content.get("data", {}))
        seen["error"] += "\n".join(content.get("traceback", []))

    client.execute_interactive(cell, output_hook=take, stop_on_error=False, timeout=200)
    return seen


manager, client = start_new_kernel(kernel_name=sys.argv[1], startup_timeout=200, stdout=sys.stderr)
try:
    json.dump([run(cell) for cell in json.load(sys.stdin)], sys.stdout)
finally:
    client.stop_channels()
    manager.shutdown_kernel(now=True)
