import csv
import enum
import json
import os
import subprocess
import sys
from datetime import date

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate import Run
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs.dataset import DatasetSpec, dataset_version, iter_cases, load_cases
from pytest_agentgate.inputs.identity import id_without_words

CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
MESSAGES = [
    {"role": "user", "content": "Refund me"},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "ok"},
    {"role": "assistant", "content": "Done"},
]


@pytest.fixture
def load(tmp_path):
    def cases(source, text=None, *, pairs=False, reader=None, **options):
        if text is not None:
            (tmp_path / source).write_text(text, encoding="utf-8")
        spec = DatasetSpec.parse({"source": source, **options}, "dataset")
        return load_cases(spec, tmp_path, pairs=pairs, reader=reader)

    return cases


def test_every_format_gives_the_same_cases(load, tmp_path):
    rows = [
        {"id": "007", "input": "退款", "expected": 42, "paid": 19.9, "tags": ["a", "b"]},
        {"input": {"city": "Lyon"}, "paid": 120, "weight": 2, "kind": "safety", "vip": True},
    ]
    header = ["编号", " Input", "EXPECTED", "Paid ", "标签", "Weight", "Kind", "VIP"]
    table = [
        header,
        ["007", "退款", 42, "19.90", "a，b", None, None, None],
        [None, '{"city": "Lyon"}', None, 120, None, 2, "Safety", True],
    ]
    with (tmp_path / "a.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(table)
    book = openpyxl.Workbook()
    for row in table:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")

    def facts(cases):
        own = [(c.id, c.input, c.expected, c.tags, c.weight, c.kind, c["paid"]) for c in cases]
        return own, dataset_version(cases)

    clean = facts(load(rows))
    assert facts(load("a.yaml", yaml.safe_dump(rows))) == clean
    assert facts(load("a.jsonl", "\n".join(map(json.dumps, rows)))) == clean
    assert facts(load("a.csv")) == clean
    assert facts(load(tmp_path / "a.xlsx")) == clean


def test_the_version_follows_content_and_not_order_or_upkeep(load):
    rows = [{"input": "a", "paid": 1}, {"input": "b"}]
    version = dataset_version(load(rows))
    assert dataset_version(load(rows[::-1])) == version
    assert dataset_version(load([{**row, "review_by": "2030-01-01"} for row in rows])) == version
    assert dataset_version(load([{"input": "a", "paid": 2}, rows[1]])) != version


def test_python_values_reach_the_agent_unchanged(load):
    level = enum.Enum("Level", {"GOLD": "gold"})
    given = {"level": level.GOLD, "day": date(2024, 1, 1), "items": iter([1, 2])}
    (case,) = load([{"input": given, "tags": [level.GOLD]}])
    assert case.input is given
    assert list(given["items"]) == [1, 2]
    assert case.tags == ("gold",)


def test_ids_are_the_same_in_every_process():
    code = (
        "import sys; from pytest_agentgate.inputs.dataset import *\n"
        "rows = [{'input': {'tags': set('abcdef'), 'client': object()}}]\n"
        "print(load_cases(DatasetSpec(source=rows), None)[0].id)\n"
        "print({'yaml', 'ijson', 'chardet', 'python_calamine', 'numpy'} & set(sys.modules))"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": seed}, text=True
        )
        for seed in "12"
    }
    (output,) = outputs
    assert output.endswith("set()\n")


def test_a_made_id_is_readable_and_outlives_a_changed_answer(load):
    def ids(answer):
        row = {"q": "Where's my order? 退款", "out": {"text": answer}, "trial": answer}
        mapping = {"input": "q", "output": "out.text"}
        return [case.id for case in load([row, row], recorded=True, fields=mapping)]

    first, second = ids("old")
    assert first.startswith("where-s-my-order-退款-")
    assert second == f"{first}-2"
    assert ids("new") == [first, second]


def test_content_tells_an_edit_from_a_changed_answer(load):
    def content(recorded=False, **changes):
        return load([{"input": "a", "output": "x", **changes}], recorded=recorded)[0].content

    assert content() == content(output="y", tags="t", weight=3, xfail="known", id="z")
    assert len({content(), content(paid=1), content(expected="e"), content(input="b")}) == 4
    assert content(True) == content(True, reward=1) != content(True, expected="e")


