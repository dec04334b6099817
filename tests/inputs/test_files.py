import copy
import json
import pickle
import sys
import zipfile
from datetime import date, datetime

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.inputs import json_files, text_files
from pytest_agentgate.inputs.files import read_document, read_rows, read_text
from pytest_agentgate.inputs.table_layout import table_layout
from pytest_agentgate.inputs.tables import CellWarning
from pytest_agentgate.inputs.values import cell_value


@pytest.fixture
def save(tmp_path):
    def write(name, content, encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def workbook(tmp_path):
    def write(edit=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if edit:
            edit(book)
        book.save(tmp_path / "cases.xlsx")
        return tmp_path / "cases.xlsx"

    return write


def data(path):
    return [row.data for row in read_rows(path)]


def lines(path):
    return [row.line for row in read_rows(path)]


@pytest.mark.parametrize(
    "text", ["007", "no", "on", "2024-01-01", "12:30", "0x1F", "1_000", "+86138", "1" * 18]
)
def test_yaml_keeps_what_was_typed(save, text):
    value = read_document(save("a.yaml", f"key: {text}"))["key"]
    assert json.dumps(value) == f'"{text}"'


def test_yaml_types_plain_values(save):
    path = save("a.yaml", "{0: 12, 1: -0.5, a: TRUE, b: null, c: , d: '3', e: !!str 4}")
    assert repr(read_document(path)) == repr(
        {0: 12, 1: -0.5, "a": True, "b": None, "c": None, "d": "3", "e": "4"}
    )


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("19.90", 19.9),
        ("1,234.50", 1234.5),
        ("19,90", 19.9),
        ("0,125", 0.125),
        ("15%", 0.15),
        ("1.250,5", 1250.5),
        ("1\xa0250,5", 1250.5),
        ("１２", 12),
    ],
)
def test_a_formatted_number_is_both_text_and_number(text, number):
    value = pickle.loads(pickle.dumps(copy.deepcopy(cell_value(text))))
    assert value == text
    assert value == number
    assert number - 0.01 < value <= number
    assert (value * 2, 1 + value, float(value)) == (number * 2, 1 + number, number)
    assert (f"is {value}", json.dumps(value)) == (f"is {text}", json.dumps(float(number)))


def test_numerals_are_ordered_as_numbers():
    assert cell_value("20.00") < cell_value("100.00")


@pytest.mark.parametrize("text", ["1,234", "007", "1,2,3", "12 apples"])
def test_an_unclear_number_is_only_text(text):
    assert type(cell_value(text)) is str


def test_the_separator_tells_thousands_from_decimals(save):
    assert data(save("a.csv", 'input,a,b\nx,"3,400",1.125')) == [
        {"input": "x", "a": 3400, "b": 1.125}
    ]
    (row,) = data(save("a.csv", "input;a;b\nx;3,400;3.400"))
    assert (type(row["a"]), type(row["b"])) == (str, str)


def test_yaml_aliases_are_copies_and_merge(save):
    text = "a: &a {x: [1], y: 2}\nb: {y: 3, <<: *a}\n"
    document = read_document(save("a.yaml", text))
    assert document["b"] == {"x": [1], "y": 3}
    assert document["b"]["x"] is not document["a"]["x"]


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
DEEP_BY_ALIAS = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 300))
BAD_DOCUMENTS = {
    "twice.yaml": ("a: 1\nb: 2\na: 3\n", r":3: the key 'a' appears twice"),
    "colon.yaml": ("a: 1\nb: x: y\n", r":2: not valid YAML.*quote text"),
    "tab.yaml": ("a:\n\tb: 1\n", r":2: .*not tabs"),
    "pasted.yaml": ("a:\xa01\nb: 2\n", r":2: .*no-break space"),
    "code.yaml": ("a: !!python/name:print ''\n", r":1: the tag .* is not plain data"),
    "loop.yaml": ("a: &a [*a]\n", r":1: \*a refers to no finished"),
    "two.yaml": ("a: 1\n---\na: 2\n", r":3: a second document"),
    "control.yaml": ("a: 退款退款退款\nb: \x1b\nc: 1\n", r":2: YAML allows no control"),
    "template.yaml": ("a: {{input}}\n", r":1: a key must be text"),
    "bomb.yaml": (ALIAS_BOMB, r"aliases expand to is over the limit"),
    "deep.yaml": ("[" * 300 + "]" * 300, r"nested more than 200"),
    "aliased.yaml": (DEEP_BY_ALIAS, r"nested more than 200"),
    "deep.json": ("[" * 100_000, r"nested more than 200"),
    "twice.json": ('{"a": 1,\n "a": 2}', r': duplicate key "a" in {"a":2}'),
    "comma.json": ('{"a": 1,\n}', r":[12]: not valid JSON at column"),
    "bytes.yaml": (b"a: 1\nb: caf\xe9\n", r":2: this is not UTF-8"),
}


