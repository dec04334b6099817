"""A suite file as a task for `agentgate eval` and `agentgate watch`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.engine.engine import Engine
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.judge.client import JudgeClient
from pytest_agentgate.judge.config import configured_judge
from pytest_agentgate.model.case import Case
from pytest_agentgate.suite.file import AlertLimits, OnlineSpec, SuiteFile, load_suite_file
from pytest_agentgate.suite.spec import SuiteSpec
from pytest_agentgate.suite.suite import Extensions, Suite, build_suite, relative_path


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
        fields = self.online.fields
        if not fields and self.file.online.fields is None:
            fields = next((d.fields for d in self.file.dataset if d.recorded), None)
        return DatasetSpec(source=self.online.traces, recorded=True, fields=fields)

    def suite(self, name: str, spec: SuiteSpec) -> Suite:
        """It has the name that pytest gives it, so that baselines fit both."""
        own = f"{relative_path(self.path, self.settings.root)}::{name}"
        try:
            suite = build_suite(own, spec, self.path.parent, self.settings, Extensions())
        except UsageError as error:
            raise UsageError(f"{self.path}: {error}") from None
        if not (suite.rules or suite.rubrics or suite.pair_judge):
            raise UsageError(f"{self.path}: nothing checks the agent; add `rules` or a `rubric`")
        return suite

    def suite_for_traces(self) -> Suite:
        """With no cases: the caller brings them."""
        if self.file.pairwise or self.file.calibration:
            raise UsageError(
                f"{self.path} compares pairs or labels, and traces need `rules` or a `rubric`; "
                "run it on its own `dataset`, with no traces"
            )
        suite = self.suite(self.file.name, self.file.model_copy(update={"dataset": []}))
        suite.recorded, suite.repeat, suite.thresholds.min_passes = True, 1, None
        return suite


def gradable(case: Case, suite: Suite) -> Case:
    for loaded in suite.rubrics:
        if loaded.rubric.reference == "required" and case.expected is None:
            raise UsageError(
                f"the rubric {loaded.rubric.name} compares with `expected`, which {case.id!r} "
                "lacks; map it with --field expected=NAME, or use a rubric that needs none"
            )
    return case


def judge_for(suite: Suite, engine: Engine) -> JudgeClient | None:
    if not suite.needs_judge:
        return None
    recorded = engine.tape.judge_model if engine.tape and engine.settings.replay else None
    return engine.client(configured_judge(engine.settings, recorded))