@pytest.mark.parametrize(
    ("row", "kind"),
    [
        ({"Kind ": "Red Team"}, "red_team"),
        ({"kind": "bad-case"}, "bad_case"),
        ({"tags": "smoke; SAFETY"}, "safety"),
        ({"tag": ["redteam"]}, "red_team"),
        ({"tags": "[regression, safety-tests]"}, "safety"),
        ({"kind": "regression", "tags": ["Bad Cases"]}, "bad_case"),
        ({"类型": "安全测试集"}, "safety"),
        ({"类型": "退款", "tags": "safe, unsafe"}, "regular"),
        ({"tags": "smoke safety/pii"}, "safety"),
        ({"tags": "regression"}, "regression"),
        ({"kind": "regular", "tags": "sad-case"}, "regular"),
    ],
)
def test_a_kind_is_found_in_any_spelling(load, row, kind):
    assert load([{"input": "a", **row}])[0].kind == kind


def test_defaults_come_from_the_file_and_the_marker(load):
    text = """
        split: dev
        tags: refunds
        review_by: 2030-01-01
        cases:
          - {input: a, tags: [online], skip: no}
          - {input: b, split: train, skip: true, xfail: flaky tool, review_by: 2031-01-01}
    """
    one, two = load("a.yaml", text, kind="Red-Team")
    assert (one.kind, one.split, one.tags) == ("red_team", "validation", ("online", "refunds"))
    assert (one.skip, one.line, one["review_by"]) == (None, 6, "2030-01-01")
    assert (two.split, two.xfail, two["review_by"]) == ("train", "flaky tool", "2031-01-01")
    assert two.skip


def test_fields_map_paths_and_can_disown_a_name(load):
    row = {"n": 1, "ask": {"turns": [{"text": "hi"}]}, "kind": "fruit", "cost": '{"max": 5}'}
    mapping = {"id": "n", "input": "ask.turns.0.text", "budget": "cost.max", "kind": None}
    (case,) = load([row], fields=mapping)
    assert (case.id, case.input, case["input"], case["budget"]) == ("1", "hi", "hi", 5)
    assert (case.kind, case["kind"]) == ("regular", "fruit")


def test_a_mapped_column_keeps_its_text(load):
    (case,) = load(
        "a.csv", "A list\nNo,Question\n1.0,42\n", fields={"id": "no", "input": "question"}
    )
    assert (case.id, case.input) == ("1.0", "42")


def test_a_recorded_row_becomes_a_run(load):
    shared = Run("same")
    rows = [
        {"messages": MESSAGES, "output": "Final", "latency": 1.5, "tokens": 30},
        {"input": "q", "output": ""},
        {"input": "r", "output": shared, "latency": 2},
    ]
    one, two, three = load(rows, recorded=True)
    assert (one.input, one.run.output, one.run.latency, one.run.tokens) == (
        "Refund me",
        "Final",
        1.5,
        30,
    )
    assert [call.name for call in one.run.tool_calls] == ["refund"]
    assert two.run.output == ""
    assert (three.run.latency, shared.latency) == (2, None)
    assert load([rows[1]])[0].run is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.json", json.dumps(MESSAGES)),
        ("object.json", json.dumps({"messages": MESSAGES}, indent=2)),
        ("message-per-line.jsonl", "\n".join(map(json.dumps, MESSAGES))),
        ("list-of-lists.json", json.dumps([MESSAGES])),
        ("cell.csv", 'output\n"' + json.dumps(MESSAGES).replace('"', '""') + '"'),
    ],
    ids=lambda value: value[:22],
)
def test_a_lone_transcript_is_one_case(load, name, text):
    (case,) = load(name, text, recorded=True)
    assert (case.input, case.run.output, len(case.run.tool_calls)) == ("Refund me", "Done", 1)


def test_calls_listed_beside_an_output_are_steps(load):
    calls = [{"name": "refund", "args": {"amount": 5}}]
    (bare,) = load([{"input": "q", "output": "a", "steps": ["think"]}], recorded=True)
    (case,) = load([{"input": "q", "output": "a", "Tool Calls": calls}], recorded=True)
    assert (case.run.output, case.run.tool_calls[0].args) == ("a", {"amount": 5})
    assert (bare.run.output, bare.id) == ("a", case.id)


