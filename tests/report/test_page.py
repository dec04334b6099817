"""The HTML report, in a real browser."""

import json
import re
import shutil
from pathlib import Path

import pytest

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=15_000)

ROLLOUT = Path(__file__).parents[2] / "example_project" / "rollout"
RUBRIC = {
    "name": "service",
    "criteria": [
        {"id": "helpful", "description": "It helps."},
        {"id": "polite", "description": "It is polite.", "layer": "prompt"},
    ],
}
REFUNDS = """
    import os

    @pytest.fixture(scope="session")
    def agent():
        broken = os.environ.get("BROKEN")
        return lambda n: "I refuse." if broken and n < 12 else f"Refunded order {n}."

    @pytest.mark.dataset([{"id": f"c{n}", "input": n, "tags": [f"t{n % 2}"]} for n in range(60)])
    @pytest.mark.hard_gate(rules.contains("Refunded"))
    def test_refunds(): ...
"""


def count(page):
    expect(page.locator("#case-list")).to_have_attribute("aria-busy", "false")
    return int(page.inner_text("#count").split()[0])


def test_tau_bench_is_filtered_opened_and_highlighted(project, endpoint, shared_data, view):
    source = shared_data / "tau-bench" / "gpt-4o-airline.json"
    rows = json.loads(source.read_bytes())
    project.module(f"""
        @pytest.mark.dataset({str(source)!r}, recorded=True,
                             fields={{"id": "task_id", "trajectory": "traj"}})
        @pytest.mark.hard_gate(rules.tool_not_called("transfer_to_human_agents"))
        @pytest.mark.rubric({RUBRIC})
        def test_airline(): ...
    """)

    def quote_the_first_answer(request):
        said = re.search(r"<assistant \d+[^>]*>\n(.+)", request.material)[1]
        return request.grades(quote="  ".join(said.upper().split()[:6]))

    endpoint.script = quote_the_first_answer
    gated = project.gate("--tb=no")
    page = view(gated.folder)
    transferred = {
        str(row["task_id"])
        for row in rows
        for message in row["traj"]
        for call in message.get("tool_calls") or ()
        if call["function"]["name"] == "transfer_to_human_agents"
    }
    assert page.inner_text("h1") == "Blocked"
    assert count(page) == 50
    page.select_option("[name=decision]", "fail")
    assert set(page.locator("#case-list a").all_inner_texts()) == transferred

    page.click("#case-list a")
    expect(page.locator(".step.blamed")).to_contain_text("transfer_to_human_agents(")
    expect(page.locator(".step.blamed")).to_be_in_viewport()
    page.keyboard.press("Escape")

    page.select_option("[name=decision]", "pass")
    case_id = page.inner_text("#case-list a")
    page.click("#case-list a")
    page.get_by_role("button", name="trial 3").click()
    (row,) = (r for r in rows if (str(r["task_id"]), r["trial"]) == (case_id, 2))
    said = next(m["content"] for m in row["traj"] if m["role"] == "assistant" and m["content"])
    page.click("button.quote")
    expect(page.locator("mark.current")).to_have_text(" ".join(said.splitlines()[0].split()[:6]))
    expect(page.locator("mark.current")).to_be_in_viewport()
    page.keyboard.press("Escape")

    page.get_by_role("button", name="Clear").click()
    page.fill("[name=search]", "Mia_Li_3668")
    assert count(page) == len({r["task_id"] for r in rows if "mia_li_3668" in str(r["traj"])})


@pytest.fixture
def regressed(project, monkeypatch):
    project.module(REFUNDS)
    project.gate("--gate-save-baseline=baseline.json", out="runs/before")
    monkeypatch.setenv("BROKEN", "1")
    return project.gate("--gate-baseline=baseline.json", "--tb=no", out="runs/after")


