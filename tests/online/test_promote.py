import shlex
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.inputs.dataset import DatasetSpec, iter_cases
from pytest_agentgate.traffic.bad_case_file import BadCaseFile

ECHO = "import pytest\n@pytest.fixture(scope='session')\ndef agent(): return lambda asked: asked"
ROWS = [
    {"id": "good", "input": "hello", "output": "hi"},
    {"id": "one", "input": '退款: "no", 007\n# next', "output": "sorry"},
    {"id": "two", "input": "=1+1", "output": "sorry"},
]
FORMS = {
    "list.yaml": "# mine\n- id: old   # why\n  input: 'kept'",
    "indented.yml": "\ufeff  - {id: old, input: 旧的😀}\r\n# end\r\n",
    "mapping.yaml": "kind: regression\ncases:\n  - id: old\n    input: 旧😀\n\n# c\ntags: [a]\n",
    "flush.yaml": "x-cases: [1]\nCases:\n- id: old\n  input: |\n    - a\n",
    "documents.yaml": "- {id: a, input: a}\n---\n- {id: old, input: b}\n...\n",
    "flow.yaml": "cases: [{id: old, input: a}, ]  # c\nname: n",
    "none.yaml": "cases:   # none yet\nname: n\n",
    "empty.yaml": "cases: []\n",
    "comment.yaml": "# none yet",
    "row.yaml": "id: old\ninput: a\n",
    "lines.jsonl": '{"id":"old",  "input":"a"}',
    "lines.json": '{"id":"a","input":"a"}\n{"id":"old","input":"b"}\n',
    "array.json": '\ufeff[\r\n  {"id": "old", "input": "a]"}\r\n]\r\n',
    "empty.json": "[]",
    "mapping.json": '{"name": "cases", "cases": [{"id": "old", "input": "a"}], "tags": ["x"]}',
    "table.csv": "id,input,kind,source\nold,a,regular,",
    "tags.csv": "My cases\r\nID;Input;Tags\r\nold;a;x\r\n",
    "gbk.csv": "编号,问题,类型,标签\nold,我的订单在哪里呢,常规,退款\n".encode("gbk"),
    "wide.tsv": "id\tinput\ttags\r\nold\ta\t\r\n".encode("utf-16"),
    **dict.fromkeys(["new.yaml", "new.jsonl", "new.json", "new.csv"]),
}


def cases_in(path):
    return list(iter_cases(DatasetSpec(source=Path(path)), Path()))


@pytest.fixture
def promote(project, agentgate):
    def run(rows, *words, rules="{not_contains: sorry}"):
        project.write("gate_a.yaml", f"rules: {rules}")
        project.write("t.jsonl", rows)
        assert agentgate("eval", "gate_a.yaml", "t.jsonl").status != 2
        return agentgate("promote", "--json", *words)

    return run


