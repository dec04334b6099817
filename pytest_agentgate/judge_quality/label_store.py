"""The file of labels that a project commits: one JSON line for each labelled run.

A label holds no transcript. It names its run by a digest, and keeps what the judge made of that
run, so that it still measures the judge after the run's folder is gone.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import plain
from pytest_agentgate.common.locking import Lock
from pytest_agentgate.common.row_files import write_rows
from pytest_agentgate.common.settings import WORK_FOLDER, Settings
from pytest_agentgate.common.storage import check_format, load, work_folder
from pytest_agentgate.inputs.json_files import json_lines
from pytest_agentgate.model.grades import Comparison
from pytest_agentgate.model.vocabulary import CaseDecision

FORMAT = 1
_ANSWERS = ("verdict", "better", "note")
_LOCK_SECONDS = 20

Key = tuple[str, str, str]


@dataclass(slots=True)
class Judgement:
    """What a judge made of one run or pair."""

    # Of the rubric and the judge, as in a qualification.
    fingerprint: str
    decision: CaseDecision
    bands: dict[str, int] = field(default_factory=dict)
    # Of a pair: each pick, and the length of the first run's answer less the other's.
    picks: list[Comparison] = field(default_factory=list)
    length_lead: int = 0


@dataclass(slots=True)
class StoredLabel:
    IDENTIFIERS: ClassVar = ("suite", "case")

    format: int
    suite: str
    case: str
    # A digest of the input and the transcript, or of both transcripts of a pair.
    subject: str
    # The id of the gate's run in which it was labelled.
    run: str = ""
    verdict: Literal["pass", "fail"] | None = None
    # Of a pair. "own" is the chosen run or the candidate.
    better: Literal["own", "other", "neither"] | None = None
    bands: dict[str, int] = field(default_factory=dict)
    note: str = ""
    # Whether the run was drawn by lot and labelled without sight of its grade.
    sampled: bool = False
    date: str = ""
    # False where training data or the rubric's examples give the case away.
    held_out: bool = True
    # None where no judge was asked, as after a broken hard rule.
    judged: Judgement | None = None

    @property
    def key(self) -> Key:
        return self.suite, self.case, self.subject

    @property
    def is_blank(self) -> bool:
        return not (self.verdict or self.better or self.bands or self.note)

    def over(self, old: "StoredLabel | None") -> "StoredLabel":
        """With what it leaves empty taken from `old`, which its author may never have seen."""
        if old is None or self.is_blank:
            return self
        return replace(
            self,
            verdict=self.verdict or old.verdict,
            better=self.better or old.better,
            bands=old.bands | self.bands,
            note=self.note or old.note,
        )

    def changing(self, old: "StoredLabel", changed: Collection[str]) -> "StoredLabel":
        """With all else taken from `old`. `changed` names fields, and each band as "band ID"."""
        kept = {name: getattr(old, name) for name in _ANSWERS if name not in changed}
        if "bands" not in changed:
            kept["bands"] = {c: band for c, band in old.bands.items() if f"band {c}" not in changed}
            kept["bands"] |= {c: band for c, band in self.bands.items() if f"band {c}" in changed}
        return replace(self, **kept)

    def overrules(self, old: "StoredLabel | None") -> bool:
        earlier = old and (old.verdict or old.better)
        return earlier is not None and earlier != (self.verdict or self.better)

    def compact(self) -> dict[str, Any]:
        """As plain data, without the fields that say nothing."""
        return _without_empty(plain(self))


def parse_label(data: Any, path: Path, line: int | None = None) -> StoredLabel:
    check_format(data, path, "file of labels", FORMAT)
    return load(StoredLabel, data, f"{path}:{line}" if line else str(path))


def read_labels(path: Path) -> dict[Key, StoredLabel]:
    """A merge in Git may leave two lines for one run. The later date counts."""
    if not path.exists():
        return {}
    labels = [parse_label(data, path, line) for data, line in json_lines(path, None)]
    return {label.key: label for label in sorted(labels, key=lambda label: label.date)}


def save_labels(
    settings: Settings,
    labels: Iterable[StoredLabel],
    only: Mapping[Key, Collection[str]] | None = None,
) -> list[StoredLabel]:
    """Add or replace labels, and return those that changed the file. A blank one is removed.

    `only` says, for a label that was edited, which of its answers were.
    The file is replaced whole, so a kill leaves the old one or the new.
    """
    path = settings.labels
    if path.suffix != ".jsonl":
        raise UsageError(f"the setting `labels` is {path.name}; name a .jsonl file")
    busy = f"another program is writing {path}; try again"
    lock = Lock(
        work_folder(settings.root / WORK_FOLDER) / "labels.lock", busy=busy, wait=_LOCK_SECONDS
    )
    try:
        held, changed = read_labels(path), []
        for label in labels:
            old = held.get(label.key)
            if old and old.date > label.date:
                continue
            if old and only and label.key in only:
                label = label.changing(old, only[label.key])
            # A second thought does not take a run out of the sample.
            label.sampled |= bool(old and old.sampled)
            is_same = old and replace(label, date=old.date) == old
            if not is_same and (old or not label.is_blank):
                held[label.key] = label
                changed.append(label)
        if changed:
            # In a fixed order, so that two people's labels seldom meet in a merge.
            kept = [held[key] for key in sorted(held) if not held[key].is_blank]
            write_rows(path, (label.compact() for label in kept))
        return changed
    finally:
        lock.release()


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    if fields.get("judged"):
        fields["judged"] = _without_empty(fields["judged"])
    return {name: value for name, value in fields.items() if value not in (None, "", {}, [])}
