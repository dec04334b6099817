"""What editors and type checkers see of the public names."""

import ast
import inspect
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import pytest
import rule_stub

import pytest_agentgate
from pytest_agentgate import Rule, marks, rules
from pytest_agentgate.grading.rubrics import RubricSpec
from pytest_agentgate.inputs.dataset import DatasetSpec
from pytest_agentgate.suite.spec import CalibrationSpec, PairwiseSpec, SuiteSpec
from pytest_agentgate.suite.thresholds import Thresholds

ROOT = Path(__file__).parent.parent
PUBLIC = [name for name in dir(pytest_agentgate) if not name.startswith("_")]
MISTAKES = {
    'rules.in_range("x", mni=0)': "call-arg",
    'rules.max_tool_calls("six", 1, 2)': "arg-type",
    'gate(min_pas_rate="high")': "call-arg",
    "rubric(3, minscore=2)": "call-arg",
    "from pytest_agentgate import Typo": "attr-defined",
    'gate(min_pass_rate="high")': "arg-type",
    'rules.no_pii(layer="tool")': "arg-type",
    'rules.when("plan", then=rules.no_pii())': "call-arg",
    "hard_gate(rules.no_pii)": "arg-type",
}
RIGHT = """
from datetime import date
from pathlib import Path

@rule(layer="business")
async def explains(case: Case, run: Run) -> None: ...

@dataset([{"input": "q", "n": 1}], recorded=True, kind="red_team", fields={"id": None})
@dataset([Path("a.csv"), "b/*.yaml"])
@hard_gate(explains, [rules.no_pii("email", "card", layer="tools", dimension="facts")])
@hard_gate(rules.fresh_context(rules.from_case("days"), as_of=date.today()), rules.contains())
@hard_gate(rules.tools_match("a", "b", mode=rules.from_case("mode")), rules.one_of(1, 2))
@rubric({"criteria": [{"id": "a", "rule": rules.matches(rules.from_case("pattern"))}]})
def test_it(verdict: Verdict) -> None: ...
"""


def example_of(function):
    return re.search(r"Example: `@?(.+)`", function.__doc__)[1]


def calls_in_the_manual():
    """Each call of a rule or a marker in the docs and the example, a marker as its function."""
    sources = [path.read_text("utf-8") for path in ROOT.glob("example_project/**/test_*.py")]
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        sources += re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8"))
    ours = {f"rules.{name}" for name in rules.__all__} | {f"marks.{n}" for n in marks.MARKERS}
    for source in sources:
        # A snippet may end in a decorator.
        whole = source.replace("pytest.mark.", "marks.") + "\ndef test_it(): ..."
        for node in ast.walk(ast.parse(whole)):
            if isinstance(node, ast.Call) and ast.unparse(node.func) in ours:
                # The page's own variables are not defined here.
                yield f"{ast.unparse(node)}  # type: ignore[name-defined, unused-ignore]"


def test_mypy_finds_each_mistake_and_nothing_else(tmp_path):
    pytest.importorskip("mypy")
    examples = [example_of(getattr(rules, name)) for name in rules.__all__]
    examples += [f"marks.{example_of(marker)}" for marker in marks.MARKERS.values()]
    imports = f"from pytest_agentgate import {', '.join(PUBLIC)}"
    lines = [imports, *MISTAKES, *examples, *calls_in_the_manual(), *RIGHT.splitlines()]
    program = tmp_path / "program.py"
    program.write_text("\n".join(lines), encoding="utf-8")
    # Run from the project's root, mypy is strict and uses the cache that is there.
    command = [sys.executable, "-m", "mypy", program]
    checked = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    errors = re.findall(r"(?m)program\.py:(\d+): error: .*\[([\w-]+)\]$", checked.stdout)
    found = {(lines[int(number) - 1], code) for number, code in errors}
    assert {line for line, _ in found} == set(MISTAKES), checked.stdout + checked.stderr
    assert found >= set(MISTAKES.items())


