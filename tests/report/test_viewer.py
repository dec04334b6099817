"""`agentgate view`, as its own process and in a real browser."""

import json
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from labelled_suite import SUITE, labels_of

expect = pytest.importorskip("playwright.sync_api").expect
expect.set_options(timeout=15_000)


@pytest.fixture
def serve(project):
    """Starts a viewer, and returns its process and address."""
    started = []

    def start(*args, port=0):
        command = [sys.executable, "-m", "pytest_agentgate", "view", "--no-browser", *args]
        process = subprocess.Popen(
            [*command, f"--port={port}"], cwd=project.path, stdout=subprocess.PIPE, text=True
        )
        started.append(process)
        return process, process.stdout.readline().strip()

    yield start
    for process in started:
        process.kill()
        process.communicate()


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    yield page
    page.close()
    assert faults == []


def label_truthfully(page, count):
    for _ in range(count):
        case = page.inner_text("#case-title")
        assert page.locator("dialog :is(header, .panes) :is(.badge.pass, mark)").count() == 0
        page.keyboard.press("f" if int(case[1:]) % 3 == 0 else "p")
        page.wait_for_function("id => opened && opened.row.id !== id", arg=case)


def test_fifty_labels_survive_a_kill_and_change_the_figures(project, endpoint, serve, page):
    project.module(SUITE)
    project.gate()
    process, address = serve("out")
    page.goto(address)
    expect(page.locator("#labels-place")).to_contain_text("saved in gate-labels.jsonl")
    page.keyboard.press("s")
    expect(page.locator("dialog")).to_contain_text("The grade is hidden")
    first = page.inner_text("#case-title")
    page.keyboard.type("0nfine, perhaps\n")
    label_truthfully(page, 45)
    expect(page.locator("#label-status")).to_contain_text("Labels are saved")

    process.kill()
    process.wait()
    assert len(labels_of(project)) == 45
    label_truthfully(page, 5)
    expect(page.locator("#label-status")).to_contain_text("5 labels are waiting")
    page.goto("about:blank")
    serve("out", port=urlsplit(address).port)
    page.goto(address)
    expect(page.locator("#label-figures dd").first).to_contain_text("50")

    labels = {label["case"]: label for label in labels_of(project)}
    good = sum(label["verdict"] == "pass" for label in labels.values())
    assert (labels[first]["bands"], labels[first]["note"]) == ({"helpful": 0}, "fine, perhaps")
    for name, value in {
        "judge agrees": good / 50,
        "false passes": 1,
        "corrected": good / 50,
    }.items():
        expect(page.locator("#label-figures div", has_text=name)).to_contain_text(f"{value:.1%}")
    assert project.gate().run["suites"][0]["metrics"]["judge_accuracy"] == good / 50


def test_a_stale_tab_erases_nothing(project, endpoint, serve, page, browser):
    project.module(SUITE)
    project.gate()
    address, stale = serve("out")[1], browser.new_page()
    for tab in (page, stale):
        tab.goto(address)
        tab.click("#case-list a")
        expect(tab.locator("#label-status")).to_contain_text("Labels are saved")
    for tab, keys in ((page, "fnrude\n"), (stale, "1")):
        tab.keyboard.type(keys)
        expect(tab.locator("#label-status")).to_contain_text("Labels are saved")
    (label,) = labels_of(project)
    assert (label["verdict"], label["note"], label["bands"]) == ("fail", "rude", {"helpful": 1})
    page.keyboard.press("x")
    expect(page.locator("#label-status")).to_contain_text("Labels are saved")
    assert labels_of(project) == []
    stale.close()


def test_runs_are_compared_and_a_case_is_promoted(project, endpoint, serve, page, monkeypatch):
    project.module(SUITE)
    project.gate(out="runs/old one")
    monkeypatch.setenv("REWORDED", "1")
    endpoint.script = lambda request: request.grades(
        helpful=int("!" not in request.material.partition("\n</run>")[0].splitlines()[-1])
    )
    project.gate(out="runs/新")
    project.write("runs/damaged/run.json", "{")
    page.goto(serve("runs")[1])
    expect(page.locator("#run-list tbody tr")).to_have_count(3)
    page.get_by_role("button", name="Show").click()
    expect(page.locator("#comparison")).to_contain_text("Compared with old one")
    page.get_by_role("button", name="45 newly failing").click()
    expect(page.locator("#case-list a")).to_have_count(45)
    page.click("#case-list a")
    expect(page.locator("mark.changed")).to_have_text(["!", "."])

    page.get_by_text("Promote", exact=True).click()
    for dataset, said in [
        ("../bad.jsonl", "outside the project"),
        ("runs/old one/cases.jsonl", "a file of a run's record"),
        ("bad.jsonl", "added bad-c1"),
    ]:
        page.get_by_label("Dataset").fill(dataset)
        page.keyboard.press("Enter")
        expect(page.locator("#label-status")).to_contain_text(said)
    assert json.loads((project.path / "bad.jsonl").read_bytes())["input"] == 1


def test_only_its_own_page_may_write(project, hostile, serve, page):
    url = urlsplit(serve("out")[1])

    def ask(method, body=None, path=f"{url.path}labels", **headers):
        connection = HTTPConnection(url.netloc)
        connection.request(method, path, body and json.dumps(body), headers)
        reply = connection.getresponse()
        content = reply.read()
        connection.close()
        return reply.status, content

    token = {"X-Agentgate-Token": json.loads(ask("GET")[1])["token"]}
    own = {"Origin": f"http://{url.netloc}"}
    labels = [{"format": 1, "suite": "s", "case": "c", "subject": "0", "verdict": "pass"}]
    renamed = {"Host": f"site.test:{url.port}", "Origin": f"http://site.test:{url.port}"}
    for headers in (own, token, token | {"Origin": "http://site.test"}, token | renamed):
        assert ask("POST", labels, **headers)[0] == 403
    assert ask("GET", **renamed)[0] == 403
    assert ask("GET", path="/runs/..%2Fout/")[0] == 404
    assert ask("POST", [labels[0] | {"verdict": "maybe"}], **own, **token)[0] == 400
    assert not (project.path / "gate-labels.jsonl").exists()
    assert ask("POST", labels, **own, **token)[0] == 200

    for address in (f"http://{url.netloc}/", url.geturl()):
        page.goto(address)
        assert "<img src=x" in page.inner_text("main")
        assert page.locator("img, b.evil").count() == 0
