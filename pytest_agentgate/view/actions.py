"""What a run's page may ask the viewer to write."""

from dataclasses import dataclass
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import load
from pytest_agentgate.judge_quality.label_store import parse_label, save_labels
from pytest_agentgate.traffic.masking import Masker
from pytest_agentgate.traffic.promotion import Choice, Promotion
from pytest_agentgate.view.runs import Runs


@dataclass
class _Promote:
    suite: str
    case: str
    # A dataset, from the project's folder. Without it, the suite file's bad cases.
    to: str = ""


def label(settings: Settings, sent: Any) -> None:
    rows = load(list[Any], sent, "the labels")
    labels = [parse_label(row, settings.labels) for row in rows]
    edits = {
        label.key: load(list[str], row["changed"], "the labels")
        for label, row in zip(labels, rows, strict=True)
        if "changed" in row
    }
    save_labels(settings, labels, edits)


def promote(runs: Runs, name: str, sent: Any) -> str:
    """Returns what was done, in words."""
    asked, settings = load(_Promote, sent, "the case to promote"), runs.settings
    root = settings.root.resolve()
    target = (root / asked.to.strip()).resolve() if asked.to.strip() else None
    if target and not target.is_relative_to(root):
        raise UsageError(f"{asked.to} is outside the project; name a dataset in {root}")
    promotion = Promotion(settings, Choice(ids=[asked.case], suite=asked.suite), Masker())
    done = promotion.run(runs.find(name), target, {}, dry_run=False)
    said = [
        f"added {ids[0]} to {dataset}; read it before you commit it"
        + (", and see that a suite's `dataset` lists that file" if target else "")
        for dataset, ids in done.added.items()
    ]
    if done.duplicates:
        said.append("the dataset already asks this")
    return "; ".join([*said, *done.notes]) or "not added: the case tests the judge"
