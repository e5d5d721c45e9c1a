"""Trace files byte by byte. Those that it writes, in format 1, can hold what no recorder would."""

import struct

BLOCK_BYTES = 1 << 16
DICTIONARY, CALLS = 1, 2
THREAD, ENTRY, RETURN, UNWOUND, SIGNATURE, STACK, TEXT, FACT = range(1, 9)
LIST, TEXT_ID = b"\xa7", b"\xa5"


def value(item):
    """Bytes are taken to be encoded already."""
    if isinstance(item, bytes):
        return item
    if isinstance(item, str):
        return b"\xa4" + value(len(item.encode())) + item.encode()
    if isinstance(item, list):
        return LIST + value(len(item)) + b"".join(map(value, item))
    size = (item.bit_length() + 7) // 8
    return bytes([item]) if item < 0x80 else bytes([0x80 + size]) + item.to_bytes(size, "little")


def record(tag, *items):
    values = b"".join(map(value, items))
    return struct.pack("<BH", tag, len(values)) + values


def fact(topic, **pairs):
    return record(FACT, topic, *(item for pair in pairs.items() for item in pair))


def signature(line, api="cudart"):
    return record(SIGNATURE, 1, api, 1300, 0, line)


def thread(number=1, next_call=1):
    return record(THREAD, number, number, next_call, 0)


def call(*arguments, status=0, stack=0):
    return record(ENTRY, 1, 1, 0, stack, *arguments) + record(RETURN, 0, 1, status)


def chunks(file):
    """The kind, cell size, start and end of the records of each chunk, in the present format."""
    for block in range(0, len(file), BLOCK_BYTES):
        at, block_end = block or 80, min(block + BLOCK_BYTES, len(file))
        while at + 16 <= block_end:
            kind, _, cell_bytes, units = struct.unpack_from("<4H", file, at)
            end = at + 16 * units if units else block_end
            yield kind, cell_bytes, at + 16, end
            at = end


def trace_file(dictionary, calls=()):
    """Each item of either is whole records, and goes in one chunk."""
    file = bytearray(struct.pack("<8sII6Q", b"GPUTRACE", 1, 8, 0, 0, 10**18, 1 << 32, 0, 0))
    process = fact("process", pid=1, host="made-up", run="made-up", command="program")
    for kind, items in ((DICTIONARY, [process, *dictionary]), (CALLS, calls)):
        for index, item in enumerate(items):
            if index == 0 or len(item) > -len(file) % BLOCK_BYTES:
                if len(file) > 64:
                    file += bytes(-len(file) % BLOCK_BYTES)
                file += struct.pack("<IIQ", kind, 0, len(file))
            file += item
    return file
