"""A suite that is ready to run: its cases loaded, and all else checked before any call."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pytest_agentgate.agents.script import read_script, simulates_user
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.heap import building
from pytest_agentgate.common.imports import import_object
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.grading.comparison import as_labelled, stored_outputs
from pytest_agentgate.grading.gold_labels import with_label_checked
from pytest_agentgate.inputs.dataset import dataset_version, load_cases
from pytest_agentgate.inputs.leaks import find_leaks
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.record import Mode, RubricInfo, RuleInfo, SuitePlan
from pytest_agentgate.model.run import Run
from pytest_agentgate.rules.base import Rule, code_fingerprint
from pytest_agentgate.rules.parsing import RuleMakers, parse_rule
from pytest_agentgate.suite.rubrics import LoadedRubric, load_rubric
from pytest_agentgate.suite.spec import PairwiseSpec, RubricSpec, SuiteSpec
from pytest_agentgate.suite.thresholds import ONLY_FOR, Thresholds


@dataclass(frozen=True)
class Extensions:
    """What plugins add."""

    rules: Callable[[], RuleMakers] = dict
    read_rows: Callable[[Path], Iterable[Any] | None] | None = None
    to_run: Callable[[Any], Run | None] | None = None


@dataclass
class Suite:
    name: str
    mode: Mode
    rules: list[Rule]
    rubrics: list[LoadedRubric]
    thresholds: Thresholds
    recorded: bool = False
    repeat: int = 1
    cases: list[Case] = field(default_factory=list)
    rounds: int = 1
    pair_judge: Callable[..., Any] | None = None
    # What each case's run is compared with, in a `versus` suite.
    against: dict[str, Any] = field(default_factory=dict)
    label: str = "label"
    # The test's body calls the agent itself, and hands its output to `evaluate`.
    by_hand: bool = False
    # Where the test is defined in its file.
    line: int | None = None

    @cached_property
    def needs_agent(self) -> bool:
        return not (self.recorded or self.by_hand or self.mode == "pairwise")

    @cached_property
    def needs_judge(self) -> bool:
        simulates = self.needs_agent and any(simulates_user(c) for c in self.cases if not c.skip)
        return simulates or any(loaded.needs_judge for loaded in self.rubrics)

    @cached_property
    def waits(self) -> bool:
        """Whether grading may wait on anything. If not, it needs no event loop and no thread."""
        rules = [*self.rules, *(rule for loaded in self.rubrics for rule in loaded.rules.values())]
        awaits = any(inspect.iscoroutinefunction(rule.check) for rule in rules)
        return self.needs_agent or self.needs_judge or self.pair_judge is not None or awaits

    def trials(self, case: Case) -> tuple[Case, ...]:
        """The row of each trial. Stored trials stand in for repeats."""
        return case.trials or (case,) * self.repeat

    @cached_property
    def plan(self) -> SuitePlan:
        for_pairs = self.mode in ("pairwise", "versus")
        rubrics = [loaded.info(for_pairs=for_pairs) for loaded in self.rubrics]
        if judge := self.pair_judge:
            name = getattr(judge, "__name__", type(judge).__name__)
            rubrics = [RubricInfo(name, "1", code_fingerprint(judge), None, "function")]
        examples = {
            f"{loaded.rubric.name} example {number}": example.input
            for loaded in self.rubrics
            for number, example in enumerate(loaded.rubric.examples, 1)
        }
        graded = [case for case in self.cases if not case.skip]
        has_answers = self.recorded or self.mode == "pairwise"
        stored = [row.row for case in graded if has_answers for row in case.trials or (case,)]
        return SuitePlan(
            name=self.name,
            mode=self.mode,
            cases=len(graded),
            skipped=len(self.cases) - len(graded),
            dataset_version=dataset_version(self.cases),
            answers_version=digest(stored) if stored else None,
            recorded=self.recorded,
            repeat=self.repeat,
            thresholds=self.thresholds.model_dump(exclude_none=True),
            rules=[RuleInfo(r.name, r.layer, r.dimension, r.fingerprint) for r in self.rules],
            rubrics=rubrics,
            leaks=find_leaks(graded, examples),
            line=self.line,
        )


def build_suite(
    name: str, spec: SuiteSpec, base: Path, settings: Settings, extensions: Extensions
) -> Suite:
    """Paths in `spec` start at `base`. With no dataset, the caller brings the cases."""
    mode, makers = _mode(spec), extensions.rules()
    suite = Suite(
        name,
        mode,
        rules=[parse_rule(rule, base, makers) for rule in spec.hard_gate],
        rubrics=[load_rubric(rubric, base, makers) for rubric in _rubric_specs(spec)],
        thresholds=_thresholds(spec, mode, base, settings.root),
        recorded=bool(_agreed(spec, "recorded")),
        repeat=settings.repeat or _agreed(spec, "repeat") or 1,
    )
    with building():
        for dataset in spec.dataset:
            pairs = mode == "pairwise"
            suite.cases += load_cases(dataset, base, pairs=pairs, reader=extensions.read_rows)
    if spec.pairwise:
        _prepare_pairs(suite, spec.pairwise, base)
    if spec.calibration:
        suite.label, (loaded,) = spec.calibration.label, suite.rubrics
        suite.cases = [with_label_checked(case, suite.label, loaded) for case in suite.cases]
    _check_cases(suite)
    return suite


def _mode(spec: SuiteSpec) -> Mode:
    if spec.pairwise:
        if spec.rubric or spec.calibration:
            raise UsageError("`pairwise` takes its rubric as an argument; drop the other marker")
        if spec.pairwise.rubric is not None and spec.pairwise.judge is not None:
            raise UsageError("`pairwise` judges by a rubric or by a function; give one of them")
        return "pairwise" if spec.pairwise.against is None else "versus"
    if spec.calibration:
        if len(spec.rubric) != 1 or spec.hard_gate or not _agreed(spec, "recorded"):
            raise UsageError(
                "`calibration` measures one rubric on labelled runs: give it one `rubric`, "
                "a `dataset` with recorded=True, and no `hard_gate`"
            )
        return "calibration"
    return "scoring"


def _rubric_specs(spec: SuiteSpec) -> list[RubricSpec]:
    if spec.pairwise is None:
        return spec.rubric
    source = "preference" if spec.pairwise.rubric is None else spec.pairwise.rubric
    return [] if spec.pairwise.judge else [RubricSpec(source=source)]


def _agreed(spec: SuiteSpec, option: str) -> Any:
    values = {getattr(dataset, option) for dataset in spec.dataset} - {None}
    if len(values) > 1:
        raise UsageError(f"the datasets of one suite must agree on `{option}`; split the suite")
    return next(iter(values), None)


def _thresholds(spec: SuiteSpec, mode: Mode, base: Path, root: Path) -> Thresholds:
    thresholds = spec.gate.model_copy(deep=True)
    for name, modes in ONLY_FOR.items():
        if getattr(thresholds, name) is not None and mode not in modes:
            raise UsageError(
                f"`{name}` is measured by {' and '.join(modes)} suites, and this is a {mode} "
                "suite; drop it, or add the marker that measures it"
            )
    thresholds.min_passes = thresholds.min_passes or _agreed(spec, "min_passes")
    if lift := thresholds.business_lift:
        # The process that decides may be on another machine, with the project elsewhere.
        lift.source = relative_path(base / lift.source, root)
        lift.plan = lift.plan and relative_path(base / lift.plan, root)
    return thresholds


def relative_path(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _prepare_pairs(suite: Suite, spec: PairwiseSpec, base: Path) -> None:
    suite.rounds = spec.rounds
    suite.pair_judge = (
        import_object(spec.judge, base) if isinstance(spec.judge, str) else spec.judge
    )
    if suite.pair_judge is not None and not callable(suite.pair_judge):
        raise UsageError("pairwise(judge=...) takes a function of (case, first, second)")
    if suite.mode == "pairwise":
        suite.cases = [as_labelled(case) for case in suite.cases]
    else:
        suite.against = stored_outputs(spec.against, suite.cases, base, suite.name)


def _check_cases(suite: Suite) -> None:
    names = [loaded.rubric.name for loaded in suite.rubrics]
    for index, loaded in enumerate(suite.rubrics):
        if names.index(loaded.rubric.name) < index:
            renamed = loaded.rubric.model_copy(update={"name": f"{names[index]}-{index + 1}"})
            suite.rubrics[index] = replace(loaded, rubric=renamed)
    with_reference = [x.rubric.name for x in suite.rubrics if x.rubric.reference == "required"]
    min_passes = suite.thresholds.min_passes or 1
    seen: dict[str, Case] = {}
    for case in suite.cases:
        if (twin := seen.setdefault(case.id, case)) is not case:
            raise UsageError(
                f"{twin.file} and {case.file} both have a case {case.id!r}; rename one"
            )
        if case.skip:
            continue
        if suite.needs_agent:
            read_script(case)
        if with_reference and case.expected is None:
            raise UsageError(
                f"case {case.id!r} has no `expected`, which the rubric {with_reference[0]} "
                "compares with; add it, or map it with fields={'expected': ...}"
            )
        if min_passes > (trials := len(suite.trials(case))):
            raise UsageError(
                f"min_passes is {min_passes} and case {case.id!r} has {trials}; raise `repeat`"
            )
