"""Looks for a forgotten annotation, by a function's types and by the vendors' naming habits.

The product never reads meaning from spelling. Here a wrong guess costs only a failed check.
"""

import re
from collections.abc import Iterator

from tables import Annotations, Line, Parameter, Table, TableType

# A function whose symbol matches needs one of these annotations.
_BY_NAME = {
    r"^clEnqueue": ("enqueues", "launches", "copies"),
    r"^(cu|cuda)Mem(cpy|set)": ("copies",),
    r"^(cu|cuda)Memset|^clEnqueue.*(Fill|Memset)": ("fills",),
    r"^(cu|cuda)Memcpy(?!.*Async)": ("blocks_to_host",),
    r"Launch(Cooperative)?Kernel|GraphLaunch|^cufft(Xt)?Exec": ("launches",),
    r"Synchronize": ("waits",),
    r"(Stream|Event)Query": ("polls",),
    r"WaitEvent|EventSynchronize|EventQuery": ("after",),
    r"EventRecord(?!Node)|RecordEvent": ("signals",),
    r"StreamBegin(Rec|C)apture": ("begins_capture",),
    r"StreamEndCapture": ("ends_capture",),
    r"SetStream": ("binds",),
    r"^cu(GL|VDPAU)?CtxCreate": ("pushes",),
    r"_pt(sz|ds)$": ("per_thread",),
    r"^cublas.{1,2}([Aa]sum|[Nn]rm2|am(ax|in)|[Dd]ot)|^cublas(Asum|Nrm2|Dot)": ("may_wait",),
    r"^cublas.?[Rr]otm?g|^cublas.(gels|geqrf|getrs)Batched": ("may_wait",),
    r"^(cuda|cuMem|cublas|cufftXt)Free(?!Async)|^cu\w*ArrayDestroy|BlockingFree": ("may_drain",),
    r"^(cublas(Lt|Xt)?|cudnn|cufft)Destroy(_v2)?$|^cublasXt[SDCZ][a-z2]{3,5}$": ("may_drain",),
    r"Ctx(Destroy|Detach|Release|Reset(_v2)?$|RecordEvent|WaitEvent)": ("may_drain",),
    r"DeviceReset|SetLimit|HostUnregister|(Module|Library)Unload|IpcClose": ("may_drain",),
    r"^cuMem(Unmap|SetAccess)|Graphics(Unm|M)apResources|GL(Unm|M)apBuffer": ("may_drain",),
    r"Memcpy(3D)?Peer(?!Async)|^cudnnFind\w+Algorithm|^cufftXtExecDescriptor": ("may_drain",),
    r"LaunchHostFunc|StreamAddCallback|NativeKernel|StreamBatchMemOp": ("notifies",),
    r"Signal\w*Semaphores(Async|KHR)|WriteValue|^clEnqueueRelease|SetEventCallback": ("notifies",),
    r"LaunchHostFunc|StreamAddCallback|NativeKernel|StreamBatchMemOp|WaitValue": ("held",),
    r"Wait\w*Semaphores(Async|KHR)|^clEnqueueAcquire": ("held",),
    r"Graph\w*NodeSet(?!Attribute)|Graph(Add|Remove)Dependencies|DestroyNode": ("alters_graph",),
    r"GraphAdd(Event|External|Host|Batch|Node)|UpdateCaptureDep|aptureToGraph": ("alters_graph",),
    r"IpcGetMemHandle|MemExport|ExportPointer|MulticastBind|SetKernelExecInfo": ("exports",),
    r"^clEnqueue.*Unmap": ("unmaps",),
}

# Copies whose bytes no range can describe.
_WITHOUT_RANGE = re.compile(
    r"Migrate|Prefetch"  # Memory moves, and keeps its contents.
    r"|Unmap|GLMap|GraphicsMap|MemMap"  # A whole object is mapped or given back.
    r"|Batch|3DWithAttributes|cufftXtMemcpy"  # The ranges are in memory that is not recorded.
)

_NOT_FOLLOWED = re.compile(
    r"Node"  # A graph's nodes end with the graph.
    r"|UserObject|AlgorithmPerformance"  # One call counts many references, or makes many objects.
)

# Annotations that mean nothing without one of some others.
_NEEDS = {
    "fills": ("writes",),
    "maps": ("copies",),
    "blocks": ("copies",),
    "blocks_to_host": ("copies",),
    "drains": ("waits",),
    "marker": ("enqueues",),
    "barrier": ("enqueues",),
    "managed": ("creates",),
    "pooled": ("creates",),
    "image": ("creates",),
    "source": ("creates",),
    "user_event": ("creates",),
    "drops": ("primary",),
    "may_wait": ("launches",),
    "unmaps": ("copies",),
}

_KINDS_OF_WORK = ("launches", "copies", "builds", "waits", "asks")


