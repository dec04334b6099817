"""Loads what a suite names, and refuses what cannot work, before any call."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pytest_agentgate.agents.script import read_script
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.extras import require_extra
from pytest_agentgate.common.heap import collector_paused
from pytest_agentgate.common.imports import import_object
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.grading.by_rubric import Scoring
from pytest_agentgate.grading.case_rubrics import filled, named_fields
from pytest_agentgate.grading.comparison import Pairwise, Versus
from pytest_agentgate.grading.gold_labels import Calibration
from pytest_agentgate.grading.mode import Grader
from pytest_agentgate.grading.rubrics import RubricSpec, load_rubric
from pytest_agentgate.inputs.check_fields import UncheckedFieldWarning, unread_expectations
from pytest_agentgate.inputs.dataset import DatasetSpec, load_cases
from pytest_agentgate.model.case import Case
from pytest_agentgate.model.modes import SCORING, Mode
from pytest_agentgate.rules.parsing import RuleMakers, parse_rule
from pytest_agentgate.suite.derived import derived_cases
from pytest_agentgate.suite.hooks import Hooks
from pytest_agentgate.suite.row_checks import RowChecks
from pytest_agentgate.suite.row_mocks import add_mocks
from pytest_agentgate.suite.spec import PairwiseSpec, SuiteSpec
from pytest_agentgate.suite.stored_outputs import stored_outputs
from pytest_agentgate.suite.suite import Suite
from pytest_agentgate.suite.thresholds import ONLY_FOR, Thresholds
from pytest_agentgate.world.mocks import read_mocks


def build_suite(name: str, spec: SuiteSpec, base: Path, settings: Settings, hooks: Hooks) -> Suite:
    """Paths in `spec` start at `base`. With no dataset, the caller brings the cases."""
    _check_markers(spec)
    makers = hooks.rules()
    rules = [parse_rule(rule, base, makers).as_gate(soft=False) for rule in spec.hard_gate]
    rules += [parse_rule(rule, base, makers).as_gate(soft=True) for rule in spec.soft_gate]
    labelled_pairs = spec.pairwise is not None and spec.pairwise.against is None
    with collector_paused():
        loaded = [
            load_cases(dataset, base, pairs=labelled_pairs, reader=hooks.read_rows)
            for dataset in spec.dataset
        ]
    cases = [case for part in loaded for case in part]
    grader: Grader
    if spec.pairwise:
        grader = _comparing(spec.pairwise, name, cases, base, makers)
    else:
        rubrics = [load_rubric(rubric, base, makers) for rubric in spec.rubric]
        grader = (
            Calibration(rubrics, spec.calibration.label) if spec.calibration else Scoring(rubrics)
        )
    mocks = read_mocks(spec.mocks, of_suite=True)
    with collector_paused():
        for dataset, part in zip(spec.dataset, loaded, strict=True):
            _add_row_checks(part, dataset, grader, makers)
            if not dataset.recorded:
                add_mocks(part, dataset, mocks, strict=spec.strict_mocks)
    suite = Suite(
        name,
        rules,
        grader,
        thresholds=_thresholds(spec, grader.mode, base, settings.root),
        recorded=bool(_agreed(spec, "recorded")),
        repeat=settings.repeat or _agreed(spec, "repeat") or 1,
        cases=[grader.prepared(case) for case in cases],
        mocks=mocks,
        strict_mocks=spec.strict_mocks,
    )
    _check_cases(suite)
    _note_known_tools(suite)
    # Bad cases are few, and borrow the rules of the suite that they come from.
    if any(case.kind != "bad_case" for case in suite.cases):
        for rule in suite.shared_rules:
            rule.check_cases(suite.cases)
    _warn_of_unread_fields(suite, spec)
    if suite.cases and (spec.tool_faults or spec.injection):
        if suite.recorded or suite.mode is not SCORING:
            raise UsageError(
                "`tool_faults` and `injection` run the agent again, and score it; give them a "
                "dataset that is not recorded, and no `pairwise` or `calibration`"
            )
        parse = partial(parse_rule, base=base, extra=makers)
        suite.cases += derived_cases(spec, suite.cases, rules, parse)
    return suite


def _warn_of_unread_fields(suite: Suite, spec: SuiteSpec) -> None:
    """A field such as `expected_tools` checks nothing until a rule reads it."""
    # A user's own code may read any field.
    if suite.grader.has_judge_function or not all(rule.builtin for rule in suite.shared_rules):
        return
    read = {field for rule in suite.shared_rules for field in rule.reads}
    read |= named_fields(suite.rubrics)
    read |= {name for dataset in spec.dataset for name in dataset.fields or ()}
    for field in unread_expectations((case.row for case in suite.cases if not case.rules), read):
        warnings.warn(
            f"{suite.name}: no rule reads the field {field!r}; add one, such as tools_match or "
            f"contains(from_case({field!r})), or say that none should with "
            f"fields={{{field!r}: None}}",
            UncheckedFieldWarning,
            stacklevel=1,
        )


def _add_row_checks(
    cases: list[Case], dataset: DatasetSpec, grader: Grader, makers: RuleMakers
) -> None:
    # A rubric that names `{{case.criteria}}` has its own use for that field.
    named = named_fields(grader.rubrics)
    switched_off = {name for name, path in (dataset.fields or {}).items() if path is None}
    checks = RowChecks(makers, named | switched_off)
    for case in cases:
        if case.skip:
            continue
        checks.add_to(case)
        for row in case.trials or (case,):
            for name in named:
                filled(f"{{{{case.{name}}}}}", row)
        mode = grader.mode
        if (case.criteria and not mode.scores_agent) or (case.rules and mode.measures_judge):
            raise UsageError(
                f"case {case.id!r} has checks of its own, which a {mode.name} suite can't apply; "
                "drop them, or switch the field off, as in fields={'criteria': None}"
            )


def _note_known_tools(suite: Suite) -> None:
    """A name that any recorded run has is a real tool's, and no misspelling of another."""
    rows = [row for case in suite.cases for row in (case, *case.trials)]
    known = frozenset(call.name for row in rows if row.run for call in row.run.tool_calls)
    for row in rows:
        row.known_tools = known


