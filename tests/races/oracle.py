"""Works out from the wait dropper's log which commands race. It shares nothing with gputrace.

A kernel writes the buffers that it was seen to change, and is taken to read the rest. Kernels and
rectangles are taken to touch their whole buffer. The host's threads are taken as one, and images
and shared virtual memory are left out.
"""

from dataclasses import dataclass, field

# The position of a buffer among the arguments, of its offset and of the size; and if it is written.
TRANSFERS = {
    "clEnqueueCopyBuffer": [(1, 3, 5, False), (2, 4, 5, True)],
    "clEnqueueCopyBufferRect": [(1, 0, 0, False), (2, 0, 0, True)],
    "clEnqueueFillBuffer": [(1, 4, 5, True)],
    "clEnqueueMapBuffer": [(1, 4, 5, False)],
    "clEnqueueReadBuffer": [(1, 3, 4, False)],
    "clEnqueueReadBufferRect": [(1, 0, 0, False)],
    "clEnqueueWriteBuffer": [(1, 3, 4, True)],
    "clEnqueueWriteBufferRect": [(1, 0, 0, True)],
}
MAP_READ = 1

Written = set[tuple[str, int]]  # Kernels' names, and the positions of their arguments.


@dataclass
class Queue:
    is_out_of_order: bool
    commands: list[int] = field(default_factory=list)
    barriers: list[int] = field(default_factory=list)


@dataclass
class Access:
    node: int
    start: int
    end: int
    writes: bool
    text: str


class Oracle:
    """A graph whose nodes are the commands, and the moments at which the host learns something."""

    def __init__(self, log: str, written: Written) -> None:
        self.written = set(written)
        self.waits: dict[str, None] = {}  # In the order of their first use.
        self.after: list[list[int]] = [[]]  # For each node, those that it directly follows.
        self.host = 0
        self.queues: dict[int, Queue] = {}
        self.used_queues: set[int] = set()
        self.events: dict[int, int] = {}
        self.buffers: dict[int, tuple[list[Access], int, int]] = {}  # With the offset and size.
        self.histories: list[list[Access]] = []
        self.mapped: dict[int, tuple[int, int]] = {}
        self.results: dict[int, str] = {}
        for line in log.splitlines():
            self.take(*line.split(" ", 1))
        self.before = self.closure()

    def node(self, after: list[int]) -> int:
        self.after.append([self.host, *after])
        return len(self.after) - 1

    def take(self, kind: str, rest: str) -> None:
        words = rest.split()
        numbers = [int(word) for word in words if word.isdigit()]
        if kind == "wait":
            self.waits[rest] = None
        elif kind == "changed":
            self.written.add((words[0], int(words[1])))
        elif kind == "queue":
            self.queues[numbers[0]] = Queue(bool(numbers[1]))
        elif kind == "buffer":
            handle, parent, offset, size = numbers
            if not parent:
                self.histories.append([])
            history = self.buffers[parent][0] if parent else self.histories[-1]
            self.buffers[handle] = history, offset, size
        elif kind == "user_event":
            self.events[numbers[0]] = self.node([])
        elif kind == "signalled":
            self.after[self.events[numbers[0]]].append(self.host)
        elif kind == "finished":
            self.host = self.node(self.queues[numbers[0]].commands)
        elif kind == "completed":
            self.host = self.node(self.nodes_of(numbers))
        else:
            head, *lists = rest.split("|")
            function, kernel, *facts = head.split()
            parts = [list(map(int, part)) for part in (facts, *map(str.split, lists))]
            self.command(function, kernel, parts)

    def nodes_of(self, events: list[int]) -> list[int]:
        return [self.events[event] for event in events if event in self.events]

    def command(self, function: str, kernel: str, parts: list[list[int]]) -> None:
        (event, blocks, result), arguments, events, given = parts
        queue = self.queues[arguments[0]]
        self.used_queues.add(id(queue))
        is_barrier = "Barrier" in function or function == "clEnqueueWaitForEvents"
        earlier = queue.barriers if queue.is_out_of_order else queue.commands[-1:]
        if (is_barrier or "Marker" in function) and not events:
            earlier = queue.commands
        node = self.events[event] = self.node(earlier + self.nodes_of(events))
        queue.commands.append(node)
        if is_barrier:
            queue.barriers = [node]
        if blocks:
            self.host = self.node([node])

        def access(buffer: int, part: tuple[int, int] | None, writes: bool, name: str) -> None:
            history, origin, whole = self.buffers[buffer]
            offset, size = part or (0, whole)
            text = f"{name} {'writes' if writes else 'reads'}"
            history.append(Access(node, origin + offset, origin + offset + size, writes, text))

        for buffer, offset, size, writes in TRANSFERS.get(function, []):
            part = (arguments[offset], arguments[size]) if size else None
            access(arguments[buffer], part, writes, function)
        for index, buffer in zip(given[::2], given[1::2], strict=True):
            access(buffer, None, (kernel, index) in self.written, f"{kernel}({index})")
        if function == "clEnqueueMapBuffer" and arguments[3] != MAP_READ:
            self.mapped[result] = arguments[4], arguments[5]
        if function == "clEnqueueUnmapMemObject" and arguments[2] in self.mapped:
            access(arguments[1], self.mapped.pop(arguments[2]), True, function)
        if "Read" in function or function == "clEnqueueMapBuffer":
            self.results[node] = function

    def closure(self) -> list[int]:
        """For each node, a bit for each that comes before it. User events need further rounds."""
        before = [0] * len(self.after)
        previous: list[int] = []
        while before != previous:
            previous = before.copy()
            for node, others in enumerate(self.after):
                for other in others:
                    before[node] |= before[other] | 1 << other
        return before

    def comes_before(self, one: int, other: int) -> bool:
        return bool(self.before[other] >> one & 1)

    def races(self) -> set[str]:
        return {
            f"{one.text} while {other.text}"
            for history in self.histories
            for position, other in enumerate(history)
            for one in history[:position]
            if (one.writes or other.writes)
            and max(one.start, other.start) < min(one.end, other.end)
            and one.node != other.node
            and not self.comes_before(one.node, other.node)
            and not self.comes_before(other.node, one.node)
        }

    def unawaited(self) -> set[str]:
        """The reads and maps that the host never knew to be done."""
        return {
            f"{function} is never waited for"
            for node, function in self.results.items()
            if not self.comes_before(node, self.host)
        }

    def is_concurrent(self) -> bool:
        return len(self.used_queues) > 1 or any(q.is_out_of_order for q in self.queues.values())