@pytest.mark.parametrize("name", BAD_DOCUMENTS)
def test_a_bad_document_is_refused_with_its_line(save, name):
    content, message = BAD_DOCUMENTS[name]
    with pytest.raises(UsageError, match=f"{name}.*{message}"):
        read_document(save(name, content))


def test_a_missing_or_huge_file_is_refused(save, tmp_path, monkeypatch):
    with pytest.raises(UsageError, match=r"cannot read .*No such file"):
        read_text(tmp_path / "absent.md")
    monkeypatch.setattr(text_files, "MAX_FILE", 10)
    monkeypatch.setattr(text_files, "MAX_LINE", 20)
    with pytest.raises(UsageError, match="the file is over the limit"):
        read_text(save("a.md", "x" * 11))
    with pytest.raises(UsageError, match=":2: the line is over the limit"):
        data(save("a.jsonl", '{}\n{"input": "' + "x" * 20 + '"}'))


ROWS = [{"id": "a", "input": "退款", "n": [1.5, 10**18, {"x": None}]}, {"id": "b", "input": "hi"}]


@pytest.mark.parametrize("suffix", [".json", ".JSONL"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("text", "expected_lines"),
    [
        (json.dumps(ROWS), [None, None]),
        (json.dumps(ROWS, indent=1), [2, 13]),
        (json.dumps({"cases": ROWS}, indent=1), [3, 14]),
        ("\r\n \r\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS), [1, 3]),
    ],
    ids=["compact", "indented", "cases", "lines"],
)
def test_json_is_read_by_what_it_holds(save, suffix, encoding, text, expected_lines):
    path = save(f"a{suffix}", text, encoding)
    assert (data(path), lines(path)) == (ROWS, expected_lines)


def test_half_an_emoji_does_not_lose_the_row(save):
    path = save("a.jsonl", r'{"input": "\ud83d\ude00 \\ud83d \ud83d"}')
    assert data(path) == [{"input": "😀 \\ud83d \ufffd"}]


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        (', {"a": 1, "a": 2}]', "row 3: .*duplicate key"),
        (", " + "[" * 5000, "nested more than"),
        (', {"a": ', "row 3: not valid JSON"),
        ("] []", "not valid JSON"),
        (", " + "9" * 5000 + "]", "quote the number"),
    ],
    ids=["twice", "deep", "cut", "more", "digits"],
)
def test_a_large_array_streams_up_to_its_fault(save, monkeypatch, tail, message):
    monkeypatch.setattr(json_files, "STREAM_ABOVE", 10)
    assert data(save("a.json", json.dumps(ROWS), "utf-8-sig")) == ROWS
    rows = read_rows(save("a.json", json.dumps(ROWS)[:-1] + " " * 100_000 + tail))
    assert next(rows).data == ROWS[0]
    with pytest.raises(UsageError, match=message):
        list(rows)


def test_yaml_rows_know_their_lines(save):
    path = save("a.yaml", "tags: [x]\ncases:\n  - input: a\n    tags: [y]\n\n  - {input: b}\n")
    assert lines(path) == [3, 6]


