"""A reason why a run does not pass."""

from dataclasses import dataclass
from typing import Literal

from pytest_agentgate.model.vocabulary import Decision

FindingKind = Literal[
    # Cases that did not pass, and that nothing excuses.
    "cases",
    # A threshold, the comparison with a baseline, or a plugin's check.
    "check",
    # Cases or suites that should have run, and did not.
    "not_run",
    # Cases or files that skipped themselves, and that `may_skip` does not list.
    "skipped",
    # An ordinary test of the same pytest run.
    "other_test",
    # A file that the run was asked to write, and could not.
    "storage",
    # A point of the release checklist.
    "release",
    # From a record of format 1, whose reasons had no kind.
    "unknown",
]


@dataclass(frozen=True, slots=True)
class Finding:
    kind: FindingKind
    decision: Decision
    text: str
