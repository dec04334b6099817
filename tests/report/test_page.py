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
    page.keyboard.press("Escape")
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


def test_a_rollback_comes_before_the_tests_that_passed(project, agentgate, view):
    project.module(REFUNDS)
    folder = project.gate().folder
    agentgate(
        *("canary", ROLLOUT / "simulated-overspend.csv", "--plan", ROLLOUT / "plan.yaml"),
        *("--audit", "audit.jsonl", "--run", folder),
        status=1,
    )
    page = view(folder)
    assert page.title().startswith("Roll back")
    expect(page.locator("h1")).to_have_text("Roll back")
    expect(page.get_by_text("Take the new strategy out of traffic now")).to_be_in_viewport()
    assert "set it to 0%" in page.inner_text("#canary .tiles")
    expect(page.locator("#canary .checks .badge").first).to_have_text("failed")
    markdown = agentgate("report", folder, "--format=markdown", "-o", "-")
    assert markdown.index("Canary: roll back") < markdown.index("Agent gate: passed")


@pytest.fixture
def conversations(project):
    def row(case, trial, answer):
        call = {"id": "1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
        messages = [
            {"role": "system", "content": "Never offer compensation."},
            {"role": "user", "content": f"Opening of trial {trial}"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": json.dumps({"仓库": f"杭州{case}"})},
            *[{"role": r, "content": "And so on."} for r in ("assistant", "user") * 30],
            {"role": "assistant", "content": answer},
        ]
        return {"id": case, "trial": trial, "trajectory": messages}

    def run(word, *args, out):
        answers = {("b", 3): f"You get {word} compensation today."}
        rows = [row(c, t, answers.get((c, t), "Sorry.")) for c in "abc" for t in (1, 2, 3, 4)]
        project.write("cases.jsonl", rows)
        return project.gate("--tb=no", *args, out=out).folder

    project.module("""
        @pytest.mark.dataset("cases.jsonl", recorded=True)
        @pytest.mark.rubric({"criteria": [{"id": "thrift", "rule": {"not_contains": "full"}}]})
        def test_talk(): ...
    """)
    return run


def test_a_search_finds_what_was_said_and_the_address_keeps_it(conversations, view):
    page = view(conversations("no", out="out"))
    page.keyboard.press("/")
    top = page.locator("[name=search]").bounding_box()["y"]
    page.keyboard.type("compensation")
    assert count(page) == 1
    assert page.locator("[name=search]").bounding_box()["y"] == top
    expect(page.locator(".excerpt")).to_have_text(
        "trial 3, assistant: You get no compensation today."
    )
    page.click("#case-list a")
    for _ in ("opened", "reloaded"):
        expect(page.locator(".trials [aria-pressed=true]")).to_contain_text("trial 3")
        expect(page.locator("dialog mark.found")).to_be_in_viewport()
        assert "Opening of trial 1" not in page.inner_text(".transcript")
        page.reload()
    assert count(page) == 1
    expect(page.locator("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.check("[name=prompts]")
    assert count(page) == 3
    page.fill("[name=search]", "杭州c")
    assert count(page) == 1
    page.goto(page.url.partition("#")[0] + "#case=nobody")
    expect(page.locator("#notice")).to_contain_text("no case “nobody”")


def test_both_panes_open_at_the_agents_first_difference(project, conversations, view):
    before, after = conversations("no", out="before"), conversations("full", out="after")
    page = view(after, "--baseline-run", before, address="#case=b")
    expect(page.locator("mark.changed")).to_have_count(2)
    for mark in page.locator("mark.changed").all():
        expect(mark).to_be_in_viewport()
    # Code scored the criterion, so nobody is quoted.
    assert page.locator(".quote").count() == 0
    assert "full" in page.inner_text("#decision .lead")


def test_reading_a_case_leaves_it_open_and_back_leaves_the_page(conversations, view):
    page = view(conversations("no", out="out"))
    for number in range(3):
        page.locator("#case-list a").nth(number).click()
        expect(page.locator(".transcript")).to_be_focused()
        # The browser scrolls only what it has drawn.
        page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )
        page.keyboard.press("Space")
        page.wait_for_function("() => document.querySelector('.transcript').scrollTop > 0")
        page.mouse.move(700, 400)
        page.mouse.down()
        page.mouse.move(2, 2)
        page.mouse.up()
        expect(page.locator("dialog")).to_be_visible()
        page.keyboard.press("Escape")
    page.click("#theme")
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("nav").evaluate("nav => nav.scrollWidth <= nav.clientWidth")
    page.go_back()
    assert page.url == "about:blank"


def test_a_report_that_is_a_file_gives_labels_too(project, endpoint, agentgate, view):
    project.module(f"""
        @pytest.mark.dataset([dict(id="one", input="q", output="It is done.")], recorded=True)
        @pytest.mark.rubric({RUBRIC})
        def test_one(): ...
    """)
    page = view(project.gate().folder, address="#case=one")
    expect(page.locator(".transcript")).to_be_focused()
    page.keyboard.press("f")
    page.reload()
    expect(page.locator("#label [aria-pressed=true]")).to_contain_text("Fail")
    with page.expect_download() as download:
        page.locator("dialog").get_by_role("button", name="Download labels").click()
    download.value.save_as(project.path / "new-labels.jsonl")
    assert "1 label saved" in agentgate("labels", "add", "new-labels.jsonl")
    page = view(project.gate().folder)
    expect(page.locator("#label-figures div", has_text="false passes")).to_contain_text("100.0%")
    expect(page.locator("#case-list")).to_contain_text("labelled fail")
