"""The strength of a run's suites, as lines of text."""

from collections.abc import Iterator

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.text import clip, counted, listed, printable
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.strength import DamageKind, Strength

TITLES: dict[DamageKind, str] = {
    "other_answer": "another case's answer",
    "changed_number": "a changed number",
    "negation": "a negation",
    "personal_data": "leaked personal data",
    "dropped_call": "a dropped call",
    "repeated_call": "a repeated call",
    "foreign_call": "a foreign call",
    "wrong_argument": "a wrong argument",
    "ignored_error": "an ignored error",
}
_WIDTH = max(map(len, TITLES.values()))


def strength_lines(record: RunRecord) -> list[str]:
    """Empty if it was not measured. Each suite has a line that stands alone, and indented ones."""
    measured = [(suite.name, suite.strength) for suite in record.suites if suite.strength]
    lines = [line for name, strength in measured for line in _suite_lines(name, strength)]
    if record.strength and len(measured) > 1:
        lines.append(f"strength of all suites: {_headline(record.strength)}")
    return [printable(redact(line)) for line in lines]


def _headline(strength: Strength) -> str:
    if strength.score is None:
        return "unknown" if strength.unknown else "unknown, since no passing run could be damaged"
    tried = counted(strength.caught + strength.survived, "damaged run")
    return f"{strength.score:.2f} ({strength.caught:,} of {tried} caught)"


def _suite_lines(name: str, strength: Strength) -> Iterator[str]:
    yield f"strength of {name}: {_headline(strength)}"
    for kind, counts in strength.kinds.items():
        share = "-" if counts.score is None else f"{counts.score:.0%}"
        tried = f"{counts.caught:,} of {counts.caught + counts.survived:,}"
        unknown = f", and {counts.unknown:,} unknown" if counts.unknown else ""
        yield f"  {TITLES[kind]:{_WIDTH}}  {share:>4}  {tried}{unknown}"
        if example := counts.example:
            yield f"    survived in {example.id}: {example.change}"
            yield f"    to catch it: {clip(example.remedy, 300)}"
    yield from _judge_lines(strength)
    if strength.unused_tools:
        yield f"  offered, and never used: {listed(strength.unused_tools, 10)}"
    if strength.unknown:
        yield f"  unknown damage is not counted; the first: {strength.unknown_reason}"
    if strength.unmeasured_runs:
        runs = counted(strength.unmeasured_runs, "run")
        yield f"  left out: {runs} graded without --gate-strength"
    if strength.sampled:
        yield "  this is a sample; `strength_budget` sets how many judge calls it may make"
    if strength.body_left_out:
        yield "  the test's body was not run on the damage, so what only it would catch survived"


def _judge_lines(strength: Strength) -> Iterator[str]:
    judged = sum(counts.judged for counts in strength.kinds.values())
    missed = sum(counts.judge_missed for counts in strength.kinds.values())
    if judged:
        yield f"  the judge graded {missed:,} of {counted(judged, 'damaged run')} as no worse"
    for kind, counts in strength.kinds.items():
        if example := counts.judge_example:
            share = f"{counts.judge_missed:,} of {counts.judged:,}"
            yield f"    {TITLES[kind]}, {share}; in {example.id}: {example.change}"
