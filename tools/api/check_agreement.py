"""Checks that what the tables say twice, they say alike."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from tables import Annotation, Annotations, Line, Table, TableType

# These say how a line is reached or what it is called, not what it means.
_NOT_MEANING = {"in", "node", "proc", "as", "per_thread", "transient", "same", "c", "prefix"}


def mismatches(table: Table) -> Iterator[str]:
    yield from _functions(table)
    yield from _types(table)
    yield from _equivalents(table)


def _functions(table: Table) -> Iterator[str]:
    """The releases of a symbol, its _v2 and its per-thread twin are all one function."""
    forms: dict[str, list[Line]] = defaultdict(list)
    for line in table.lines:
        name = line.annotations.argument("as") or re.sub(r"_pt(sz|ds)$", "", line.symbol)
        forms[name].append(line)
    for lines in forms.values():
        for one, other in combinations(lines, 2):
            for has, lacks in ((one, other), (other, one)):
                for annotation in _missing(has, lacks):
                    yield f"{_title(lacks)}: lacks {annotation}, which {_title(has)} has"


def _missing(has: Line, lacks: Line) -> Iterator[Annotation]:
    names, other_names = ([each.name for each in line.parameters] for line in (has, lacks))
    # A parameter that only changed its name keeps its place and its type.
    is_renamed = [each.type for each in has.parameters] == [each.type for each in lacks.parameters]
    renamed = dict(zip(names, other_names, strict=True)) if is_renamed else {}
    gone = set() if is_renamed else set(names) - set(other_names)
    # Nothing can be said of the parts of a struct that is not recorded.
    gone |= {each.name for each in lacks.parameters if each.type == "ptr"} - {
        each.name for each in has.parameters if each.type == "ptr"
    }
    stated = _meaning(lacks.annotations)
    # `drains` is `drains(ctx)` in the form that gained that parameter.
    gained = set() if is_renamed else set(other_names) - set(names)
    stated |= {each.name for each in lacks.annotations.all if gained.intersection(each.arguments)}
    # The older trmm has no C, and works in place.
    if len({[each.type for each in line.parameters].count("devptr") for line in (has, lacks)}) > 1:
        gone |= {each.name for each in lacks.parameters if each.type == "devptr"}
    for annotation in has.annotations.all:
        # Only what follows `(`, `=`, `*` or a space, and is not a key, can be a parameter.
        words = re.compile(r"(?<=[(=* ])\w+\b(?!=)")
        text = words.sub(lambda word: renamed.get(word[0], word[0]), str(annotation))
        can_apply = gone.isdisjoint(words.findall(text)) and annotation.name not in _NOT_MEANING
        if can_apply and text not in stated:
            yield annotation


def _types(table: Table) -> Iterator[str]:
    """A type or a value of one name means the same in every release."""
    first: dict[str, Annotations] = {}
    for declared in table.own_types():
        for name, now in (
            (declared.name, declared.annotations),
            *declared.value_annotations.items(),
        ):
            if difference := _difference(first.setdefault(name, now), now):
                yield f"{name}: its releases disagree on {difference}"


def _equivalents(table: Table) -> Iterator[str]:
    """A handle or a status means what its same() does."""
    types = table.types_for(None)
    for declared in table.own_types():
        twin = types.get(declared.annotations.argument("same"))
        if twin and (difference := _difference(declared.annotations, twin.annotations)):
            yield f"{declared.name}: it and {twin.name} disagree on {difference}"
        named = {each.argument("same") for each in declared.value_annotations.values()}
        for other in types.values():
            if not named.isdisjoint(other.values):
                yield from _statuses(declared, other)


def _statuses(ours: TableType, theirs: TableType) -> Iterator[str]:
    for name, annotations in ours.value_annotations.items():
        if (other := annotations.argument("same")) not in theirs.values:
            continue
        if ours.values[name] != theirs.values[other]:
            yield f"{name}: is {ours.values[name]}, but {other} is {theirs.values[other]}"
        if difference := _difference(annotations, theirs.value_annotations[other]):
            yield f"{name}: it and {other} disagree on {difference}"
    # The recorder has one list of sticky numbers for both the runtime and the driver.
    for number in sorted(_sticky_numbers(ours) ^ _sticky_numbers(theirs)):
        yield f"{ours.name}: it and {theirs.name} disagree on whether {number} is sticky"


def _sticky_numbers(declared: TableType) -> set[int]:
    said = declared.value_annotations
    return {number for name, number in declared.values.items() if said[name].has("sticky")}


def _meaning(annotations: Annotations) -> set[str]:
    return {str(each) for each in annotations.all if each.name not in _NOT_MEANING}


def _difference(one: Annotations, other: Annotations) -> str:
    return " ".join(sorted(_meaning(one) ^ _meaning(other)))


def _title(line: Line) -> str:
    releases = line.annotations.argument("in")
    return f"{line.symbol} in({releases})" if releases else line.symbol
