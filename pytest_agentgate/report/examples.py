"""One case for each cause of failure, which stands for all that share it."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import counted, listed, printable
from pytest_agentgate.model.record import CaseRecord, RunRecord
from pytest_agentgate.report.earlier import Earlier
from pytest_agentgate.report.failure import transcripts
from pytest_agentgate.store.run_folder import read_cases

Key = tuple[str, str]


@dataclass(frozen=True)
class Example:
    case: CaseRecord
    # The cases that it stands for.
    others: list[Key]
    # What to show after the case's own account.
    afterword: str


def examples(
    record: RunRecord, folder: Path, settings: Settings, failed: Collection[Key], verbosity: int
) -> list[Example]:
    """Of the cases in `failed`, the riskiest cause first. When verbose, each stands for itself."""
    confirmed = set(record.regression.confirmed if record.regression else ())
    others_of: dict[Key, list[Key]] = {}
    for group in record.diagnosis:
        members = [(case.suite, case.id) for case in group.cases if (case.suite, case.id) in failed]
        # Shorter ids first, so that `o2` comes before `o10`.
        members.sort(key=lambda key: (key[1] not in confirmed, len(key[1]), key[1]))
        if verbosity > 0:
            others_of |= {key: [] for key in members}
        elif members:
            others_of[members[0]] = members[1:]
    if not others_of:
        return []
    cases = {(c.suite, c.id): c for c in read_cases(folder) if (c.suite, c.id) in others_of}
    earlier, found = Earlier(record, settings), []
    for key, others in others_of.items():
        if key not in cases:
            continue
        lines = earlier.lines(*key)
        if others:
            ids = listed([case_id for _, case_id in others], 8)
            lines.append(f"same cause: {counted(len(others), 'more case')}: {ids} (-v shows each)")
        if verbosity > 1:
            lines.append(transcripts(cases[key]))
        found.append(Example(cases[key], others, printable(redact("\n".join(lines)))))
    return found


def failed_cases(record: RunRecord, folder: Path) -> set[Key]:
    """Those that nothing excuses, and those that a failed check rests on."""
    if record.decision == "pass":
        return set()
    unexcused = (c for c in read_cases(folder) if c.decision != "pass" and not c.excuse)
    return record.cases_behind_checks() | {(case.suite, case.id) for case in unexcused}
