"""Holds what a run left to the facts of its case."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .header import COMMENT_MARKS, Case, Fact

SHORT_NAMES = {
    "rule": "findings.0.rule",
    "confidence": "findings.0.confidence",
    "message": "findings.0.message",
    "help": "findings.0.help",
    "culprit": "culprit.function",
    "kernel": "culprit.kernel",
}


@dataclass
class Outcome:
    exit: str  # A status, or the name of a signal.
    stdout: str
    run: str
    text: str
    data: dict[str, Any]


def plain(text: str) -> str:
    """So that a phrase need not know where a report wraps, or starts a sentence."""
    return " ".join(text.lower().split())


def field_of(data: Any, path: str) -> Any:
    """None past a null or the end of a list. A misspelt name must not satisfy `lacks`."""
    for key in path.split("."):
        if isinstance(data, list) and key.isdigit():
            data = data[int(key)] if int(key) < len(data) else None
        elif isinstance(data, dict) and key in data:
            data = data[key]
        elif data is not None:
            raise LookupError(f"the report has no field `{path}`")
    return data


def culprits_line(source: Path, data: dict[str, Any]) -> str | None:
    """The comment that ends the innermost commented line of the case in the culprit's stack."""
    lines = source.read_text().splitlines()
    for frame in field_of(data, "culprit.stack") or []:
        if Path(frame["file"] or "").name == source.name and frame["line"]:
            _, _, comment = lines[frame["line"] - 1].partition(f"  {COMMENT_MARKS[source.suffix]} ")
            if comment:
                return str(comment)
    return None


def look_up(subject: str, case: Case, outcome: Outcome) -> Any:
    if subject == "line":
        return culprits_line(case.path, outcome.data)
    if subject == "report":
        return outcome.text
    if subject in ("exit", "stdout", "run"):
        return getattr(outcome, subject)
    return field_of(outcome.data, SHORT_NAMES.get(subject, subject))


def complaint(fact: Fact, found: Any) -> str | None:
    is_whole = fact.relation in ("is", "not")
    if is_whole and isinstance(found, list):
        found = len(found)
    text = found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)
    choices = fact.value.split(" | ")
    matches = text in choices if is_whole else any(plain(one) in plain(text) for one in choices)
    if matches == (fact.relation in ("is", "has")):
        return None
    should = {"is": "be", "not": "not be", "has": "have", "lacks": "lack"}[fact.relation]
    instead = f", but is `{text}`" if len(text) < 200 and "\n" not in text else ""
    return f"{fact.subject} should {should} `{fact.value}`{instead}"


def broken_facts(case: Case, outcome: Outcome) -> list[str]:
    # A lead that only a script can see is of no use.
    leads = [lead.rstrip(".") for lead in outcome.data.get("leads", [])]
    implied = [Fact(subject, "has", lead) for lead in leads for subject in ("report", "run")]
    broken = []
    for fact in case.facts + implied:
        try:
            broken.append(complaint(fact, look_up(fact.subject, case, outcome)))
        except LookupError as error:
            broken.append(str(error))
    return list(dict.fromkeys(filter(None, broken)))
