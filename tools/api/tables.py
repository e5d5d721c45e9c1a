"""Parses the API tables, whose language docs/api-tables.md describes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).resolve().parents[2] / "src/api/tables"

Release = tuple[int, int]

_LINE = re.compile(r"(\w+)\((.*?)\) -> (\w+)(.*)")
_PARAMETER = re.compile(r"(\w+): (?:(in|out|inout) )?(\w+)(?:\[(.+)\])?")
_TYPE = re.compile(r"(handle|struct|enum|flags|status) (\w+)(?: \((.*?)\)|: (\w+))?(.*)")
_VALUE = re.compile(r' +(\w+) = (-?\w+)(?: "(.*)")?(?: -> \S+)?(.*)')
_ANNOTATION = re.compile(r" +(\w+)(?:\(([^()]+)\))?")
_ANNOTATIONS = re.compile(f"(?:{_ANNOTATION.pattern})*")


@dataclass(frozen=True)
class Parameter:
    """A function's parameter, or a struct's field."""

    name: str
    direction: str
    type: str
    bounds: tuple[str, ...]


@dataclass(frozen=True)
class Annotation:
    name: str
    arguments: tuple[str, ...]
    keyed: tuple[tuple[str, str], ...]

    def __str__(self) -> str:
        parts = [*self.arguments, *(f"{key}={value}" for key, value in sorted(self.keyed))]
        return f"{self.name}({', '.join(parts)})" if parts else self.name


@dataclass(frozen=True)
class Annotations:
    all: tuple[Annotation, ...]

    def has(self, *names: str) -> bool:
        """Whether any of these is present."""
        return any(annotation.name in names for annotation in self.all)

    def each(self, name: str) -> list[tuple[str, ...]]:
        return [annotation.arguments for annotation in self.all if annotation.name == name]

    def argument(self, name: str) -> str:
        return next((arguments[0] for arguments in self.each(name) if arguments), "")

    def hold_for(self, release: Release | None) -> bool:
        stated = self.argument("in")
        if not stated or release is None:
            return True
        first, last = stated.split("..") if ".." in stated else (stated, stated)
        return parse_release(first or "0") <= release <= parse_release(last or "99")


@dataclass(frozen=True)
class Line:
    symbol: str
    parameters: tuple[Parameter, ...]
    result: str
    annotations: Annotations


@dataclass(frozen=True)
class TableType:
    kind: str
    name: str
    library: str
    base: str
    fields: tuple[Parameter, ...]
    annotations: Annotations
    values: dict[str, int] = field(default_factory=dict)
    meanings: dict[str, str] = field(default_factory=dict)
    value_annotations: dict[str, Annotations] = field(default_factory=dict)

    @property
    def header_name(self) -> str:
        return self.annotations.argument("c") or self.name


@dataclass(frozen=True)
class Table:
    """One library's functions, with the types of all the libraries."""

    name: str
    # Those of its `library` line.
    annotations: Annotations
    sonames: dict[Release, str]
    lines: list[Line]
    skipped: dict[str, str]
    types: list[TableType]

    def lines_for(self, release: Release | None) -> list[Line]:
        return [line for line in self.lines if line.annotations.hold_for(release)]

    def own_types(self) -> list[TableType]:
        return [each for each in self.types if each.library == self.name]

    def types_for(self, release: Release | None) -> dict[str, TableType]:
        """A range counts the releases of the type's own library; others get its last form."""
        return {
            each.name: each
            for each in self.types
            if each.library != self.name or each.annotations.hold_for(release)
        }


def load(name: str, folder: Path = FOLDER) -> Table:
    sonames: dict[Release, str] = {}
    lines: list[Line] = []
    annotations = Annotations(())
    for text in _significant(folder / f"{name}.api"):
        if release := re.fullmatch(r"release (\S+) (\S+)", text):
            sonames[parse_release(release[1])] = release[2]
        elif library := re.fullmatch(r'library "[^"]+"(.*)', text):
            annotations = _parse_annotations(library[1])
        else:
            lines.append(parse_line(text))
    reasons = folder / f"{name}.skipped"
    entries = [text.partition(" ") for text in _significant(reasons)] if reasons.exists() else []
    skipped = {symbol: reason.strip() for symbol, _, reason in entries}
    types = [each for path in sorted(folder.glob("*.types")) for each in _parse_types(path)]
    return Table(name, annotations, sonames, lines, skipped, types)


def load_vocabulary() -> dict[tuple[str, str], Annotation]:
    """Each annotation by its place and name, with the kind of each argument in its stead."""
    entries = (text.partition(" ") for text in _significant(FOLDER / "vocabulary"))
    return {
        (place, annotation.name): annotation
        for place, _, rest in entries
        for annotation in _parse_annotations(" " + rest).all
    }


def parse_release(text: str) -> Release:
    if not re.fullmatch(r"\d+(\.\d+)?", text):
        raise ValueError(f"`{text}` is not a release number, such as 10.1 or 12")
    major, _, minor = text.partition(".")
    return int(major), int(minor or 0)


def parse_line(text: str) -> Line:
    symbol, parameters, result, rest = _match(_LINE, text, "a function").groups()
    return Line(symbol, _parse_parameters(parameters), result, _parse_annotations(rest))


def parse_type(text: str, library: str) -> TableType:
    kind, name, fields, base, rest = _match(_TYPE, text, "a type").groups("")
    return TableType(kind, name, library, base, _parse_parameters(fields), _parse_annotations(rest))


def _parse_types(path: Path) -> list[TableType]:
    types: list[TableType] = []
    for text in _significant(path):
        if text.startswith(" ") and types:
            name, number, meaning, rest = _match(_VALUE, text, "a value").groups("")
            types[-1].values[name] = int(number, 0)
            types[-1].meanings[name] = meaning
            types[-1].value_annotations[name] = _parse_annotations(rest)
        else:
            types.append(parse_type(text, path.stem))
    return types


def _parse_parameters(text: str) -> tuple[Parameter, ...]:
    parts = re.split(r", (?=\w+:)", text) if text else []
    matches = (_match(_PARAMETER, part, "a parameter").groups("") for part in parts)
    return tuple(
        Parameter(name, direction, type_name, _split(bounds))
        for name, direction, type_name, bounds in matches
    )


def _parse_annotations(text: str) -> Annotations:
    _match(_ANNOTATIONS, text, "annotations")
    found = []
    for name, inside in _ANNOTATION.findall(text):
        parts = [part.partition("=") for part in _split(inside)]
        arguments = tuple(word for word, sign, _ in parts if not sign)
        keyed = tuple((key, value) for key, sign, value in parts if sign)
        found.append(Annotation(name, arguments, keyed))
    return Annotations(tuple(found))


def _split(text: str) -> tuple[str, ...]:
    return tuple(part.strip() for part in text.split(",")) if text else ()


def _match(pattern: re.Pattern[str], text: str, what: str) -> re.Match[str]:
    if match := pattern.fullmatch(text):
        return match
    raise ValueError(f"cannot read `{text}` as {what}")


def _significant(path: Path) -> Iterator[str]:
    for text in path.read_text().splitlines():
        if text.strip() and not text.lstrip().startswith("#"):
            yield text.rstrip()