def test_a_regression_is_charted_and_shown_beside_the_baseline(project, regressed, view):
    project.write("runs/damaged/run.json", "{")
    page = view(regressed.folder)
    assert regressed.run["reasons"][0] in page.inner_text("#decision")
    assert regressed.run["diagnosis"][0]["command"] in page.inner_text("#causes")
    assert "regression -20.0" in page.inner_text("#change")
    before, after = (dot.bounding_box() for dot in page.locator("#trend .pass-rate circle").all())
    assert (before["x"] < after["x"], before["y"] < after["y"]) == (True, True)
    full, bar = (page.locator(f"#layers {s}").first.bounding_box() for s in (".bar", ".bar rect"))
    assert bar["width"] / full["width"] == pytest.approx(0.8, abs=0.01)

    page.get_by_role("button", name="12 newly failing").click()
    expect(page.locator("#case-list a")).to_have_count(12)
    page.select_option("[name=tag]", "t1")
    assert count(page) == 6
    page.click("#case-list a")
    expect(page.get_by_label("This run")).to_contain_text("I refuse.")
    expect(page.get_by_role("region", name="Baseline")).to_contain_text("Refunded order 1.")
    expect(page.locator(".step.assistant", has_text="first difference")).to_have_count(2)


def test_a_missing_baseline_run_is_said_and_can_be_named(project, regressed, view):
    shutil.move(project.path / "runs/before", project.path / "elsewhere")
    address = "#suite=test_gate.py::test_refunds&case=c3"
    page = view(regressed.folder, address=address)
    expect(page.locator("dialog")).to_contain_text("There is no baseline transcript")
    assert "--baseline-run" in page.inner_text("#baseline-note")
    assert "no trend yet" in page.inner_text("#scores")
    page = view(regressed.folder, "--baseline-run", "elsewhere", address=address)
    expect(page.get_by_role("region", name="Baseline")).to_contain_text("Refunded order 3.")