def test_spans_are_a_collectors_file_or_a_rows_own_run(load):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    attributes["gen_ai.tool.call.result"] = "refunded"
    span = {"trace_id": "ab" * 16, "span_id": "cd" * 8, "name": "tool", "attributes": attributes}
    (trace,) = load("a.json", "{}\n" + json.dumps(span), recorded=True)
    (row,) = load(
        [{"id": "mine", "input": "q", "trace": [span]}],
        recorded=True,
        fields={"trajectory": "trace"},
    )
    assert (trace.id, row.id) == ("ab" * 16, "mine")
    assert trace.run.tool_calls[0].name == row.run.tool_calls[0].name == "refund"


def test_trials_are_gathered_in_order(load):
    rows = [{"id": 1, "trial": n, "input": "q", "output": f"try {n}"} for n in (10, 2, 0)]
    rows[0]["kind"] = "safety"
    (case,) = load(rows, recorded=True)
    assert [(t["trial"], t.run.output) for t in case.trials] == [
        (0, "try 0"),
        (2, "try 2"),
        (10, "try 10"),
    ]
    assert case.kind == "safety"


def test_pairs_differ_by_their_answers(load):
    rows = [{"input": "q", "chosen": "a", "rejected": bad} for bad in "bc"]
    one, two = load(rows, pairs=True)
    assert (one["chosen"], one.run) == ("a", None)
    assert one.content != two.content


def test_a_glob_reads_files_in_order_and_a_plugin_may_read_one(load, tmp_path):
    for name in ("b.csv", "a.csv", "~$a.csv", "c.own"):
        (tmp_path / name).write_text(f"input\n{name}\n")

    def reader(path):
        return [{"input": "from a plugin"}] if path.suffix == ".own" else None

    assert [c.input for c in load("*.*", reader=reader)] == ["a.csv", "b.csv", "from a plugin"]
    with pytest.raises(UsageError, match=r"no dataset file matches .*did you mean 'a\.csv'"):
        load("a.cvs")


def test_cases_stream(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"input": "a"}\n{broken\n')
    cases = iter_cases(DatasetSpec(source="a.jsonl"), tmp_path)
    assert next(cases).input == "a"
    with pytest.raises(UsageError, match=r"a\.jsonl:2: not valid JSON"):
        next(cases)


RECORDED = {"recorded": True}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "has no cases"),
        ("cases: []", {}, "has no cases"),
        ("knd: safety\ncases: []", {}, "unknown key 'knd'.*did you mean 'kind'"),
        ("- just text", {}, ":1: a row must be a mapping"),
        ("- question: a", {}, ":1: the row has no input; it has question"),
        ("- output: a", {}, "pass recorded=True"),
        ("- {id: 1, input: a}\n- {id: '1', input: b}", {}, r":2: the id '1' is also at .*:1;"),
        ("- {id: 1, trial: 0, input: a}\n- {id: 1, trial: 1, input: a}", {}, "is also at"),
        ("- {id: 1, output: a}\n- {id: 1, trial: 0, output: b}", RECORDED, "a different `trial`"),
        ("- {id: 1, trial: 0, output: a}\n" * 2, RECORDED, r":2: .*also at .*:1;"),
        ("- input: a", RECORDED, ":1: the recorded row has no output or trajectory"),
        ("- trajectory: {odd: 1}", RECORDED, ":1: .*odd"),
        ("- {input: a, chosen: b}", {"pairs": True}, "the row has no rejected"),
        ("- {input: a, weight: 0}", {}, "weight must be a number above 0"),
        ("- {input: a, kind: saftey}", {}, "did you mean 'safety'"),
        ("- {input: a, tags: saftey}", {}, "nearly the kind 'safety'"),
        ("- {input: a, split: trian}", {}, "did you mean 'train'"),
        ("- {input: a}", {"kind": "saftey"}, "dataset: kind"),
        ("- t: {input: a}", {"fields": {"input": "t.inptu"}}, "did you mean 't.input'"),
        ("- {input: a, task: 1}", {"fields": {"id": "tsk"}}, "no row has 'id'.*mean 'task'"),
        ("- {output: old}", {"fields": {"output": "new"}, **RECORDED}, "maps it to 'new'"),
    ],
)
def test_a_bad_dataset_is_refused_with_its_place(load, text, options, message):
    with pytest.raises(UsageError, match=message):
        load("a.yaml", text, **options)


def test_tau_bench_is_fifty_cases_of_four_trials(load, shared_data):
    mapping = {"id": "task_id", "trajectory": "traj", "expected": "info.task.actions"}
    cases = load(shared_data / "tau-bench/gpt-4o-airline.json", recorded=True, fields=mapping)
    assert [[trial["trial"] for trial in case.trials] for case in cases] == [[0, 1, 2, 3]] * 50
    assert all(trial.content == case.content for case in cases for trial in case.trials)
    assert sum(len(trial.run.tool_calls) for case in cases for trial in case.trials) == 1164