TABLE = "id,input,paid\n007,我要退款，请尽快处理,120\n2,42,19.5\n"
CLEAN = [
    {"id": "007", "input": "我要退款，请尽快处理", "paid": 120},
    {"id": "2", "input": "42", "paid": 19.5},
]
SAVED = {
    "bom": TABLE.encode("utf-8-sig"),
    "gbk": TABLE.replace("\n", "\r\n").encode("gbk"),
    "unicode-text": TABLE.replace(",", "\t").encode("utf-16"),
    "semicolons": TABLE.replace(",", ";"),
    "declared": "sep=|\n" + TABLE.replace(",", "|"),
    "old-mac": TABLE.replace("\n", "\r"),
    "padded": TABLE.replace(",", ", "),
    "title": "Refund cases, 2024, draft, v2\nid,17\n\n" + TABLE,
    "blank-rows": TABLE.replace("\n", "\n,,\n \n"),
    "trailing-separator": TABLE.replace("\n", ",\n"),
    "joined": TABLE.replace("\n2,", "\nid,input,paid\n2,"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(save, name):
    assert data(save("a.csv", SAVED[name])) == CLEAN


def test_a_code_page_is_found_however_late_it_shows(save):
    for text, encoding in [("查询订单状态", "gbk"), ("I’d like a refund, it’s late", "cp1252")]:
        path = save("a.csv", "input\n" + "hello there\n" * 7000 + f'"{text}"\n', encoding)
        assert data(path)[-1] == {"input": text}


CHINESE = ["退款", "你好", "是", "张三", "价格 12 元", "请帮我取消订单，谢谢"]
WESTERN = ["café", "Größe ändern", "€5", "¿Dónde está?", "“hi”", "25°C", "ação"]


@pytest.mark.parametrize(
    ("encoding", "texts"),
    [("gbk", CHINESE), ("cp1252", WESTERN)]
    + [(name, [*CHINESE, *WESTERN, "a"]) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le")],
)
def test_a_table_of_one_short_row_is_read_in_its_encoding(save, encoding, texts):
    for text in texts:
        path = save("a.csv", f"id,input\r\nx,{text}\r\n".encode(encoding))
        assert data(path) == [{"id": "x", "input": text}]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("gbk", ["张三", "退款", "覆盖", "北京 客服", "订单"]),
        ("cp1251", ["привет", "Где мой заказ"]),
        ("koi8-r", ["спасибо", "счёт"]),
        ("cp866", ["возврат"]),
        ("cp1250", ["Proszę", "děkuji"]),
        ("cp1252", ["naïve – ok", "Müller"]),
    ],
)
def test_a_foreign_word_among_english_is_read_rightly_or_refused(save, encoding, words):
    for word in words:
        text = f"Please help me with {word} as soon as you can"
        path = save("a.csv", f"input\n{text}\n", encoding)
        assert next(read_rows(path, encoding=encoding)).data == {"input": text}
        try:
            found = data(path)
        except UsageError as error:
            found = "`encoding`" in str(error)
        assert found in (True, [{"input": text}])


@pytest.mark.parametrize("rows", [["café", "très bien", "José"], ["我要退款", "你好", "谢谢"]])
def test_damaged_utf8_is_never_taken_for_a_code_page(save, rows):
    whole = "\n".join(["input", *rows, ""]).encode()
    for place in (place for place, byte in enumerate(whole) if byte > 127):
        with pytest.raises(UsageError, match="`encoding`"):
            data(save("a.csv", whole[:place] + whole[place + 1 :]))


def test_a_utf8_table_needs_no_guess(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "chardet", None)
    assert data(save("a.csv", "input\n退款\n")) == [{"input": "退款"}]


@pytest.mark.parametrize("cell", ["¥120", "120元", "'120", "12O", "1 20"])
def test_a_number_that_stayed_text_is_named(save, cell):
    path = save("a.csv", f"input,price,code\na,1,1\nb,{cell},007\nc,2.5,2\nd,3,n/a\ne,4,3\n")
    with pytest.warns(CellWarning, match="a.csv:3: the cell under 'price'") as caught:
        data(path)
    assert len(caught) == 1


def test_json_that_the_parser_could_follow_still_has_the_depth_limit(save):
    assert len(data(save("a.jsonl", '{"a": ' + "[" * 199 + "]" * 199 + ', "b": []}'))) == 1
    with pytest.raises(UsageError, match=":1: values are nested more than 200"):
        data(save("a.jsonl", '{"a": ' + "[" * 200 + "1" + "]" * 200 + "}"))


def test_the_layout_counts_lines_above_the_header(save):
    path = save("a.csv", '"A title\non two lines"\n\nDay;Arm Name;users\n1;a;2\n')
    assert table_layout(path, ["arm_name"]) == ("utf-8-sig", ";", 3, ["Day", "Arm Name", "users"])


def test_no_break_spaces_part_json_and_stay_in_text(save):
    path = save("a.csv", 'input,note\n"{""a"":\xa01}",[a\xa0b\n')
    assert data(path) == [{"input": {"a": 1}, "note": "[a\xa0b"}]


def test_cells_hold_json_and_lines_span_quotes(save):
    text = 'input,output,limits,note\n"{""a"": 1}","{""b"": 2}","[1, 2]",\n"x\ny",true,true\nz\n'
    path = save("a.csv", text)
    assert data(path)[:2] == [
        {"input": {"a": 1}, "output": '{"b": 2}', "limits": [1, 2], "note": None},
        {"input": "x\ny", "output": "true", "limits": True, "note": None},
    ]
    assert lines(path) == [2, 3, 5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,input\n1,a\n2,b, c\n", ":3: 3 cells under a header of 2"),
        ('id,input\n1,"open\n2,b\n', ":2: broken quoting"),
        ("id,input,Input \n", ":1: the columns 'input' and 'Input' have the same name"),
        ("\n\n", "is empty"),
        (("input\n" + "退款\n" * 10).encode() + b"caf\xe9\n", ":12: this is not UTF-8"),
        ("input\nrefund-1 覆盖 some expected answer\n".encode("gbk"), "encoding is unclear"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(save, content, message):
    with pytest.raises(UsageError, match=message):
        data(save("a.csv", content))


def test_a_workbook_reads_as_its_csv_does(workbook):
    rows = [[], [None, "Refunds"], [None, "id", "input", "paid"]]
    rows += [[None, "007", "我要退款，请尽快处理", 120], [], [None, 2, 42, 19.5]]
    notes = [["field", "meaning"], ["input", "what is asked"]]
    path = workbook(cover=[["Our cases"]], notes=notes, cases=rows)
    assert (data(path), lines(path)) == (CLEAN, [4, 6])


def test_a_workbook_keeps_dates_and_hides_float_noise(workbook):
    cells = ["x", date(2024, 1, 1), datetime(2024, 1, 1, 9, 30), 0.1 + 0.2, True]
    (row,) = data(workbook(cases=[["input", *"abcd"], cells]))
    assert list(row.values()) == ["x", "2024-01-01", "2024-01-01T09:30:00", 0.3, True]


def test_each_visible_sheet_counts_and_merged_cells_reach_each_row(workbook):
    def edit(book):
        book["one"].merge_cells("B2:B3")
        book["old"].sheet_state = "hidden"

    header = ["input", "kind"]
    path = workbook(
        edit, one=[header, ["a", "safety"], ["b"]], old=[header, ["x"]], two=[header, ["c"]]
    )
    assert [tuple(row.values()) for row in data(path)] == [
        ("a", "safety"),
        ("b", "safety"),
        ("c", None),
    ]


@pytest.mark.parametrize(
    ("cell", "message"),
    [("#N/A", r":2 \(sheet 'cases'\): .*#N/A"), (110101199003071234, "has lost digits")],
)
def test_a_damaged_cell_is_refused(workbook, cell, message):
    with pytest.raises(UsageError, match=message):
        data(workbook(cases=[["input", "order"], ["a", cell]]))


def test_a_workbook_that_would_fill_the_memory_is_refused(workbook, save):
    stray = workbook(lambda book: book["cases"].cell(1_000_000, 16_000, "x"), cases=[["input"]])
    with pytest.raises(UsageError, match="the sheets span 16,000,000,000 cells"):
        data(stray)

    with zipfile.ZipFile(stray, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", f"<sst><si><t>{'x' * 10**6}</t></si></sst>")
        archive.writestr("xl/worksheets/a.xml", "<sheetData>" + '<c t="s"><v>0</v></c>' * 300)
    with pytest.raises(UsageError, match="the text of all cells is over the limit"):
        data(stray)

    with pytest.raises(UsageError, match="not a readable workbook"):
        data(save("b.xlsx", "id,input\n"))


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**14), 10**14) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(value=st.lists(VALUES, max_size=3))
def test_documents_round_trip(tmp_path_factory, value):
    for name, text in [("a.json", json.dumps(value)), ("a.yaml", yaml.safe_dump(value))]:
        path = tmp_path_factory.getbasetemp() / name
        path.write_text(text)
        assert read_document(path) == value


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("a.jsonl", '{"input": "a"}', '{"input": "%s"}'),
        ("a.json", "[", '{"input": "%s"},'),
        ("a.yaml", "- input: a", "- input: %s"),
        ("a.csv", "input,expected", "%s,yes"),
    ],
)
def test_a_merge_conflict_is_named(save, name, head, row):
    lines = [head, "<<<<<<< HEAD", row % "ours", "=======", row % "theirs", ">>>>>>> other"]
    with pytest.raises(UsageError, match=f"{name}:2: .* merge conflict"):
        list(read_rows(save(name, "\n".join(lines))))


def test_a_cell_may_quote_a_merge_conflict(save):
    quoted = "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> other"
    (row,) = read_rows(save("a.csv", f'input\n"{quoted}"\n'))
    assert row.data == {"input": quoted}