def mismatches(table: Table) -> Iterator[str]:
    for name in ("family", "file", "known_as"):
        if not table.annotations.has(name):
            yield f"library: lacks `{name}`"
    stem = table.annotations.argument("file")
    for soname in table.sonames.values():
        if stem and not soname.startswith(f"{stem}.so"):
            yield f"library: `{soname}` is not a name of file({stem})"
    types = table.types_for(None)
    for line in table.lines:
        for check in (_by_name, _by_lifetime, _by_annotation, _by_parameter, _by_work):
            yield from (f"{line.symbol}: {problem}" for problem in check(line, types))
        if table.annotations.has("layered") and line.annotations.has("launches"):
            yield from (f"{line.symbol}: {problem}" for problem in _by_operand(line))


def _by_name(line: Line, _: dict[str, TableType]) -> Iterator[str]:
    for pattern, names in _BY_NAME.items():
        if re.search(pattern, line.symbol) and not line.annotations.has(*names):
            yield f"by its name, it lacks `{'` or `'.join(names)}`"
    if line.annotations.has("per_thread") and not line.symbol.endswith(("_ptsz", "_ptds")):
        yield "is `per_thread`, but its name does not say so"
    if "Async" in line.symbol and line.annotations.has("blocks_to_host"):
        yield "is asynchronous, but has `blocks_to_host`"


def _by_lifetime(line: Line, types: dict[str, TableType]) -> Iterator[str]:
    if line.annotations.has("asks") or _NOT_FOLLOWED.search(line.symbol):
        return
    outputs = [line.result, *(each.type for each in line.parameters if each.direction == "out")]
    makes = re.search(r"Create|Alloc(?!ation)|Malloc|Plan(\dd|Many)", line.symbol)
    if makes and _has_object(outputs, types) and not line.annotations.has("creates"):
        yield "returns a new object, but lacks `creates`"
    ends = re.search(r"Destroy|Free|Unload|^clRelease", line.symbol)
    inputs = [each.type for each in line.parameters[:1]]
    is_ended = line.annotations.has("releases", "cleans_up")
    if ends and _has_object(inputs, types) and not is_ended:
        yield "ends an object, but lacks `releases`"


def _by_annotation(line: Line, _: dict[str, TableType]) -> Iterator[str]:
    for name, others in _NEEDS.items():
        if line.annotations.has(name) and not line.annotations.has(*others):
            yield f"has `{name}` without `{'` or `'.join(others)}`"
    if len(kinds := [kind for kind in _KINDS_OF_WORK if line.annotations.has(kind)]) > 1:
        yield f"is two kinds of work: {', '.join(kinds)}"


def _by_parameter(line: Line, types: dict[str, TableType]) -> Iterator[str]:
    has_queue = any(_is("queue", each, types) for each in line.parameters)
    for parameter in line.parameters:
        needed = ""
        if _is("event", parameter, types) and parameter.direction == "out":
            needed = "signals" if has_queue else ""
        elif _is("event", parameter, types) and parameter.bounds:
            needed = "after"
        elif parameter.name.startswith("blocking"):
            needed = "blocks"
        if needed and (parameter.name,) not in line.annotations.each(needed):
            yield f"lacks {needed}({parameter.name})"
    if line.annotations.has("binds", "enqueues") and not has_queue:
        yield "takes no stream or queue"


def _by_work(line: Line, types: dict[str, TableType]) -> Iterator[str]:
    declared = [types[each.type] for each in line.parameters if each.type in types]
    inherited = (annotation for each in declared for annotation in each.annotations.all)
    meaning = Annotations((*line.annotations.all, *inherited))
    has_range = meaning.has("reads", "writes")
    if line.annotations.has("copies") and not has_range and not _WITHOUT_RANGE.search(line.symbol):
        yield "copies, but has neither `reads` nor `writes`"
    names = [each.name for each in (*line.parameters, *(f for d in declared for f in d.fields))]
    if line.annotations.has("launches", "configures"):
        for word, pattern in (
            ("grid", "gridDim|global_work_size"),
            ("group", "blockDim|local_work"),
        ):
            if any(re.match(pattern, name) for name in names) and not meaning.has(word):
                yield f"is given its geometry, but lacks `{word}`"


def _by_operand(line: Line) -> Iterator[str]:
    named = line.annotations.each("reads") + line.annotations.each("writes")
    if not named:
        yield "launches, but has neither `reads` nor `writes`"
    for parameter in line.parameters:
        if parameter.type == "devptr" and named.count((parameter.name,)) != 1:
            yield f"needs one `reads` or `writes` of `{parameter.name}`"


def _is(mark: str, parameter: Parameter, types: dict[str, TableType]) -> bool:
    return parameter.type in types and types[parameter.type].annotations.has(mark)


def _has_object(names: list[str], types: dict[str, TableType]) -> bool:
    return any(
        name == "devptr" or (name in types and types[name].kind == "handle") for name in names
    )