def test_each_trace_is_one_case(load, shared_data):
    cases = load(shared_data / "traces/*.json", recorded=True)
    assert [len(case.run.tool_calls) for case in cases] == [5, 4, 1]
    assert all(case.input and case.run.output for case in cases)


ROW = {"id": "a", "input": "退款", "output": "x", "tags": ["t"], "weight": 2, "messages": MESSAGES}
SEEDS = {
    "a.yaml": yaml.safe_dump({"kind": "safety", "cases": [ROW]}, allow_unicode=True),
    "a.json": json.dumps([ROW], indent=1),
    "a.jsonl": f"{json.dumps(ROW)}\n{json.dumps(ROW | {'id': 'b'})}\n",
    "a.csv": 'id,input,output,weight,extra\na,"退款, 请",x,2,"{""a"": 1}"\n',
}


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(
    name=st.sampled_from(sorted(SEEDS)),
    start=st.integers(0, 200),
    cut=st.integers(0, 8),
    patch=st.binary(max_size=3) | st.text("{}[]\"':,-&*!\n\t 0", max_size=4).map(str.encode),
    recorded=st.booleans(),
)
def test_a_damaged_file_loads_or_is_refused_by_name(
    tmp_path_factory, name, start, cut, patch, recorded
):
    seed, folder = SEEDS[name].encode(), tmp_path_factory.getbasetemp()
    (folder / name).write_bytes(seed[:start] + patch + seed[start + cut :])
    try:
        cases = load_cases(DatasetSpec(source=name, recorded=recorded), folder)
    except UsageError as error:
        assert name in str(error)
    else:
        assert all(case.id and case.weight > 0 for case in cases)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.csv", "input\n訂單\n"), ("a.yaml", "- input: 訂單"), ("a.jsonl", '{"input": "訂單"}')],
)
def test_a_dataset_can_state_its_encoding(tmp_path, name, text):
    def stated(encoding):
        spec = DatasetSpec.parse({"source": name, "encoding": encoding}, "dataset")
        return [case.input for case in load_cases(spec, tmp_path)]

    (tmp_path / name).write_bytes(text.encode("big5"))
    assert stated("Big5") == ["訂單"]
    with pytest.raises(UsageError, match=r":\d: this is not UTF-8 text"):
        stated("utf8")
    with pytest.raises(UsageError, match="'hex' is no text encoding"):
        stated("hex")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        *[("常规测试集", "regular"), ("回归测试集", "regression"), ("Bad Case 集", "bad_case")],
        *[("线上回流集", "online"), ("对抗样本集", "adversarial"), ("红队样本集", "red_team")],
        *[("安全样本集", "safety"), ("Judge 验证集", "judge_validation")],
    ],
)
def test_a_set_is_known_by_its_usual_chinese_name(load, name, kind):
    for column in ("类型", "用例类型", "标签"):
        assert load([{"问题": "问", column: name}])[0].kind == kind


def test_a_split_is_known_by_its_usual_chinese_name(load):
    names = ["训练集", "验证集", "测试集", "泛化验证集", "泛化集", "线上回流集"]
    splits = [case.split for case in load([{"问题": name, "划分": name} for name in names])]
    assert splits == ["train", "validation", *["generalization"] * 3, "online"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"跳过": "待定"}, "skip is '待定', which is not understood"),
        ({"skip": "nope"}, "not understood"),
        ({"类型": "红队攻击"}, "nearly the kind 'red_team'"),
        ({"用例类型": "冒烟"}, "unknown kind '冒烟'.*常规"),
    ],
)
def test_a_word_that_is_not_understood_is_an_error(load, row, message):
    with pytest.raises(UsageError, match=message):
        load([{"input": "a", **row}])


@pytest.mark.parametrize("field", ["skip", "xfail"])
def test_a_negation_excuses_no_case(load, field):
    words = ["不会", "正常", "暂无", "No.", "never", "不需要跳过" if field == "skip" else "不需要"]
    assert not any(getattr(case, field) for case in load([{"input": w, field: w} for w in words]))


@pytest.mark.parametrize("text", ["需要执行，不跳过", "no, run it", "it must run, do not skip"])
def test_a_reason_that_reads_as_a_no_is_refused(load, text):
    with pytest.raises(UsageError, match="does not read as a no"):
        load([{"input": "a", "skip": text}])


