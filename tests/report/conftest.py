import shutil

import pytest

from pytest_agentgate.cli.main import main

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
def agentgate(capsys):
    """Runs the command in this process, and returns what it printed."""

    def run(*args, status=0):
        capsys.readouterr()
        found = main([str(arg) for arg in args])
        printed = capsys.readouterr()
        assert found == status, printed
        return printed.out + printed.err

    return run


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, this thread has an event loop."""
    playwright = pytest.importorskip("playwright.sync_api")
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("no Chromium or Chrome on PATH")
    with playwright.sync_playwright() as driver:
        launched = driver.chromium.launch(executable_path=path, args=OFFLINE)
        yield launched
        launched.close()


@pytest.fixture
def view(browser, agentgate):
    """Opens a folder's report. Any request, alert, script error or CSP refusal fails the test."""
    context = browser.new_context(offline=True)
    context.set_default_timeout(15_000)
    faults = []

    def open_report(folder, *args, address=""):
        agentgate("report", folder, *args)
        url = (folder / "report.html").resolve().as_uri()
        page = context.new_page()
        page.on("request", lambda request: request.url == url or faults.append(request.url))
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.goto(url + address)
        return page

    yield open_report
    context.close()
    assert faults == []


HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "1<2 </td></script><script>alert(1)</script><!--<script>",
    "a | b \\| c\n```\n</details><b class=evil>\n````\n# heading",
    "=1+1",
    " @SUM(A1) @octocat #12 GH-12 www.example.test a@example.test",
    "x\n::error::forged\r::add-mask::a ##[error]old 100%0A",
    "\x1b[2Jcleared \u202eturned",
    "![seen](http://example.test/a.png) [link](javascript:alert(1)) **bold** $x$ `` ` :smile:",
    "{{ 7 * 7 }} 退款 😀 &lt;",
]


@pytest.fixture
def hostile(project):
    """A run in which each text is an id, a tag, an input, an output and a rule's message."""
    rows = [
        {"id": f"{number} {' '.join(text.split())}", "input": text, "output": text, "tags": [text]}
        for number, text in enumerate(HOSTILE)
    ]
    project.write("cases.jsonl", rows)
    project.module("""
        @rule
        def echoes(case, run):
            raise AssertionError(run.text)

        @pytest.mark.dataset("cases.jsonl", recorded=True)
        @pytest.mark.hard_gate(echoes)
        def test_hostile(): ...
    """)
    gated = project.gate("--tb=no")
    assert len(gated.cases) == len(HOSTILE), gated.text
    gated.texts = HOSTILE
    return gated
