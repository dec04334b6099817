from pathlib import Path

import polars as pl
import pytest


@pytest.fixture
def rows(simulate):
    rows = simulate(1, 1.5, items=20, days=14)
    return rows.with_columns((pl.col("gmv") * 100.37).round(2))


def dated(rows, spelling):
    return rows.with_columns(pl.date(2026, 3, pl.col("day")).dt.strftime(spelling).alias("day"))


def spelt(rows, spell):
    return rows.with_columns(gmv=pl.Series([spell(value) for value in rows["gmv"]]))


def european(value):
    return f"{value:,.2f}".translate(str.maketrans(".,", ",."))


SAVED = {
    "title and footer": lambda r: f"Export\n\n{r.write_csv()}\n,,,\nTotal,,,99\n",
    "windows": lambda r: "\ufeff" + r.write_csv(line_terminator="\r\n"),
    "tabs and capitals": lambda r: r.write_csv(separator="\t").upper(),
    "decimal commas": lambda r: spelt(r, european).write_csv(separator=";"),
    "currency": lambda r: spelt(r, "¥{:,.2f}".format),
    "joined exports": lambda r: r[:50].write_csv() + r[50:].write_csv(),
    "shuffled": lambda r: r.sample(fraction=1, shuffle=True, seed=1),
    "other names": lambda r: r.rename({"day": "Date", "item": "Item ID"}),
    **{
        spelling: lambda r, spelling=spelling: dated(r, spelling)
        for spelling in ("%F", "%Y%m%d", "%d.%m.%Y", "%-m/%-d/%y", "%Y年%-m月%-d日", "%F 00:00:00")
    },
}


@pytest.mark.parametrize("way", SAVED)
def test_an_export_gives_the_same_result_however_it_is_saved(agentgate, rows, way):
    def lifts(data):
        return [day["lifts"]["treatment"]["low"] for day in agentgate("canary", data).days]

    assert lifts(SAVED[way](rows)) == pytest.approx(lifts(rows))


def test_workbooks_and_json_lines(agentgate, rows):
    openpyxl = pytest.importorskip("openpyxl")
    book = openpyxl.Workbook()
    for row in [["Export"], rows.columns, *rows.with_columns(day=pl.date(2026, 3, "day")).rows()]:
        book.active.append(row)
    book.save("export.xlsx")
    rows.write_ndjson("export.jsonl")
    expected = agentgate("canary", rows).lift["low"]
    for name in ("export.xlsx", "export.jsonl"):
        assert agentgate("canary", Path(name)).lift["low"] == pytest.approx(expected)


def test_names_and_labels_can_be_mapped(agentgate, rows):
    labels = pl.col("bucket").replace({"control": "A", "treatment": "B"})
    mapped = rows.with_columns(labels).rename({"day": "日期", "item": "^.*$"})
    words = ["--column", "day=日期", "--column", "item=^.*$"]
    words += ["--bucket", "control=A", "--bucket", "treatment=B"]
    assert agentgate("canary", mapped, *words).lift == agentgate("canary", rows).lift


HEADER = "day,bucket,item,gmv\n"
GOOD = HEADER + "1,control,a,1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (HEADER, "no rows below its header"),
        ("day,bucket,item,gmw\n1,control,a,1\n", "did you mean 'gmw'"),
        (GOOD, "has no treatment rows"),
        (GOOD + "1,treatmnt,b,1\n", "line 3: bucket is 'treatmnt'"),
        (GOOD + "1,treatment,b,lots\n", "line 3: gmv is 'lots', which is not a number"),
        (GOOD + "1,treatment,b,inf\n", "line 3: gmv is 'inf', which is not finite"),
        (GOOD + "1,treatment,b,1,234\n", "line 3: more cells than the header"),
        (GOOD + '1,treatment,"b,1\n2,treatment,b,1\n', "export.csv"),
        (GOOD + "May,treatment,b,1\n", "line 3: day is 'May'"),
        (GOOD + "2026-03-01,treatment,b,1\n", "other rows have dates"),
        (HEADER + "01/02/2026,control,a,1\n01/02/2026,treatment,b,1\n", "--day-format"),
        ("day;bucket;item;gmv\n1;control;a;1.234\n1;treatment;b;987\n", "--decimal"),
        (HEADER + "1,control,a,\n1,treatment,b,NULL\n", "every cell of gmv is empty"),
    ],
)
def test_bad_input_is_refused_with_its_place(agentgate, text, message):
    result = agentgate("canary", text)
    assert result.status == 2
    assert message in result.error


@pytest.mark.parametrize(
    "rest",
    [
        "1,treatment,b,2\n",
        "2,treatment,b,2\n",
        "1,treatment,a,\n",
        "1,treatment,a,0\n1,stability,a,\n",
    ],
)
def test_next_to_no_data_is_held(agentgate, rest):
    result = agentgate("canary", GOOD + rest, text=True)
    assert (result.status, result.out[:4]) == (3, "hold")


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"limit": {}}, "did you mean 'limits'"),
        ({"ramp": [0.5, 0.2]}, "above the one before"),
        ({"ramp": [0.5], "limits": {"traffic": 0.2}}, "above limits.traffic"),
        ({"limits": {"budget": {"column": "gmv"}}}, "give `total`"),
        ({"buckets": {"stability": "old"}}, "has no stability rows"),
    ],
)
def test_a_wrong_plan_is_refused(agentgate, rows, plan, message):
    assert message in agentgate("canary", rows, plan=plan).error