@pytest.mark.parametrize("name", FORMS)
def test_rows_are_added_and_no_byte_changes(project, promote, agentgate, name):
    path, before = project.path / name, FORMS[name] or b""
    before = before.encode() if isinstance(before, str) else before
    if before:
        path.write_bytes(before)
        path.chmod(0o640)
    ran = promote(ROWS, "--to", name)
    assert ran.status == 0, ran.err
    after = path.read_bytes()
    same = next((n for n, byte in enumerate(before) if byte != after[n]), len(before))
    assert after.endswith(before[same:])
    assert not before or path.stat().st_mode & 0o777 == 0o640
    one, two = cases_in(path)[-2:]
    assert (one.id, one.input, one.kind) == ("bad-one", ROWS[1]["input"], "bad_case")
    assert one.get("source.id") == "one" or "source:one" in one.tags
    assert two.input == (" =1+1" if name.endswith("sv") else "=1+1")
    assert agentgate("promote", "--to", name, "--json").json["duplicates"] == 2
    assert path.read_bytes() == after


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["mapping.yaml", "flow.yaml", "indented.yml", "lines.jsonl", "mapping.json"]),
    st.text(st.sampled_from("x0 \n\r\t:#-'\"{]*&|\x00\x1b\x85\u2028\ufeff\xa0退😀"), min_size=1),
)
def test_any_text_comes_back_as_it_was(name, text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(FORMS[name].encode())
        file = BadCaseFile(path, {})
        assert file.add({"id": "new", "kind": "bad_case", "input": text, "source": {}})
        file.save(dry_run=False)
        assert cases_in(path)[-1].input == text


def test_personal_data_is_masked_everywhere(project, promote):
    rows = [
        {"input": "I am ann.lee@example.com", "output": "sorry, ann.lee@example.com"},
        {"id": "chat_13800138000", "input": "call 13800138000", "output": "sorry"},
        {"id": "bob@example.com", "input": "card 4111 1111\xa01111 1111", "output": "sorry"},
        {
            "id": "eve@example.com",
            "input": {"tel": 13900139000, "ref": "VIP-77"},
            "output": "sorry",
        },
        {"input": "hi", "output": "sorry", "customer": {"Full Name": "Ann Lee"}, "memo": "Lee"},
    ]
    ran = promote(rows, "--mask", r"VIP-\d+", "--drop", "memo")
    text = (project.path / "bad_cases/a.yaml").read_text() + ran.out
    for private in ("lee", "example", "1380013", "1390013", "4111 1", "vip", "bob"):
        assert private not in text.lower()
    assert len({case.id for case in cases_in("bad_cases/a.yaml")}) == 5


def test_a_row_keeps_its_bad_answer_and_calls_for_mining(project, promote):
    call = {"name": "refund", "args": {"to": "ann@example.com"}, "result": "a customer's record"}
    rows = [
        {"input": "refund?", "output": "sorry, ann@example.com", "tool_calls": [call]},
        {"input": "a judge's test", "output": "sorry", "kind": "judge_validation"},
    ]
    promote(rows, "--to=bad.yaml")
    (case,) = iter_cases(DatasetSpec(source="bad.yaml", recorded=True), Path())
    (kept,) = case.run.tool_calls
    assert (case.run.text, kept.args, kept.result) == ("sorry, [email]", {"to": "[email]"}, None)
    promote(rows, "--to=bare.yaml", "--drop=output", "--drop=trajectory")
    assert cases_in("bare.yaml")[0].row.keys() == {"id", "kind", "input", "source"}


def test_the_same_question_is_added_once(project, promote):
    asked = ["Mail a@example.com", "mail  b@example.com ", "other"]
    rows = [{"id": n, "input": text, "output": "sorry"} for n, text in enumerate(asked)]
    assert promote(rows, "--dry-run").json["duplicates"] == 1
    assert not (project.path / "bad_cases").exists()
    promote(rows)
    path = project.path / "bad_cases/a.yaml"
    path.write_text(path.read_text().replace("input: other", "input: reworded"))
    added = promote(rows).json
    assert (added["added"], added["duplicates"]) == ({}, 3)
    assert len(promote([rows[2] | {"input": "new"}]).json["added"]["bad_cases/a.yaml"]) == 1


def test_rules_find_their_fields_in_the_promoted_row(project, promote):
    project.write("conftest.py", ECHO)
    row = {"id": "x", "input": "a long question", "output": "a long answer", "most": 5}
    promote([row], rules="{max_length: {from_case: most}}")
    case = project.gate().case
    assert (case["decision"], case["trials"][0]["run"]["output"]) == ("fail", "a long question")


def test_the_command_that_verifies_a_fix_runs_the_failing_question(project, agentgate):
    project.write("gate_a.yaml", "rules: {not_contains: sorry}")
    project.write("t.jsonl", [{"input": "sorry", "output": "sorry"}])
    (group,) = agentgate("eval", "gate_a.yaml", "t.jsonl", "--json").json["diagnosis"]
    promote, gate = map(shlex.split, group["command"].split(" && "))
    assert agentgate(*promote[1:]).status == 0
    project.write("conftest.py", ECHO)
    assert project.gate(*gate[2:]).decision == "block"
    project.write("conftest.py", ECHO.replace("asked: asked", "asked: 'fixed now'"))
    assert project.gate(*gate[2:]).decision == "pass"


def test_a_broken_rule_is_verified_on_the_same_traces(project, agentgate):
    project.write("faulty.py", "from pytest_agentgate import rule\nbad = rule(lambda c, r: 1 / 0)")
    project.write("gate_a.yaml", "rules: ['faulty:bad']")
    project.write("t.jsonl", ROWS)
    (group,) = agentgate("eval", "gate_a.yaml", "t.jsonl", "--limit=2", "--json").json["diagnosis"]
    assert group["command"] == "agentgate eval gate_a.yaml t.jsonl --limit=2 --json"


def test_a_conversation_keeps_its_turns(promote):
    said = ["hi", "hello", "refund it", "sorry"]
    messages = [{"role": ["user", "assistant"][n % 2], "content": t} for n, t in enumerate(said)]
    promote([{"id": "x", "messages": messages}])
    (case,) = cases_in("bad_cases/a.yaml")
    assert (case.input, case["turns"]) == ("hi", ["refund it"])


def test_choosing_cases(project, agentgate):
    criteria = [{"id": word, "rule": {"contains": word}} for word in "abcd"]
    project.write("gate_a.yaml", {"rubric": {"criteria": criteria}})
    project.write("t.jsonl", [{"id": o, "input": o, "output": o} for o in ("abcd", "abc", "a")])
    agentgate("eval", "gate_a.yaml", "t.jsonl")

    def chosen(*words):
        return agentgate("promote", "--dry-run", "--json", *words).json["added"]["bad_cases/a.yaml"]

    assert chosen() == ["bad-a"]
    assert chosen("--below=0.8") == ["bad-abc", "bad-a"]
    assert chosen("--below=0.8", "--limit=1") == ["bad-abc"]
    assert chosen("--id=abcd") == ["bad-abcd"]


def test_from_a_pytest_run(project, agentgate):
    project.write("conftest.py", ECHO)
    project.module(
        """
        @pytest.mark.dataset([{"id": "x", "input": "sorry"}])
        @pytest.mark.hard_gate(rules.not_contains("sorry"))
        def test_a(): ...
        """
    )
    assert project.gate("test_gate.py").decision == "block"
    assert "name a dataset to add to" in agentgate("promote", "out").err
    agentgate("promote", "out", "--to=bad.jsonl", "--field=input=question")
    assert '"question":"sorry"' in (project.path / "bad.jsonl").read_text()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "id,input\nold,a\n", "no column for kind or source"),
        ("a.yaml", "- [unclosed\n", "not valid YAML"),
        ("a.yaml", "- input: |\n    no line break", "cannot be added without rewriting"),
        ("a.json", '{"input": "one row"}', "cannot be added without rewriting"),
        ("a.xlsx", "", "cannot add rows"),
    ],
)
def test_a_file_that_cannot_take_rows_stays_as_it_is(project, promote, name, text, message):
    path = project.write(name, text)
    ran = promote(ROWS, "--to", name)
    assert (ran.status, path.read_text()) == (2, text)
    assert message in ran.err


def test_the_gates_own_files_take_no_rows(project, promote, agentgate):
    assert "holds the labels" in promote(ROWS, "--to", "gate-labels.jsonl").err
    (cases,) = project.path.glob(".agentgate/*/*/cases.jsonl")
    before = cases.read_bytes()
    assert "a file of a run's record" in agentgate("promote", "--to", str(cases)).err
    assert cases.read_bytes() == before


def test_bad_sources(project, agentgate):
    assert "there is no run" in agentgate("promote").err
    assert "cannot read" in agentgate("promote", "nowhere").err
    project.write("t.jsonl", ROWS)
    assert "is not a graded case" in agentgate("promote", "t.jsonl").err


def test_a_case_from_a_pytest_run_keeps_the_fields_that_its_rules_read(project, agentgate):
    project.write("t.jsonl", [{"id": "long", "input": "a", "output": "too long", "most": 3}])
    rule = "{max_length: {from_case: most}}"
    project.write("gate_a.yaml", f"dataset: {{source: t.jsonl, recorded: true}}\nrules: {rule}")
    assert project.gate().decision == "block"
    assert agentgate("promote", "out", "--to=bad.yaml").status == 0
    assert [case["most"] for case in cases_in("bad.yaml")] == [3]
