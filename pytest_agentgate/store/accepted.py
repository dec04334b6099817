"""What a person has said is meant: the file that `agentgate accept` adds to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.storage import check_format, load, replacing
from pytest_agentgate.inputs.identity import id_without_words
from pytest_agentgate.model.regression import Level, Loss
from pytest_agentgate.store.baseline import Baseline, BaselineCase

_HEADER = """\
# Regressions, lost coverage and changed standards that are meant. Written by `agentgate accept`.
# An entry covers only what it lists, and can be deleted once a baseline has been saved with it.
"""


@dataclass(slots=True)
class Acceptance:
    format: int
    reason: str
    date: str
    run: str
    changes: list[Loss] = field(default_factory=list)
    # The results that take the place of the baseline's, by suite and case.
    results: dict[str, dict[str, Level]] = field(default_factory=dict)


def load_accepted(path: Path) -> list[Acceptance]:
    if not path.exists():
        return []
    import yaml

    try:
        entries = yaml.safe_load(path.read_bytes()) or []
    except (OSError, yaml.YAMLError) as error:
        raise UsageError(f"cannot read {path}: {error}; mend it, or restore it") from None
    if not isinstance(entries, list):
        raise UsageError(f"{path} is not a list of what was accepted; set `accepted` to another")
    for entry in entries:
        check_format(entry, path, "list of what was accepted")
    found = load(list[Acceptance], entries, str(path))
    for entry in found:
        for name, level in (item for suite in entry.results.values() for item in suite.items()):
            level.scores = level.scores or list(level.passed)
            if not level.passed or len(level.scores) != len(level.passed):
                raise UsageError(f"{path}: {name} needs one result a trial; accept the run again")
    return found


def add_acceptance(path: Path, entry: Acceptance) -> None:
    """At the end of the file, so that earlier entries and comments stay as they are."""
    import yaml

    data: dict[str, Any] = {"reason": redact(entry.reason), "date": entry.date, "run": entry.run}
    if entry.changes:
        data["changes"] = [
            {"suite": loss.suite, "kind": loss.kind, "subject": loss.subject}
            for loss in entry.changes
        ]
    if entry.results:
        data["results"] = {
            suite: {name: _written(level) for name, level in sorted(levels.items())}
            for suite, levels in entry.results.items()
        }
    data["format"] = entry.format

    class Dumper(yaml.SafeDumper):
        """Writes a case's results on one line."""

    Dumper.add_representer(
        _Line, lambda dumper, line: dumper.represent_mapping("tag:yaml.org,2002:map", line, True)
    )
    text = yaml.dump([data], Dumper=Dumper, allow_unicode=True, sort_keys=False, width=100)
    earlier = path.read_text("utf-8-sig").rstrip() + "\n" if load_accepted(path) else _HEADER
    with replacing(path) as file:
        file.write(earlier + text)


class _Line(dict[str, Any]):
    pass


def _written(level: Level) -> _Line:
    scores = {} if level.scores == level.passed else {"scores": level.scores}
    return _Line(passed=level.passed, **scores)


def amended(baseline: Baseline, accepted: Sequence[Acceptance]) -> Baseline:
    """The baseline as the entries that it has not yet taken in would have it."""
    suites = dict(baseline.suites)
    meant, changed = set(), set()
    for entry in accepted:
        for loss in entry.changes:
            if entry.run not in baseline.absorbed.get(loss.suite, ()):
                meant.add(loss.key)
        for name, levels in entry.results.items():
            if name in suites and entry.run not in baseline.absorbed.get(name, ()):
                cases = {
                    key: _at_level(case, levels.get(id_without_words(key)))
                    for key, case in suites[name].cases.items()
                }
                suites[name] = replace(suites[name], cases=cases)
                changed.add(name)
    return replace(baseline, suites=suites, meant=meant, amended=changed)


def _at_level(case: BaselineCase, level: Level | None) -> BaselineCase:
    if level is None:
        return case
    return replace(
        case, passed=level.passed, scores=level.scores, layers={}, replies=[], accepted=None
    )
