"""A suite as a YAML file: the markers' arguments under the markers' names."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from pytest_agentgate.common.errors import UsageError, suggestion
from pytest_agentgate.common.validation import Amount, Count, OneOrMany, Positive, Share, Spec
from pytest_agentgate.grading.rubrics import RubricSpec
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.inputs.sources import dataset_files
from pytest_agentgate.rules.parsing import rule_specs
from pytest_agentgate.suite.spec import SuiteSpec
from pytest_agentgate.suite.thresholds import Thresholds

OTHER_NAMES = {
    "datasets": "dataset",
    "cases": "dataset",
    "rules": "hard_gate",
    "hard_gates": "hard_gate",
    "soft_rules": "soft_gate",
    "soft_gates": "soft_gate",
    "rubrics": "rubric",
    "thresholds": "gate",
}
_MAY_BE_EMPTY = ("pairwise", "calibration", "tool_faults", "injection", "description")
# Options that people write one level too high, and the key that they belong under.
_BELONGS_UNDER = {
    option: key
    for key, shape in (("dataset", DatasetSpec), ("rubric", RubricSpec), ("gate", Thresholds))
    for option in shape.model_fields.keys() - {"source"}
}


class AlertLimits(Spec):
    """Limits on the rolling figures of `agentgate watch`. Null turns one off."""

    min_pass_rate: Share | None = 0.9
    min_mean_score: Share | None = None
    max_tool_error_rate: Share | None = 0.1
    min_judge_confidence: Share | None = 0.7
    max_drift: Share | None = 0.25


class OnlineSpec(Spec):
    """Defaults for the flags of `agentgate eval` and `agentgate watch`."""

    traces: OneOrMany[str] = Field(default_factory=list)
    fields: dict[str, str | None] | None = None
    since: str | None = None
    until: str | None = None
    where: OneOrMany[str] = Field(default_factory=list)
    sample: Annotated[float, Field(gt=0, le=1)] = 1
    limit: Count | None = None

    window: Count = 200
    min_traces: Count = 10
    alerts: AlertLimits = Field(default_factory=AlertLimits)
    settle: Amount = 5
    trace_timeout: Amount = 300
    max_request_mb: Positive = 64
    max_queue_mb: Positive = 1024


class SuiteFile(SuiteSpec):
    """A suite for pytest-agentgate. Paths start at this file's folder."""

    name: str = ""
    description: str = ""
    bad_cases: str | None = None
    skip_without_judge: bool = False
    online: OnlineSpec = Field(default_factory=OnlineSpec)

    @model_validator(mode="after")
    def _named(self) -> "SuiteFile":
        self.name = re.sub(r"[^\w.-]+", "_", self.name).lstrip("_") or "suite"
        return self

    def bad_case_file(self, base: Path) -> Path:
        """Where `agentgate promote` adds this suite's cases."""
        return base / (self.bad_cases or f"bad_cases/{self.name}.yaml")

    def suites(self, base: Path) -> dict[str, SuiteSpec]:
        """By name. Bad cases are a suite of their own, since they always call the agent."""
        own = SuiteSpec.model_construct(**{k: getattr(self, k) for k in SuiteSpec.model_fields})
        suites = {self.name: own} if self.dataset else {}
        promoted = self.bad_case_file(base)
        if promoted.is_file() and not self._reads(promoted, base):
            live = next((d for d in self.dataset if not d.recorded), DatasetSpec(source=None))
            dataset = DatasetSpec(source=promoted, kind="bad_case", repeat=live.repeat)
            suites[f"{self.name}_bad_cases"] = SuiteSpec(
                dataset=[dataset],
                agent=self.agent,
                hard_gate=self.hard_gate,
                soft_gate=self.soft_gate,
                rubric=self.rubric,
                mocks=self.mocks,
                strict_mocks=self.strict_mocks,
            )
        return suites

    def _reads(self, path: Path, base: Path) -> bool:
        named = (d.source for d in self.dataset if not _is_rows(d.source) and not d.recorded)
        return any(path.samefile(file) for source in named for file in dataset_files(source, base))


