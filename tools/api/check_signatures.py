"""Holds a function's line, and the structs that it uses, against the header's declaration."""

from collections.abc import Iterator
from dataclasses import dataclass

from c_types import CField, CFunction, CType, Declarations
from table_layout import lay_out
from tables import Line, Parameter, TableType

# The largest struct that travels in registers, where the kinds of its fields choose which.
_REGISTER_STRUCT_BYTES = 16
# cuFFT's header makes no input const.
_ONLY_READ = {"idata", "input"}


@dataclass(frozen=True)
class SignatureCheck:
    types: dict[str, TableType]
    header: Declarations

    def mismatches(self, line: Line, function: CFunction) -> Iterator[str]:
        if len(line.parameters) != len(function.parameters):
            yield f"has {len(line.parameters)} parameters, not {len(function.parameters)}"
            return
        names = [name for name, _ in function.parameters]
        for parameter, (name, actual) in zip(line.parameters, function.parameters, strict=True):
            if parameter.name != name and parameter.name in names:
                yield f"{parameter.name}: the header has `{name}` in this place"
            for problem in self._parameter(parameter, actual):
                yield f"{parameter.name}: {problem}"
            if line.annotations.has("launches") and actual.target:
                yield from _direction_mismatches(line, parameter.name, actual.target)
        for problem in self._passed(line.result, function.result):
            yield f"result: {problem}"

    def _parameter(self, parameter: Parameter, actual: CType) -> Iterator[str]:
        if not parameter.direction and not parameter.bounds:
            yield from self._passed(parameter.type, actual)
            return
        target = actual.target
        if actual.kind != "pointer" or target is None:
            yield f"is followed, but `{actual}` is not a pointer"
            return
        if target.const and "out" in parameter.direction:
            yield "is an output, but the header makes it const"
        if target.kind == "void" or parameter.type in ("bytes", "info"):
            return
        if parameter.type == "devptr" and target.fields and not parameter.bounds:
            # An allocation may come back as the first field of a struct, as in cudaMalloc3D.
            target = target.fields[0].type
        yield from self._value(parameter.type, target, whole=bool(parameter.bounds))

    def _passed(self, name: str, actual: CType) -> Iterator[str]:
        """A value that is passed or returned, which must also travel the same way."""
        problems = list(self._value(name, actual, whole=True))
        yield from problems
        if problems or actual.kind != "record":
            return
        stated = lay_out(name, self.types)
        in_registers = actual.size <= _REGISTER_STRUCT_BYTES
        if in_registers and _float_offsets(stated) != _float_offsets(actual):
            yield f"`{name}` has floats in other places than `{actual}`, so other registers"
        # The tables cannot state cuComplex's raised alignment, which float registers ignore.
        if stated.align != actual.align and not (in_registers and _float_offsets(actual)):
            yield f"`{name}` is aligned to {stated.align} bytes, not {actual.align}"

    def _value(self, name: str, actual: CType, whole: bool) -> Iterator[str]:
        stated, declared = lay_out(name, self.types), self.types.get(name)
        if declared and declared.kind == "struct":
            yield from self._struct(declared, stated, actual, whole)
        elif not _same_class(stated, actual):
            yield f"`{name}` does not fit `{actual}` ({_describe(actual)})"
        elif declared:
            if not self._is_same_type(declared, actual):
                yield f"`{name}` is not `{actual}`"
        elif name == "str":
            if actual.target is None or "char" not in actual.target.names:
                yield f"`{actual}` is not text"
        elif stated.kind == "integer" and not actual.enumerators and stated.signed != actual.signed:
            yield f"`{name}` has the wrong sign for `{actual}`"

    def _is_same_type(self, declared: TableType, actual: CType) -> bool:
        if declared.kind == "handle":
            own = self.header.types.get(declared.name)
            if own is None or own.target is None or actual.target is None:
                return True
            return own.target.names[-1:] == actual.target.names[-1:]
        return not actual.enumerators or any(n in declared.values for n, _ in actual.enumerators)

    def _struct(
        self, declared: TableType, stated: CType, actual: CType, whole: bool
    ) -> Iterator[str]:
        name = declared.name
        own = self.header.types.get(declared.header_name)
        if actual.kind != "record" or own is None or own.names[-1] != actual.names[-1]:
            yield f"`{name}` is not `{actual}`"
            return
        is_prefix = bool(declared.annotations.each("prefix"))
        if is_prefix and whole:
            yield f"`{name}` is a prefix, but its whole size is needed here"
        if stated.size > actual.size or (stated.size < actual.size and not is_prefix):
            yield f"`{name}` has {stated.size} bytes, not {actual.size}"
        members = {member.name: member for member in _named_fields(actual)}
        for field, placed in zip(declared.fields, stated.fields, strict=True):
            member = members.get(field.name)
            if field.name.startswith("_") or (member is None and _is_reserved(placed, actual)):
                continue
            for problem in self._field(field, placed, member):
                yield f"{name}.{field.name}: {problem}"

    def _field(self, field: Parameter, placed: CField, member: CField | None) -> Iterator[str]:
        if member is None:
            yield "the header has no such field"
        elif placed.offset != member.offset:
            yield f"is at offset {placed.offset}, not {member.offset}"
        elif not field.bounds:
            yield from self._value(field.type, member.type, whole=True)
        elif member.type.kind != "array" or member.type.size != placed.type.size:
            yield f"is an array of {placed.type.size} bytes, not {_describe(member.type)}"
        elif member.type.target:
            yield from self._value(field.type, member.type.target, whole=True)


