import re
from pathlib import Path

import jsonschema
import pytest

from pytest_agentgate.grading.rubrics import READY_RUBRICS
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.suite.file import load_suite_file

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = [
    example
    for page in ("suite-files.md", "online.md")
    for example in re.findall(r"```yaml\n(# gate_.*?)```", (DOCS / page).read_text(), re.S)
]


@pytest.fixture
def fits(agentgate, project):
    def check(kind, path):
        schema = agentgate("schema", kind).json
        jsonschema.Draft202012Validator.check_schema(schema)
        return jsonschema.Draft202012Validator(schema).is_valid(read_document(path))

    return check


def test_the_docs_examples_load_and_fit(project, fits):
    assert len(EXAMPLES) > 2
    for text in EXAMPLES:
        path = project.write("gate_a.yaml", text)
        assert load_suite_file(path).name == "a"
        assert fits("suite", path), text


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("suite", "rulez: no_pii"),
        ("suite", "gate: {min_pass_rate: 95}"),
        ("suite", "dataset: {source: a.yaml, recordd: true}"),
        ("suite", "agent: {http: {uri: x}}"),
        ("rubric", "criteria: [{id: a, wieght: 1}]"),
        ("dataset", "cases: [{input: a, weight: 0}]"),
    ],
)
def test_mistakes_do_not_fit(project, fits, kind, text):
    assert not fits(kind, project.write("a.yaml", text))


def test_ready_rubrics_and_a_dataset_fit(project, fits):
    assert fits("rubric", READY_RUBRICS / "tone.yaml")
    assert fits("dataset", project.write("a.yaml", "kind: safety\ncases: [{input: a, own: 1}]"))
