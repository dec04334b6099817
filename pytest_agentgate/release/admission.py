"""Works through the checklist, and writes the audit record."""

from dataclasses import dataclass
from pathlib import Path

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import now, relative_path, write_json
from pytest_agentgate.decision.decision import settle, worst
from pytest_agentgate.model.finding import Finding
from pytest_agentgate.model.record import Check, RunRecord
from pytest_agentgate.model.run_files import (
    ADMISSION,
    CASES,
)
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.release.points import POINTS
from pytest_agentgate.release.sources import Evidence, Lacking, SignoffFile, Status, file_hash
from pytest_agentgate.results.outcome import SuiteResults

_AGAINST: dict[Status, Decision] = {"missing": "needs_review", "failed": "block"}


@dataclass(slots=True)
class Point:
    name: str
    status: Status
    evidence: str

    @property
    def decision(self) -> Decision:
        return _AGAINST.get(self.status, "pass")


@dataclass(slots=True)
class Admission:
    format: int
    decision: Decision
    date: str
    run_id: str
    commit: str | None
    points: list[Point]
    # The sign-offs and waivers as they stood.
    people: SignoffFile
    # The SHA-256 of each file that the decision rests on.
    files: dict[str, str]


def admit(
    record: RunRecord, results: list[SuiteResults], folder: Path, settings: Settings
) -> Admission:
    evidence = Evidence(record, results, folder, settings)
    for name in evidence.people.waivers.keys() - POINTS.keys():
        remedy = suggestion(name, POINTS)
        raise UsageError(f"{evidence.release.signoffs}: there is no point {name!r}; {remedy}")
    points = [_point(name, evidence) for name in POINTS]
    release, root = evidence.release, settings.root
    read = [root / path for path in (release.hashes, release.signoffs, release.plan) if path]
    read += [folder / CASES, *sorted(settings.qualifications.glob("*.json"))]
    admission = Admission(
        format=1,
        decision=worst(point.decision for point in points),
        date=now(),
        run_id=record.run_id,
        commit=record.commit,
        points=points,
        people=evidence.people,
        files={relative_path(path, root): file_hash(path) for path in read if path.is_file()},
    )
    write_json(folder / ADMISSION, admission)
    return admission


def admit_within_run(
    record: RunRecord, results: list[SuiteResults], folder: Path, settings: Settings
) -> None:
    """Each point becomes a check of the run itself."""
    admission = admit(record, results, folder, settings)
    checks = [
        Check(f"release.{point.name}", point.decision, f"{point.status}: {point.evidence}")
        for point in admission.points
    ]
    record.checks += checks
    settle(record, [Finding("release", c.decision, f"{c.name}: {c.message}") for c in checks])


def _point(name: str, evidence: Evidence) -> Point:
    try:
        return Point(name, *POINTS[name](evidence))
    except (Lacking, UsageError) as error:
        lack = error if isinstance(error, Lacking) else Lacking(str(error))
    waiver = evidence.people.waivers.get(name)
    if waiver and waiver.holds and lack.waivable:
        return Point(name, "waived", f"{waiver} ({lack})")
    expired = f" (its waiver ended on {waiver.until})" if waiver and not waiver.holds else ""
    return Point(name, lack.status, f"{lack}{expired}")
