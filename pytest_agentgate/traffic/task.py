"""A suite file as a task for `agentgate eval` and `agentgate watch`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.engine.messages import Assignment
from pytest_agentgate.engine.session import Session
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.model.case import Case
from pytest_agentgate.suite.file import AlertLimits, OnlineSpec, SuiteFile, load_suite_file
from pytest_agentgate.suite.hooks import Hooks
from pytest_agentgate.suite.spec import SuiteSpec
from pytest_agentgate.suite.suite import Suite


@dataclass(frozen=True)
class Task:
    path: Path
    file: SuiteFile
    # The file's `online` section, with the command's flags on top.
    online: OnlineSpec
    settings: Settings
    # Where the paths in `online.traces` start.
    traces_base: Path

    @classmethod
    def load(cls, path: Path, flags: Mapping[str, Any], settings: Settings) -> "Task":
        file, path = load_suite_file(path), path.resolve()
        given = {name: value for name, value in flags.items() if value not in (None, [], {})}
        stated = file.online.model_dump(exclude_unset=True)
        floors = file.gate.model_dump(include=set(AlertLimits.model_fields), exclude_none=True)
        given["alerts"] = floors | stated.get("alerts", {}) | given.get("alerts", {})
        given["fields"] = (file.online.fields or {}) | given.get("fields", {})
        given["where"] = [*file.online.where, *given.get("where", ())]
        online = OnlineSpec.parse(stated | given, "the command's flags")
        return cls(path, file, online, settings, Path.cwd() if "traces" in given else path.parent)

    @property
    def traces(self) -> DatasetSpec:
        """Their field names are those of the suite's recorded dataset, unless others are given."""
        fields: Any = self.online.fields
        if not fields and self.file.online.fields is None:
            fields = next((d.fields for d in self.file.dataset if d.recorded), None)
        return DatasetSpec(source=self.online.traces, recorded=True, fields=fields)

    def session(self, assignment: Assignment | None = None) -> Session:
        return Session(self.settings, Hooks.without_pytest(self.settings, [self.path]), assignment)

    def suite(self, session: Session, name: str, spec: SuiteSpec) -> Suite:
        """It has the name that pytest gives it, so that baselines fit both."""
        own = f"{relative_path(self.path, self.settings.root)}::{name}"
        try:
            suite = session.suite(own, spec, self.path.parent)
        except UsageError as error:
            raise UsageError(f"{self.path}: {error}") from None
        if not suite.checks_anything:
            raise UsageError(f"{self.path}: {suite.nothing_checks}")
        return suite

    def suite_for_traces(self, session: Session) -> Suite:
        """With no cases: the caller brings them."""
        if self.file.pairwise or self.file.calibration:
            raise UsageError(
                f"{self.path} compares pairs or labels, and traces need `rules` or a `rubric`; "
                "run it on its own `dataset`, with no traces"
            )
        suite = self.suite(session, self.file.name, self.file.model_copy(update={"dataset": []}))
        suite.recorded, suite.repeat, suite.thresholds.min_passes = True, 1, None
        if suite.needs_judge:
            # A missing judge is refused before any trace is read.
            session.engine.judges.configured()
        return suite


def gradable(case: Case, suite: Suite) -> Case:
    for loaded in suite.rubrics:
        if loaded.rubric.reference == "required" and case.expected is None:
            raise UsageError(
                f"the rubric {loaded.rubric.name} compares with `expected`, which {case.id!r} "
                "lacks; map it with --field expected=NAME, or use a rubric that needs none"
            )
    return case
