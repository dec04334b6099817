"""`agentgate report`, `--gate-report` and the CSV file."""

import base64
import csv
import json
import re
import sys
import zlib
from dataclasses import asdict

import pytest

from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.store.run_folder import parse_case

SUITE = """
    RUBRIC = {"name": "r", "criteria": [{"id": "refunds", "rule": {"contains": "refund"}}]}

    @pytest.mark.dataset([dict(id="a", input=-1, output="refund"),
                          dict(id="b", input="q", output="my-own-secret-value")], recorded=True)
    @pytest.mark.rubric(RUBRIC)
    def test_refunds(): ...
"""


@pytest.fixture
def gated(project):
    project.module(SUITE)
    return project.gate("--tb=no")


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def reports_in(folder):
    return sorted(path.name for path in folder.glob("report.*"))


def test_html_is_the_default_and_the_record_alone_is_enough(project, gated, agentgate):
    assert reports_in(gated.folder) == []
    (project.path / "test_gate.py").unlink()
    result = project.command("report", "out")
    assert (result.ret, reports_in(gated.folder)) == (0, ["report.html"])
    document = json.loads(agentgate("report", "out/run.json", "--format=MD,csv", "--json"))
    assert document["reports"] == {"markdown": "out/report.md", "csv": "out/report.csv"}


def test_the_latest_run_is_the_default_and_a_suffix_names_the_format(project, agentgate):
    project.module(SUITE)
    project.gate(out=".agentgate/runs/one")
    agentgate("report", "-o", "cases.csv")
    found = [
        (r["id"], r["decision"], r["score:r.refunds"]) for r in rows_of(project.path / "cases.csv")
    ]
    assert found == [("a", "pass", "1.0"), ("b", "fail", "0.0")]


def test_a_run_writes_what_is_asked_and_leaves_no_stale_report(project, agentgate):
    project.module(SUITE)
    gated = project.gate("--gate-report=html,markdown,csv")
    assert "report: out/report.html" in gated.text
    written = {path: path.read_bytes() for path in gated.folder.glob("report.*")}
    agentgate("report", "out", "--format=html,markdown,csv")
    assert len(written) == 3
    assert written == {path: path.read_bytes() for path in written}
    project.write("out/report.md", "my own notes")
    project.gate()
    assert reports_in(gated.folder) == ["report.md"]


def test_an_unwritable_report_is_said_and_changes_no_decision(project):
    project.module(SUITE)
    (project.path / "out" / "report.html").mkdir(parents=True)
    gated = project.gate("--gate-report=html,csv", "-k", "test_refunds[a]")
    assert gated.decision == "pass"
    assert "cannot write" in gated.text
    assert (gated.folder / "report.csv").is_file()


def test_a_run_with_no_case_has_a_report(project):
    gated = project.gate("--gate-report=html,markdown,csv")
    for name in ("report.html", "report.md"):
        assert "nothing was evaluated" in (gated.folder / name).read_text("utf-8")
    assert rows_of(gated.folder / "report.csv") == []


def test_the_plugin_loads_no_report_until_one_is_wanted(pytester):
    code = "import sys, pytest_agentgate.plugin.summary; print(*sys.modules)"
    loaded = pytester.run(sys.executable, "-c", code).stdout.str().split()
    assert "pytest_agentgate.plugin.summary" in loaded
    assert not {"jinja2", "pytest_agentgate.report.stored"} & set(loaded)


def test_a_key_reaches_no_report(project, gated, agentgate, monkeypatch):
    """Even one that the run did not know to be a key."""
    monkeypatch.setenv("SHOP_TOKEN", "my-own-secret-value")
    project.command("report", "out", "--format=html,markdown,csv")
    texts = [path.read_text("utf-8") for path in gated.folder.glob("report.*")]
    (block,) = re.findall("<template>([^<]+)</template>", "".join(texts))
    texts.append(zlib.decompress(base64.b64decode(block)).decode())
    assert len(texts) == 4
    assert not any("my-own-secret" in text for text in texts)
    assert sum("[redacted]" in text for text in texts) >= 3


def test_hostile_text_is_no_formula(hostile, agentgate):
    agentgate("report", hostile.folder, "--format=csv")
    rows = rows_of(hostile.folder / "report.csv")
    assert len(rows) == len(hostile.texts)
    assert [rows[n]["output"] for n in (1, 2, 8)] == [hostile.texts[n] for n in (1, 2, 8)]
    assert rows[3]["output"] == "'=1+1"
    assert not any(re.match(r"\s*[=+@-]|.*\x1b", cell) for row in rows for cell in row.values())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["nowhere"], "name a run's folder"),
        (["out", "--baseline-run", "nowhere"], "cannot read the run record"),
        (["out", "-o", "out/run.json"], "a file of the run record"),
        (["out", "-o", "out"], "is a folder"),
        (["out", "-o", "both", "--format=html,csv"], "takes one report"),
        (["out", "-o", "-", "--json"], "drop one"),
    ],
)
def test_misuse_is_refused(gated, agentgate, args, message):
    assert message in agentgate("report", *args, status=2)
    assert gated.run["decision"] == "block"


@pytest.mark.parametrize("name", ["html", "markdown", "csv"])
def test_a_record_that_lost_a_case_makes_no_report(gated, agentgate, name):
    path = gated.folder / "cases.jsonl"
    path.write_bytes(path.read_bytes().splitlines(keepends=True)[0])
    assert "does not hold the cases" in agentgate("report", "out", "--format", name, status=2)
    assert reports_in(gated.folder) == []


def test_a_folder_used_again_keeps_no_earlier_canary(project):
    project.write("cases.yaml", "- {input: a, output: refund}")
    project.write("gate_a.yaml", "dataset: {source: cases.yaml, recorded: true}\nrules: no_pii")
    project.gate()
    earlier = project.write("out/canary.json", "{}")
    assert project.gate().decision == "pass"
    assert not earlier.exists()


@pytest.mark.parametrize("depth", [3, 230])
def test_a_stored_case_is_read_at_any_depth(depth):
    nested = json.loads("[" * depth + "]" * depth)
    case = CaseRecord("deep", "suite", "pass", "", input=nested)
    assert parse_case(json.dumps(asdict(case))).input == nested
