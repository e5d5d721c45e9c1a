"""Holds each annotation against the vocabulary, and checks that what it names exists."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import tables
from tables import Annotation, Annotations, Line, Parameter, Table, TableType

_MAY_REPEAT = {"reads", "writes", "proc"}
# What a struct may say on behalf of each function that takes it.
_ON_STRUCTS = {"reads", "writes", "grid", "group", "shared"}
_WORDS = {"from": {"host", "device"}, "to": {"host", "device"}, "last_error": {"clears", "keeps"}}
# What the type of an annotation's first argument must be marked as.
_SUBJECTS = {"after": "event", "signals": "event", "completes": "event", "pushes": "context"}
_NOT_NUMBERS = {"ptr", "devptr", "str", "kernel", "void", "f32", "f64"}


@dataclass(frozen=True)
class Scope:
    """What the annotations of one line may name."""

    types: dict[str, TableType]
    statuses: set[str]
    constants: set[str]
    parameters: dict[str, Parameter] = field(default_factory=dict)

    def resolve(self, path: str) -> Parameter:
        name, *steps = path.split(".")
        if name not in self.parameters:
            raise ValueError(f"`{name}` is not a parameter")
        found = self.parameters[name]
        for step in steps:
            declared = self.types.get(found.type)
            fields = {each.name: each for each in declared.fields} if declared else {}
            if found.bounds and step.isdigit():
                if found.bounds[0].isdigit() and int(step) >= int(found.bounds[0]):
                    raise ValueError(f"`{found.name}` has only {found.bounds[0]} elements")
                found = replace(found, bounds=())
            elif not found.bounds and step in fields and not step.startswith("_"):
                found = fields[step]
            else:
                raise ValueError(f"`{found.name}` has no recorded part `{step}`")
        return found

    def require(self, kind: str, text: str) -> None:
        """Raises ValueError unless `text` is an argument of that kind."""
        if kind == "parameter":
            self.resolve(text)
        elif kind == "number":
            for factor in text.split("*"):
                if not factor.isdigit() and not self._is_number(self.resolve(factor).type):
                    raise ValueError(f"`{factor}` is not a number")
        elif kind == "list":
            for item in text.split("*"):
                if not item.isdigit() and item not in self.constants:
                    self.resolve(item)
        elif kind == "side":
            if text not in ("host", "device") and not self._has_sides(self.resolve(text).type):
                raise ValueError(f"no enumerator of `{text}` has from() and to()")
        elif kind == "constant":
            if not text.isdigit() and text not in self.constants:
                raise ValueError(f"`{text}` is not a constant")
        elif kind != "word" and text not in {"status": self.statuses, "type": self.types}[kind]:
            raise ValueError(f"`{text}` is not a {kind} that it may name")

    def _is_number(self, name: str) -> bool:
        declared = self.types.get(name)
        return declared.kind != "handle" if declared else name not in _NOT_NUMBERS

    def _has_sides(self, name: str) -> bool:
        values = self.types[name].value_annotations.values() if name in self.types else ()
        return any(each.has("from") and each.has("to") for each in values)


def mismatches(table: Table) -> Iterator[str]:
    vocabulary = tables.load_vocabulary()

    def check(owner: str, place: str, annotations: Annotations, scope: Scope) -> Iterator[str]:
        for name, count in Counter(each.name for each in annotations.all).items():
            if count > 1 and name not in _MAY_REPEAT:
                yield f"{owner}: has `{name}` {count} times"
        for annotation in annotations.all:
            on_behalf = place == "struct" and annotation.name in _ON_STRUCTS
            listed_as = "function" if on_behalf else "type" if place == "struct" else place
            if form := vocabulary.get((listed_as, annotation.name)):
                for problem in _argument_mismatches(annotation, form, scope):
                    yield f"{owner}: {annotation.name}(): {problem}"
            else:
                yield f"{owner}: `{annotation.name}` is not an annotation of a {place}"

    everything = Scope(
        table.types_for(None),
        statuses={name for each in table.types if each.kind == "status" for name in each.values},
        constants={name for each in table.types if each.kind != "status" for name in each.values},
    )
    yield from check("library", "library", table.annotations, everything)
    for declared in table.own_types():
        scope = replace(everything, parameters={each.name: each for each in declared.fields})
        place = "struct" if declared.kind == "struct" else "type"
        yield from check(declared.name, place, declared.annotations, scope)
        place = "status" if declared.kind == "status" else "value"
        for name, annotations in declared.value_annotations.items():
            yield from check(name, place, annotations, everything)
    # A struct or a status may differ from one release to the next.
    for release in table.sonames or [None]:
        types = table.types_for(release)
        for line in table.lines_for(release):
            parameters = (Parameter("result", "", line.result, ()), *line.parameters)
            named = {each.name: each for each in parameters}
            scope = Scope(types, _statuses_of(line, types), everything.constants, named)
            yield from check(line.symbol, "function", line.annotations, scope)
            yield from _bound_mismatches(line)


def _statuses_of(line: Line, types: dict[str, TableType]) -> set[str]:
    if not line.annotations.has("probes", "answers"):
        return set()
    through = line.annotations.argument("status")
    name = next((each.type for each in line.parameters if each.name == through), line.result)
    return set(types[name].values) if name in types and types[name].kind == "status" else set()


def _bound_mismatches(line: Line) -> Iterator[str]:
    names = {"pairs", *(parameter.name for parameter in line.parameters)}
    for parameter in line.parameters:
        for bound in parameter.bounds:
            if bound not in names and not bound.isdigit():
                yield f"{line.symbol}: {parameter.name}: its length `{bound}` is not a parameter"


def _argument_mismatches(annotation: Annotation, form: Annotation, scope: Scope) -> Iterator[str]:
    kind, *counts = form.arguments[0].split(".") if form.arguments else ("",)
    if kind and "opt" not in counts and not annotation.arguments:
        yield f"needs a {kind}"
    if "many" not in counts and len(annotation.arguments) > len(form.arguments):
        yield f"takes {'one argument' if kind else 'no argument'} without a key"
        return
    keys = dict(form.keyed)
    for key, count in Counter(key for key, _ in annotation.keyed).items():
        if key not in keys or count > 1:
            yield f"repeats `{key}`" if key in keys else f"has no key `{key}`"
            return
    given = [(kind, text) for text in annotation.arguments]
    try:
        for each_kind, text in given + [(keys[key], text) for key, text in annotation.keyed]:
            scope.require(each_kind, text)
    except ValueError as error:
        yield str(error)
        return
    for text in annotation.arguments:
        if (words := _WORDS.get(annotation.name)) and text not in words:
            yield f"`{text}` is not {' or '.join(sorted(words))}"
        if mark := _SUBJECTS.get(annotation.name):
            declared = scope.types.get(scope.resolve(text).type)
            if not declared or not declared.annotations.has(mark):
                yield f"the type of `{text}` is not marked `{mark}`"