def _direction_mismatches(line: Line, name: str, target: CType) -> Iterator[str]:
    """A library's operand is written unless the header makes it const."""
    is_read = (name,) in line.annotations.each("reads")
    if target.kind == "pointer":
        # An array of pointers is only read, and a bare `writes` stands for what it leads to.
        leads_to_output = target.target is not None and not target.target.const
        if is_read and leads_to_output and () not in line.annotations.each("writes"):
            yield f"{name}: what it leads to is not const, but there is no bare `writes`"
    elif is_read and not target.const and name not in _ONLY_READ:
        yield f"{name}: is only read, but the header does not make it const"
    elif target.const and (name,) in line.annotations.each("writes"):
        yield f"{name}: is written, but the header makes it const"


def _same_class(stated: CType, actual: CType) -> bool:
    if stated.kind == "pointer":
        # The driver's addresses are integers.
        return actual.kind == "pointer" or (actual.is_word and "size_t" not in actual.names)
    return (stated.kind, stated.size, stated.is_word) == (actual.kind, actual.size, actual.is_word)


def _describe(actual: CType) -> str:
    return (
        f"a pointer-sized {actual.kind}" if actual.is_word else f"{actual.size}-byte {actual.kind}"
    )


def _is_reserved(placed: CField, record: CType) -> bool:
    """Whether a field lies in room that this header only keeps for later releases."""
    return any(
        field.name == "reserved"
        and field.offset <= placed.offset <= field.offset + field.type.size - placed.type.size
        for field in record.fields
    )


def _named_fields(record: CType, offset: int = 0) -> Iterator[CField]:
    """Its fields, with those of anonymous members in their place."""
    for field in record.fields:
        if field.name:
            yield CField(field.name, field.type, offset + field.offset)
        else:
            yield from _named_fields(field.type, offset + field.offset)


def _float_offsets(value: CType, offset: int = 0) -> set[int]:
    if value.kind == "float":
        return {offset}
    if value.kind == "array" and value.target:
        parts = [(value.target, start) for start in range(0, value.size, value.target.size)]
    else:
        parts = [(field.type, field.offset) for field in value.fields]
    return {found for part, start in parts for found in _float_offsets(part, offset + start)}
