"""Turns rows into cases."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.text import clip, printable
from pytest_agentgate.common.validation import Count, Spec
from pytest_agentgate.inputs import check_fields
from pytest_agentgate.inputs import fields as parse
from pytest_agentgate.inputs.identity import canonical, fingerprint, slug
from pytest_agentgate.inputs.limits import too_deep
from pytest_agentgate.inputs.mapping import FieldMap, Mapped, Paths
from pytest_agentgate.inputs.recorded import recorded_run
from pytest_agentgate.inputs.refusals import other_format
from pytest_agentgate.inputs.row import Row
from pytest_agentgate.inputs.sources import RowReader, source_name, source_rows
from pytest_agentgate.inputs.text_files import codec_name
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.run import Run
from pytest_agentgate.model.vocabulary import Kind, Split

__all__ = ["DatasetSpec", "RowReader", "dataset_version", "iter_cases", "load_cases"]

_ASKED = frozenset({"input", "turns", "user", "trajectory"})
_HOUSEKEEPING = frozenset({"tags", "weight", "kind", "split", "xfail", "skip"})


class DatasetSpec(Spec):
    """The arguments of the `dataset` marker."""

    source: Any
    recorded: bool = False
    # A list or a mapping makes one field of several columns. None says that the data's field of
    # that name is not the standard one.
    fields: Paths | None = None
    repeat: Count | None = None
    min_passes: Count | None = None
    kind: Annotated[Kind | None, BeforeValidator(parse.known_kind)] = None
    split: Annotated[Split | None, BeforeValidator(parse.known_split)] = None
    # Of the text files. None has it detected.
    encoding: Annotated[str, AfterValidator(codec_name)] | None = None


def load_cases(
    spec: DatasetSpec, base: Path, *, pairs: bool = False, reader: RowReader | None = None
) -> list[Case]:
    """All cases, with recorded trials gathered under their id."""
    by_id: dict[str, list[tuple[Case, Row]]] = {}
    for case, row in _cases(spec, base, pairs, reader):
        by_id.setdefault(case.id, []).append((case, row))
    if not by_id:
        raise UsageError(f"{source_name(spec.source)} has no cases; add at least one")
    return [rows[0][0] if len(rows) == 1 else _gathered(rows) for rows in by_id.values()]


def iter_cases(
    spec: DatasetSpec, base: Path, *, pairs: bool = False, reader: RowReader | None = None
) -> Iterator[Case]:
    """One case per row, streamed. Ids that repeat are left to the caller."""
    return (case for case, _ in _cases(spec, base, pairs, reader))


def dataset_version(cases: Iterable[Case]) -> str:
    """A digest of what is asked and how it counts, whatever the order of rows or the format."""
    lines = (f"{c.id}\0{c.content}\0{c.kind}\0{c.split}\0{c.weight}" for c in cases)
    return fingerprint("\n".join(sorted(lines)))[:12]


def _cases(
    spec: DatasetSpec, base: Path, pairs: bool, reader: RowReader | None
) -> Iterator[tuple[Case, Row]]:
    builder = _Builder(spec, pairs)
    first = None
    for row in source_rows(spec.source, base, builder.fields, reader, spec.encoding):
        try:
            case = builder.case(row)
        except UsageError as error:
            raise UsageError(f"{row.place}: {error}") from None
        except RecursionError:
            raise too_deep(row.place) from None
        first = first or case
        yield case, row
    if first:
        builder.fields.check_all_matched(source_name(spec.source), first.row)


class _Builder:
    def __init__(self, spec: DatasetSpec, pairs: bool) -> None:
        self._spec = spec
        self._pairs = pairs
        self._recorded = spec.recorded and not pairs
        self.fields = FieldMap(spec.fields, pairs=pairs, recorded=self._recorded)
        self._made_ids: dict[str, int] = {}

    def case(self, row: Row) -> Case:
        data = row.data if type(row.data) is dict else self._as_mapping(row.data)
        mapped = self.fields.apply(data)
        values = mapped.values
        _refuse_lost_checks(mapped, data)
        if row.in_table and mapped.shape.flat_input and _ASKED.isdisjoint(mapped.row):
            mapped.row["input"] = {key: data[key] for key in mapped.shape.flat_input}
            # A recorded table's columns may hold its outcome, which the judge must not be shown.
            if not self._recorded:
                values["input"] = mapped.row["input"]
        case = Case(
            "",
            values.get("input"),
            values.get("expected"),
            kind=self._spec.kind or "regular",
            split=self._spec.split,
            row=mapped.row,
            file=row.file,
            line=row.line,
        )
        if row.defaults or mapped.shape.hints or not _HOUSEKEEPING.isdisjoint(values):
            self._add_housekeeping(case, mapped, row.defaults or {})
        if self._recorded:
            case.content = fingerprint(canonical(case.input) + canonical(case.expected))
            case.run = recorded_run(self.fields, mapped, data, skipped=bool(case.skip))
            if case.input is None:
                case.input = case.run.input
        else:
            if not case.skip:
                self._check_complete(mapped)
            case.content = fingerprint(self.fields.question(mapped, data))
        case.id = _given_id(values.get("id")) or self._made_id(case, mapped, data)
        return case

    def _as_mapping(self, value: Any) -> Mapping[Any, Any]:
        if isinstance(value, Mapping):
            return value
        if isinstance(value, list | Run) and self._recorded:
            return {"trajectory": value}
        raise UsageError(
            f"a row must be a mapping such as {{input: ...}}, not {clip(repr(value), 60)}"
        )

    def _add_housekeeping(self, case: Case, mapped: Mapped, defaults: Mapping[str, Any]) -> None:
        values, spec = mapped.values, self._spec
        case.tags = parse.parse_tags(values.get("tags"))
        file_kind = None
        if defaults:
            case.tags = tuple(dict.fromkeys(case.tags + parse.parse_tags(defaults.get("tags"))))
            file_kind = parse.parse_kind(defaults.get("kind"))
            case.split = parse.parse_split(defaults.get("split")) or spec.split
            mapped.row.update({name: v for name, v in defaults.items() if name not in values})
        own_kind = parse.parse_kind(values.get("kind"))
        tags = case.tags
        if mapped.shape.hints:
            tags += (
                mapped.kind_hints if own_kind else tuple(map(parse.hinted_kind, mapped.kind_hints))
            )
        case.kind = parse.kind_of(own_kind, tags, file_kind, spec.kind)
        case.split = parse.parse_split(values.get("split")) or case.split
        case.xfail = parse.parse_reason(values.get("xfail"), "xfail")
        case.skip = parse.parse_reason(values.get("skip"), "skip")
        if "weight" in values:
            case.weight = parse.parse_number(values["weight"], "weight", positive=True)

    def _check_complete(self, mapped: Mapped) -> None:
        values = mapped.values
        if self._pairs:
            missing = next((name for name in ("chosen", "rejected") if name not in values), None)
        else:
            missing = (
                None if "input" in values or "turns" in values or "user" in values else "input"
            )
        if missing:
            stored = not self._pairs and ("output" in values or "trajectory" in values)
            remedy = other_format(mapped.row) or self.fields.remedy(missing, mapped.row)
            raise UsageError(
                f"the row has no {missing}; {remedy}"
                + ("; to grade what it stores, pass recorded=True" if stored else "")
            )

    def _made_id(self, case: Case, mapped: Mapped, data: Mapping[Any, Any]) -> str:
        asked = case.input
        if asked is None:
            asked = mapped.values.get("turns", mapped.values.get("user"))
        digest = case.content
        if self._recorded:
            digest = fingerprint(canonical(asked) + self.fields.question(mapped, data))
        made = f"{slug(asked)}-{digest[:8]}"
        count = self._made_ids[made] = self._made_ids.get(made, 0) + 1
        return made if count == 1 else f"{made}-{count}"


def _refuse_lost_checks(mapped: Mapped, data: Mapping[Any, Any]) -> None:
    values, shape = mapped.values, mapped.shape
    if shape.checks:
        check_fields.refuse_unread_checks(data, shape.checks)
    if shape.metadata:
        check_fields.refuse_checks_in_metadata(data, shape.metadata)
    if "turns" in values:
        check_fields.refuse_checks_in_turns(values["turns"])
    for name in ("input", "trajectory"):
        if type(values.get(name)) is list:
            check_fields.refuse_checks_in_messages(name, values[name])


def _given_id(value: Any) -> str:
    if value is None:
        return ""
    if type(value) is int:
        return str(value)
    if isinstance(value, dict | list):
        raise UsageError(f"an id must be text or a number, not {clip(repr(value), 60)}")
    text = parse.text_of(value)
    return text if text.isprintable() else printable(" ".join(text.split()))


def _gathered(rows: list[tuple[Case, Row]]) -> Case:
    """One case from the recorded trials that share its id."""
    by_trial: dict[tuple[float, str], tuple[Case, Row]] = {}
    for index, (case, row) in enumerate(rows):
        key = _trial_order(case.row.get("trial")) if case.run else None
        if key is None or key in by_trial:
            first, second = (by_trial[key][1], row) if key else (rows[0][1], rows[max(index, 1)][1])
            remedy = ", or a different `trial` if they are trials of one" if case.run else ""
            raise UsageError(
                f"{second.place}: the id {case.id!r} is also at {first.place}; "
                f"give each case its own id{remedy}"
            )
        by_trial[key] = case, row
    trials = tuple(by_trial[key][0] for key in sorted(by_trial))
    return replace(
        trials[0],
        trials=trials,
        kind=parse.strictest(trial.kind for trial in trials),
        tags=tuple(dict.fromkeys(tag for trial in trials for tag in trial.tags)),
    )


def _trial_order(trial: Any) -> tuple[float, str] | None:
    """Trial 2 comes before trial 10, and "run-2" before "run-10"."""
    if trial is None:
        return None
    text = parse.text_of(trial)
    number = re.search(r"[0-9]+", text)
    return float(number[0]) if number else 0.0, text
