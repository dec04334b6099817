"""What the release checklist reads: its settings, the frozen hashes, sign-offs and waivers."""

import hashlib
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import now, relative_path, write_json
from pytest_agentgate.common.validation import Count, OneOrMany, Spec
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.results.outcome import SuiteResults

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Hazard = Literal["schema", "parameters", "budget", "permissions"]
Status = Literal["met", "signed", "waived", "not_applicable", "missing", "failed"]
Found = tuple[Status, str]


class Lacking(Exception):
    """`failed` means that the evidence speaks against a release, not that there is none."""

    def __init__(self, message: str, *, failed: bool = False, waivable: bool = True) -> None:
        super().__init__(message)
        self.status: Status = "failed" if failed else "missing"
        self.waivable = waivable


class ReleaseSettings(Spec):
    """`[tool.agentgate.release]`. Paths start at the project's folder."""

    # The prompts and schemas that may change only on purpose.
    frozen: OneOrMany[str] = Field(default_factory=list)
    hashes: Path = Path("release/frozen.json")
    signoffs: Path = Path("release/signoffs.yaml")
    plan: Path | None = None
    # The project's own hard rules, by the hazard that each guards against.
    covers: dict[Hazard, OneOrMany[str]] = Field(default_factory=dict)
    max_judge_age_days: Count = 90


class Signoff(Spec):
    by: Words
    date: date
    note: str = ""


class Waiver(Spec):
    reason: Words
    by: Words
    until: date | None = None

    @property
    def holds(self) -> bool:
        return self.until is None or date.today() <= self.until

    def __str__(self) -> str:
        return f"waived by {self.by}: {self.reason}"


class Signoffs(Spec):
    """What only a person can confirm, and what a person chose to do without."""

    gold_labels: Signoff | None = None
    rollback_rehearsed: Signoff | None = None


class SignoffFile(Spec):
    signoffs: Signoffs = Field(default_factory=Signoffs)
    # By the name of a point.
    waivers: dict[str, Waiver] = Field(default_factory=dict)
    # By a suite's name, or a pattern of names: it may be skipped.
    skipped_suites: dict[str, Waiver] = Field(default_factory=dict)


@dataclass(slots=True)
class Frozen:
    format: int
    date: str
    files: dict[str, str]


def release_settings(settings: Settings) -> ReleaseSettings:
    return ReleaseSettings.parse(settings.release, "[tool.agentgate.release]")


def file_hash(path: Path) -> str:
    """The same for a checkout on Windows, whose line ends differ."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def hashes_now(root: Path, patterns: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for pattern in patterns:
        paths = (
            [] if Path(pattern).is_absolute() else [p for p in root.glob(pattern) if p.is_file()]
        )
        if not paths:
            raise UsageError(f"`frozen` names {pattern}, which matches no file in the project")
        files |= {relative_path(path, root): file_hash(path) for path in paths}
    return dict(sorted(files.items()))


def freeze(settings: Settings) -> tuple[Path, Frozen]:
    release = release_settings(settings)
    if not release.frozen:
        raise UsageError("list the prompts and schemas as `frozen` in [tool.agentgate.release]")
    frozen = Frozen(1, now()[:10], hashes_now(settings.root, release.frozen))
    write_json(settings.root / release.hashes, frozen)
    return settings.root / release.hashes, frozen


@dataclass
class Evidence:
    record: RunRecord
    results: list[SuiteResults]
    folder: Path
    settings: Settings

    @cached_property
    def release(self) -> ReleaseSettings:
        return release_settings(self.settings)

    @cached_property
    def people(self) -> SignoffFile:
        path = self.settings.root / self.release.signoffs
        return SignoffFile.parse((read_document(path) if path.exists() else None) or {}, str(path))

    @property
    def gating(self) -> list[SuiteResults]:
        """The suites that grade the agent, and not a judge."""
        return [suite for suite in self.results if not suite.plan.grading.measures_judge]

    @property
    def live(self) -> list[SuiteResults]:
        """Those of them that call the agent. Recorded answers say nothing of this commit."""
        return [suite for suite in self.gating if not suite.plan.recorded]

    def waiver_of_suite(self, name: str) -> Waiver | None:
        for pattern, waiver in self.people.skipped_suites.items():
            if waiver.holds and (name == pattern or fnmatchcase(name, pattern)):
                return waiver
        return None