def load_suite_file(path: Path) -> SuiteFile:
    document = read_document(path)
    if not isinstance(document, dict):
        raise UsageError(
            f"{path} is not a suite: it needs keys such as `dataset`, `rules` and `rubric`"
        )
    stated: dict[str, Any] = {}
    for key, value in document.items():
        if key == "$schema" or str(key).startswith("x-"):
            continue
        name = _key_name(str(key), path)
        if name in stated:
            raise UsageError(f"{path}: `{key}` is another name for a key above; keep one of them")
        # An empty `rules:` is more likely a slip of indentation than a wish to check nothing.
        if value is None and name not in _MAY_BE_EMPTY:
            raise UsageError(f"{path}: `{key}` is empty; indent its value under it, or remove it")
        stated[name] = _LONG_FORMS.get(name, lambda same: same)(value)
    return SuiteFile.parse({"name": path.stem.removeprefix("gate_")} | stated, str(path))


def _key_name(key: str, path: Path) -> str:
    name = key.strip().lower().replace("-", "_").replace(" ", "_")
    name = OTHER_NAMES.get(name, name)
    if name in _BELONGS_UNDER:
        parent = _BELONGS_UNDER[name]
        source = "" if parent == "gate" else "source: ..., "
        raise UsageError(f"{path}: write `{key}` as in `{parent}: {{{source}{name}: ...}}`")
    if name not in SuiteFile.model_fields:
        known = [*SuiteFile.model_fields, *OTHER_NAMES]
        raise UsageError(f"{path}: unknown key {key!r}; {suggestion(key, known)}")
    return name


def _is_rows(value: Any) -> bool:
    """A case may have a `source` of its own, but not a dataset's other options alone."""
    return isinstance(value, list) and all(
        isinstance(item, Mapping) and not _names_source(item) for item in value
    )


def _names_source(item: Mapping[str, Any]) -> bool:
    is_case = item.keys() & {"id", "input", "turns", "user", "output", "trajectory", "chosen"}
    return not is_case and bool(item.keys() & {"source", "path", "cases"})


def _with_source(item: Any, *other_names: str) -> Any:
    if not isinstance(item, Mapping):
        return {"source": item}
    name = next((name for name in other_names if name in item and "source" not in item), None)
    return {"source" if key == name else key: value for key, value in item.items()}


def _datasets(value: Any) -> list[Any]:
    items = value if isinstance(value, list) and not _is_rows(value) else [value]
    return [_with_source(item, "path", "cases") for item in items]


def _rubrics(value: Any) -> list[Any]:
    def long_form(item: Any) -> Any:
        if isinstance(item, Mapping) and "criteria" in item:
            rubric = dict(item)
            pass_mark = {"min_score": rubric.pop("min_score")} if "min_score" in rubric else {}
            return {"source": rubric, **pass_mark}
        return _with_source(item, "path")

    return [long_form(item) for item in (value if isinstance(value, list) else [value])]


def _switch(value: Any, option: str) -> Any:
    """`pairwise:` and `pairwise: true` ask for the defaults; text is the first option."""
    if isinstance(value, str) or (isinstance(value, Mapping) and "criteria" in value):
        return {option: value}
    return {} if value is None or value is True else None if value is False else value


def _deriving(value: Any, option: str) -> list[Any]:
    """A name, or a list of names, is the first option."""
    if value is None or isinstance(value, bool):
        return [] if value is False else [{}]
    items = value if isinstance(value, list) else [value]
    if not all(isinstance(item, Mapping) for item in items):
        return [{option: items}]
    gates = ("hard_gate", "soft_gate")
    return [{k: rule_specs(v) if k in gates else v for k, v in item.items()} for item in items]


_LONG_FORMS: dict[str, Callable[[Any], Any]] = {
    "dataset": _datasets,
    "rubric": _rubrics,
    "hard_gate": rule_specs,
    "soft_gate": rule_specs,
    "tool_faults": lambda value: _deriving(value, "kinds"),
    "injection": lambda value: _deriving(value, "forms"),
    "pairwise": lambda value: _switch(value, "rubric"),
    "calibration": lambda value: _switch(value, "label"),
}