def test_the_stub_of_the_rules_is_current():
    stored, fresh = rule_stub.STUB.read_text("utf-8"), rule_stub.source()
    remedy = "run `python tests/rule_stub.py`"
    assert ast.unparse(ast.parse(stored)) == ast.unparse(ast.parse(fresh)), remedy


@pytest.mark.parametrize("name", sorted({*rules.__all__} - {"from_case"}))
def test_a_rule_has_an_example_that_works(name):
    made = eval(example_of(getattr(rules, name)), {"rules": rules})
    assert isinstance(made, Rule)
    assert made.name.startswith(f"{name}(")


@pytest.mark.parametrize(
    ("name", "spec"),
    {
        "dataset": DatasetSpec,
        "rubric": RubricSpec,
        "pairwise": PairwiseSpec,
        "calibration": CalibrationSpec,
        "gate": Thresholds,
    }.items(),
)
def test_a_marker_function_has_the_options_of_its_model(name, spec):
    parameters = list(inspect.signature(marks.MARKERS[name]).parameters.values())
    assert {p.name: p.default for p in parameters} == {
        key: inspect.Parameter.empty if field.is_required() else field.default
        for key, field in spec.model_fields.items()
    }
    assert all(p.kind == p.KEYWORD_ONLY for p in parameters[1:])


def test_pytest_lists_every_marker_with_every_option(project):
    listed = project.pytester.runpytest("--markers").stdout.str()
    assert marks.MARKERS.keys() == SuiteSpec.model_fields.keys() - {"strict_mocks"}
    for name, marker in marks.MARKERS.items():
        options = re.search(rf"@pytest\.mark\.{name}\((.*)\): \w", listed)[1]
        assert re.findall(r"(?:^|, )\*?(\w+)", options) == [*inspect.signature(marker).parameters]


def test_marker_functions_stack_like_marks(project):
    project.module(
        """
        from pytest_agentgate import agent, dataset, gate, hard_gate, rubric

        pytestmark = [gate(min_pass_rate=0.5), agent("test_gate:answer")]

        def answer(question):
            return question

        @dataset([{"id": "a", "input": "yes"}, {"id": "b", "input": "no"}])
        @hard_gate(rules.no_pii())
        @rubric({"criteria": [{"id": "agrees", "rule": rules.contains("yes")}]})
        @gate(min_mean_score=0.5)
        def test_it(): ...
        """
    )
    gated = project.gate()
    assert gated.decisions == {"a": "pass", "b": "fail"}
    assert gated.decision == "pass"
    assert {"min_pass_rate", "min_mean_score"} <= gated.checks.keys()
    project.pytester.runpytest().assert_outcomes(skipped=1)


@pytest.mark.parametrize(
    ("marker", "message"),
    [("gate(min_pas_rate=1)", "did you mean 'min_pass_rate'"), ("hard_gate", "one or more rules")],
)
def test_a_misused_marker_function_is_refused(project, marker, message):
    project.module(
        f"""
        from pytest_agentgate import dataset, gate, hard_gate
        @dataset([{{"input": "q", "output": "a"}}], recorded=True)
        @{marker}
        def test_it(): ...
        """
    )
    gated = project.gate()
    assert gated.status != 0
    assert message in gated.text


def test_a_star_import_leaves_a_modules_own_names_alone():
    own = dict.fromkeys([*marks.MARKERS, "marks", "Rule", "UsageError"], "own")
    scope = dict(own)
    exec("from pytest_agentgate import *", scope)
    assert scope.items() >= own.items()


def test_every_public_name_loads_and_no_module_hides_one():
    assert set(pytest_agentgate.__all__) < set(PUBLIC)
    assert all(getattr(pytest_agentgate, name) for name in PUBLIC)
    # Importing a module sets its name on the package.
    modules = {module.name for module in pkgutil.iter_modules(pytest_agentgate.__path__)}
    assert modules & set(PUBLIC) == {"marks", "rules"}