def _check_markers(spec: SuiteSpec) -> None:
    if spec.pairwise and (spec.rubric or spec.calibration):
        raise UsageError("`pairwise` takes its rubric as an argument; drop the other marker")
    if spec.pairwise and spec.pairwise.rubric is not None and spec.pairwise.judge is not None:
        raise UsageError("`pairwise` judges by a rubric or by a function; give one of them")
    if spec.calibration and (
        len(spec.rubric) != 1 or spec.hard_gate or spec.soft_gate or not _agreed(spec, "recorded")
    ):
        raise UsageError(
            "`calibration` measures one rubric on labelled runs: give it one `rubric`, "
            "a `dataset` with recorded=True, and no `hard_gate` or `soft_gate`"
        )


def _comparing(
    spec: PairwiseSpec, suite: str, cases: list[Case], base: Path, makers: RuleMakers
) -> Grader:
    function = import_object(spec.judge, base) if isinstance(spec.judge, str) else spec.judge
    if function is not None and not callable(function):
        raise UsageError("pairwise(judge=...) takes a function of (case, first, second)")
    source = "preference" if spec.rubric is None else spec.rubric
    rubrics = [] if function else [load_rubric(RubricSpec(source=source), base, makers)]
    if spec.against is None:
        return Pairwise(rubrics, spec.rounds, function)
    return Versus(rubrics, spec.rounds, function, stored_outputs(spec.against, cases, base, suite))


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
                f"`{name}` is measured by {' and '.join(m.name for m in modes)} suites, and this "
                f"is a {mode.name} suite; drop it, or add the marker that measures it"
            )
    thresholds.min_passes = thresholds.min_passes or _agreed(spec, "min_passes")
    if lift := thresholds.business_lift:
        require_extra("rollout")
        # The process that decides may be on another machine, with the project elsewhere.
        lift.source = relative_path(base / lift.source, root)
        lift.plan = lift.plan and relative_path(base / lift.plan, root)
    return thresholds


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