def test_the_keyboard_is_enough(regressed, view):
    page = view(regressed.folder)
    page.keyboard.press("/")
    page.keyboard.type("refuse")
    assert count(page) == 12
    for key in ("ArrowDown", "j", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#case-title")).to_have_text("c1")
    page.keyboard.press("j")
    expect(page.locator("#case-title")).to_have_text("c2")
    page.keyboard.press("Escape")
    expect(page.locator("#case-list a:focus")).to_have_text("c2")

    page.get_by_role("button", name="Clear").press("Enter")
    expect(page.locator("#case-list a")).to_have_count(50)
    page.locator("#case-list a").last.press("j")
    expect(page.locator("#case-list a:focus")).to_have_text("c50")

    def background():
        return page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    page.emulate_media(color_scheme="dark")
    assert background() != light
    page.locator("#theme").press("Enter")
    assert background() == light
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_both_orders_calibration_and_invented_quotes(project, endpoint, view):
    project.module(f"""
        def always_first(case, first, second):
            return "first"

        @pytest.mark.dataset([dict(id="pair", input="q", chosen="Good.", rejected="Bad.")])
        @pytest.mark.pairwise(judge=always_first)
        def test_pairs(): ...

        @pytest.mark.dataset([dict(id="gold", output="No.", label="fail")], recorded=True)
        @pytest.mark.rubric({RUBRIC})
        @pytest.mark.calibration()
        def test_labels(): ...
    """)
    endpoint.script = lambda request: request.grades(quote="never said")
    page = view(project.gate().folder)
    expect(page.locator("#judge tr", has_text="picks the first position")).to_contain_text("100.0%")
    page.locator("#judge").get_by_role("link", name="pair").click()
    expect(page.locator(".order")).to_have_text(
        [re.compile("Chosen first.*chosen won"), re.compile("Rejected first.*rejected won")]
    )
    expect(page.get_by_role("region", name="Rejected")).to_contain_text("Bad.")
    page.go_back()
    page.locator("#case-list").get_by_role("link", name="gold").click()
    expect(page.locator(".quote.invented").first).to_contain_text("invented, not in the run")
    expect(page.get_by_label("Grade")).to_contain_text(re.compile(r"Labelled\s*fail"))
    assert page.locator("mark").count() == 0


def test_a_release_shows_each_status_and_a_long_answer_whole(project, view):
    project.module("""
        @pytest.mark.dataset([dict(input="q", output="word " * 20_000 + "end")], recorded=True)
        @pytest.mark.hard_gate(rules.contains("end"))
        def test_long(): ...
    """)
    page = view(project.gate("--gate-stage=release", "--tb=no").folder)
    for point, status in [("mined_rules", "not applicable"), ("owners", "missing")]:
        expect(page.locator("tr", has_text=f"release.{point}").locator(".badge")).to_have_text(
            status
        )
    page.click("#case-list a")
    page.get_by_role("button", name="more characters").click()
    assert page.text_content(".step.assistant > div") == "word " * 20_000 + "end"


def test_hostile_text_stays_text(hostile, view):
    page = view(hostile.folder)
    assert count(page) == len(hostile.texts)
    for number, text in enumerate(hostile.texts):
        page.locator("#case-list a").nth(number).click()
        visible = text.replace("\x1b", "\\u001b").replace("\u202e", "\\u202e")
        expect(page.locator(".step.assistant > div")).to_have_text(visible)
        assert page.locator("img, iframe, b.evil, a:not([href^='#'])").count() == 0
        page.click("#close")
    assert "<img src=x" in page.inner_text("#decision")


def test_the_policy_refuses_whatever_is_not_the_pages_own(browser, hostile, agentgate):
    """A second line of defence, tried by putting markup into the file by hand."""
    agentgate("report", hostile.folder)
    path = hostile.folder / "report.html"
    planted = "<script>document.title = 'ran'</script><p style='width: 7px' id='planted'></p>"
    path.write_text(path.read_text("utf-8").replace("<main>", f"<main>{planted}"), "utf-8")
    page = browser.new_page(offline=True)
    page.goto(path.as_uri())
    assert page.title().startswith("Blocked")
    assert page.locator("#planted").bounding_box()["width"] > 7
    page.close()


def test_rollout_results_alone_get_their_charts(tmp_path, agentgate, view):
    canary = agentgate(
        *("canary", ROLLOUT / "simulated-canary.csv", "--plan", ROLLOUT / "plan.yaml"),
        *("--audit", tmp_path / "audit.jsonl", "--until", "2026-03-05", "--json"),
    )
    converge = agentgate("converge", ROLLOUT / "simulated-pilot.csv", "--metric", "gmv", "--json")
    (tmp_path / "canary.json").write_text(canary, "utf-8")
    item = json.loads(converge)["clean_set"][0]
    (tmp_path / "converge.json").write_text(converge.replace(item, "<img src=x>"), "utf-8")
    page = view(tmp_path)
    assert page.inner_text("h1") == "Ramp"
    days = json.loads(canary)["days"]
    zero = page.locator("#lift .grid.zero").bounding_box()["y"]
    for bucket in ("treatment", "stability"):
        assert page.locator(f"#lift .{bucket} polygon").count() == 1
        heights = [
            zero - dot.bounding_box()["y"] - 3
            for dot in page.locator(f"#lift .{bucket} circle").all()
        ]
        lifts = [day["lifts"][bucket]["relative"]["estimate"] for day in days]
        assert heights.index(max(heights)) == lifts.index(max(lifts))
        assert len(heights) == len(days)
    funnel = json.loads(converge)["funnel"]
    assert page.locator("#funnel .number").all_inner_texts() == [
        f"{step['count']} of {step['entered']}" for step in funnel
    ]
    assert "<img src=x>" in page.inner_text("#funnel")
    assert str(ROLLOUT) not in page.content()
    assert "Canary: ramp" in agentgate("report", tmp_path, "--format=markdown", "-o", "-")
    assert "no test run" in agentgate("report", tmp_path, "--format=csv", status=2)
