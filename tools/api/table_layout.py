"""Gives a type from the tables the C type that the wrappers will treat it as."""

from c_types import POINTER_BYTES, CField, CType, pointer_to, round_up
from tables import Parameter, TableType

_CHAR = CType("integer", 1, 1, signed=True, names=("char",))
_VOID = CType("void", names=("void",))
_ADDRESS = pointer_to(_VOID)

BUILT_IN = {
    **{
        f"{letter}{size * 8}": CType("integer", size, size, signed=letter == "i")
        for letter in "iu"
        for size in (1, 2, 4, 8)
    },
    "f32": CType("float", 4, 4),
    "f64": CType("float", 8, 8),
    "usize": CType("integer", POINTER_BYTES, POINTER_BYTES, names=("size_t",)),
    "isize": CType("integer", POINTER_BYTES, POINTER_BYTES, signed=True, names=("intptr_t",)),
    "ptr": _ADDRESS,
    "devptr": _ADDRESS,
    "kernel": _ADDRESS,
    "str": pointer_to(_CHAR),
    "char": _CHAR,
    "void": _VOID,
}


def lay_out(name: str, types: dict[str, TableType]) -> CType:
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name not in types:
        raise ValueError(f"no type is called `{name}` in this release")
    declared = types[name]
    if declared.kind != "struct":
        return lay_out(declared.base or "ptr", types)
    fields: list[CField] = []
    end, align = 0, 1
    for field in declared.fields:
        member = _lay_out_field(field, types)
        fields.append(CField(field.name, member, round_up(end, member.align)))
        end, align = fields[-1].offset + member.size, max(align, member.align)
    return CType("record", round_up(end, align), align, fields=tuple(fields))


def _lay_out_field(field: Parameter, types: dict[str, TableType]) -> CType:
    element = lay_out(field.type, types)
    if not field.bounds:
        return element
    return CType("array", element.size * int(field.bounds[0]), element.align, target=element)