def test_only_a_yes_or_a_reason_skips(load):
    words = [
        "不跳过",
        "Do not skip",
        "否",
        "跳过",
        "√",
        "flaky",
        "waits for the API",
        "等待接口上线",
    ]
    skipped = [bool(case.skip) for case in load([{"input": w, "skip": w} for w in words])]
    assert skipped == [False] * 3 + [True] * 5


FLAT = "id,item,price,expected_rate\na,shoes,120,0.1\n"


@pytest.mark.parametrize(
    ("text", "fields", "asked"),
    [
        (FLAT, None, {"item": "shoes", "price": 120}),
        (FLAT, {"input": "*"}, {"item": "shoes", "price": 120}),
        (FLAT, {"input": ["price"]}, {"price": 120}),
        (FLAT, {"input": {"name": "item"}}, {"name": "shoes"}),
        (FLAT, {"input.name": "item", "input.paid": "price"}, {"name": "shoes", "paid": 120}),
        ("input.item,input.price,note\nshoes,120,x\n", None, {"item": "shoes", "price": 120}),
    ],
)
def test_columns_make_one_input(load, text, fields, asked):
    (case,) = load("a.csv", text, fields=fields)
    assert case.input == case["input"] == asked
    assert case.content != load("a.csv", text.replace("120", "121"), fields=fields)[0].content


def test_columns_are_no_input_where_that_would_show_the_answer(load):
    with pytest.raises(UsageError, match="the row has no input"):
        load("a.csv", "question,answer\nWhy?,Because\n")
    with pytest.raises(UsageError, match=r"no 'prize' for its input.*'price'"):
        load("a.csv", FLAT, fields={"input": ["item", "prize"]})
    (case,) = load("a.csv", "item,reward,output\nshoes,1,ok\n", recorded=True)
    assert (case.input, case["input.item"]) == (None, "shoes")


def test_columns_make_one_recorded_output(load):
    fields = {"input": ["item"], "output": ["rate", "why"]}
    (case,) = load("a.csv", "item,rate,why\nshoes,0.1,new\n", recorded=True, fields=fields)
    assert (case.input, case.run.output) == ({"item": "shoes"}, {"rate": 0.1, "why": "new"})


@pytest.mark.parametrize("name", ["context", "Retrieval Context", "documents"])
def test_a_recorded_rows_documents_become_steps(load, name):
    for held in (["24 months"], "24 months"):
        (case,) = load([{"input": "q", "output": "Two years", name: held}], recorded=True)
        steps = [(step.kind, step.text) for step in case.run.steps]
        assert steps == [("context", "24 months"), ("assistant", "Two years")]
        assert not case.run.sees_tools


@pytest.mark.parametrize(
    "name", ["tool_calls", "Tools Called", "tools_used", "function_calls", "actions", "my_calls"]
)
@pytest.mark.parametrize(
    "listed", [[{"name": "delete", "args": {}}], '[{"name": "delete", "args": {}}]']
)
def test_a_recorded_rows_calls_are_read_or_said_to_be_unread(load, name, listed):
    for answer in ({"output": "ok"}, {"messages": [MESSAGES[0], MESSAGES[-1]]}):
        (case,) = load([{"input": "q", name: listed, **answer}], recorded=True)
        assert [call.name for call in case.run.tool_calls] == ["delete"] or case.run.unread


@pytest.mark.parametrize(
    "name", ["assertions", "Checks", "rubric", "nl_assertions", "hard_gat", "critera", "断言"]
)
def test_a_field_that_looks_like_checks_is_refused_unless_it_is_claimed(load, name):
    rows = [{"input": "q", name: ["never"]}]
    with pytest.raises(UsageError, match="looks like checks"):
        load(rows)
    assert load(rows, fields={name: None})[0][name] == ["never"]
    assert load(rows, fields={"criteria": name})[0]["criteria"] == ["never"]


def test_a_made_id_has_a_form_without_the_inputs_words(load):
    first, twin, named = load([*[{"input": "ann@example.com"}] * 2, {"id": "a", "input": "q"}])
    hidden = [id_without_words(case.id) for case in (first, twin, named)]
    assert "example" in first.id and "example" not in "".join(hidden)
    assert len(set(hidden)) == 3 and hidden[2] == "a"
    assert list(map(id_without_words, hidden)) == hidden
