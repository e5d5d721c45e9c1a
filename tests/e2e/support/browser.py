"""Drives Debian's Chromium through its DevTools pipe, on local files."""

import base64
import json
import os
import select
import shutil
import signal
import tempfile

CHROMIUM = shutil.which("chromium")
TIMEOUT_SECONDS = 120
# No sandbox, since tests may run as root. No name resolves, so the browser itself stays offline.
FLAGS = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-proxy-server",
    "--disable-features=IsolateSandboxedIframes",
    "--remote-debugging-pipe",
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
# The browser acts on these itself, and knows them only by their codes.
NAMED_KEYS = {
    "Tab": {"windowsVirtualKeyCode": 9},
    "Enter": {"windowsVirtualKeyCode": 13, "text": "\r"},
}


class Browser:
    def __init__(self):
        self.profile = tempfile.mkdtemp(prefix="chromium-")
        commands, self.commands = os.pipe()
        self.replies, replies = os.pipe()
        descriptors = [
            (os.POSIX_SPAWN_DUP2, commands, 100),
            (os.POSIX_SPAWN_DUP2, replies, 4),
            (os.POSIX_SPAWN_DUP2, 100, 3),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        arguments = [CHROMIUM, *FLAGS, f"--user-data-dir={self.profile}"]
        self.pid = os.posix_spawn(
            CHROMIUM, arguments, os.environ, file_actions=descriptors, setpgroup=0
        )
        os.close(commands)
        os.close(replies)
        self.unread = b""
        self.last_id = 0
        self.events = []
        self.session = None
        self.frame = {}
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)["sessionId"]
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.send(f"{domain}.enable")

    def close(self):
        os.killpg(self.pid, signal.SIGKILL)
        os.waitpid(self.pid, 0)
        os.close(self.commands)
        os.close(self.replies)
        shutil.rmtree(self.profile, ignore_errors=True)

    def receive(self):
        while b"\0" not in self.unread:
            is_ready = select.select([self.replies], [], [], TIMEOUT_SECONDS)[0]
            data = os.read(self.replies, 1 << 20) if is_ready else b""
            if not data:
                raise RuntimeError("Chromium has stopped answering")
            self.unread += data
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
        return message

    def send(self, method, **parameters):
        self.last_id += 1
        request = {"id": self.last_id, "method": method, "params": parameters}
        if self.session:
            request["sessionId"] = self.session
        os.write(self.commands, json.dumps(request).encode() + b"\0")
        while (reply := self.receive()).get("id") != self.last_id:
            pass
        if "error" in reply:
            raise RuntimeError(reply["error"])
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event["method"] == method]

    def open(self, path, width=1280, scheme="light", scripts=True):
        metrics = {"width": width, "height": 1400, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **metrics)
        self.send("Emulation.setScriptExecutionDisabled", value=not scripts)
        preference = {"name": "prefers-color-scheme", "value": scheme}
        self.send("Emulation.setEmulatedMedia", features=[preference])
        self.events.clear()
        self.frame = {}
        self.send("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        if scripts:
            self.settle()

    def enter_frame(self):
        """Later scripts run in the frame that was loaded last."""
        self.frame = {
            "contextId": self.seen("Runtime.executionContextCreated")[-1]["context"]["id"]
        }

    def evaluate(self, expression):
        reply = self.send(
            "Runtime.evaluate",
            expression=expression,
            returnByValue=True,
            awaitPromise=True,
            **self.frame,
        )
        if "exceptionDetails" in reply:
            raise RuntimeError(reply["exceptionDetails"])
        return reply["result"].get("value")

    def settle(self):
        self.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")

    def text(self, selector="body"):
        return self.evaluate(f"document.querySelector({json.dumps(selector)}).innerText")

    def press(self, *keys):
        for key in keys:
            typed = {"text": key} if len(key) == 1 else NAMED_KEYS.get(key, {})
            self.send("Input.dispatchKeyEvent", type="keyDown", key=key, **typed)
            self.send("Input.dispatchKeyEvent", type="keyUp", key=key)
        self.settle()

    def click(self, x, y):
        for step in ("mouseMoved", "mousePressed", "mouseReleased"):
            self.send("Input.dispatchMouseEvent", type=step, x=x, y=y, button="left", clickCount=1)
        self.settle()

    def complaints(self):
        """Script errors, breaches of the content security policy, and dialogs."""
        methods = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        return [event for method in methods for event in self.seen(method)]

    def requests(self):
        return [event["request"]["url"] for event in self.seen("Network.requestWillBeSent")]

    def screenshot(self, path, height=None):
        size = self.evaluate("[innerWidth, document.body.offsetHeight]")
        clip = {"x": 0, "y": 0, "width": size[0], "height": height or size[1], "scale": 1}
        reply = self.send("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(reply["data"]))
