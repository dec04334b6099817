"""How long a report takes to make, and to open in Chromium. The transcripts are simulated.

python benchmarks/report_speed.py
"""

import random
import shutil
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from process import apart, measured

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.engine.run_log import RunLog
from pytest_agentgate.model.grades import CriterionResult, Quote, RubricResult
from pytest_agentgate.model.plan import SuitePlan
from pytest_agentgate.model.record import CaseRecord
from pytest_agentgate.model.run import Run, Step
from pytest_agentgate.model.verdict import Verdict
from pytest_agentgate.report.formats import FORMATS
from pytest_agentgate.report.tables import table
from pytest_agentgate.suite.hooks import Hooks

# (cases, steps in each)
SIZES = [(1_000, 4), (10_000, 4), (10_000, 30)]
SUITE = "test_simulated.py::test_support"
OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
RANDOM = random.Random(0)
WORDS = ["".join(RANDOM.choices("etaoinshrdlu", k=RANDOM.randint(2, 9))) for _ in range(300)]


def simulated_case(number, steps):
    texts = [" ".join(RANDOM.choices(WORDS, k=40)) for _ in range(steps)]
    run = Run(texts[-1], [Step(("user", "assistant")[n % 2], t) for n, t in enumerate(texts)])
    score = float(RANDOM.random() < 0.8)
    decision = "pass" if score else "fail"
    criteria = [
        CriterionResult(
            *(f"criterion{n}", int(score), score, 1, False, True, "reasoning", "reasoning"),
            explanation=texts[n][:80],
            evidence=[Quote(texts[n][50:110].upper(), n + 1)],
        )
        for n in range(3)
    ]
    rubric = RubricResult("support", "1", decision, False, score, 0.7, criteria)
    summary = f"support: score {score:g}"
    verdict = Verdict(decision, summary, False, score, score, run, [], [rubric])
    return CaseRecord(
        f"case-{number}", SUITE, decision, summary, final_score=score, trials=[verdict]
    )


def store_run(folder, cases, steps):
    log = RunLog(settings := Settings(root=folder.parent, out=folder), Hooks(settings))
    log.begin([SuitePlan(SUITE, cases=cases)], {SUITE: [f"case-{n}" for n in range(cases)]})
    for number in range(cases):
        log.add(simulated_case(number, steps))
    log.finish()


def browse(browser, path):
    """Seconds to load, show a case, and search every transcript."""
    page = browser.new_page(offline=True)
    marks = [time.perf_counter()]
    page.goto(path.as_uri())
    page.wait_for_selector("#case-list a")
    marks.append(time.perf_counter())
    page.dispatch_event("#case-list a", "click")
    page.wait_for_selector("dialog mark")
    marks.append(time.perf_counter())
    page.keyboard.press("Escape")
    page.fill("[name=search]", "a phrase that no case has")
    page.wait_for_selector("#case-list[aria-busy=false]", state="attached")
    marks.append(time.perf_counter())
    page.close()
    return [marks[n + 1] - marks[n] for n in range(3)]


def viewed(browser, folder):
    """Seconds until the list shows in a viewer that has just started, and when opened again."""
    command = ["agentgate", "view", folder.name, "--no-browser", "--port=0"]
    with subprocess.Popen(command, cwd=folder.parent, stdout=subprocess.PIPE, text=True) as viewer:
        address, seconds = viewer.stdout.readline().strip(), []
        try:
            for _ in range(6):
                page, start = browser.new_page(), time.perf_counter()
                page.goto(address, wait_until="commit", timeout=120_000)
                page.wait_for_selector("#case-list a")
                seconds.append(time.perf_counter() - start)
                page.wait_for_load_state(timeout=600_000)
                page.close()
        finally:
            viewer.terminate()
    return seconds[0], statistics.median(seconds[1:])


def main():
    rows = []
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)
        for cases, steps in SIZES:
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch) / "run"
                apart(store_run, folder, cases, steps)
                made = [
                    measured(f"agentgate report run --format {name}", scratch) for name in FORMATS
                ]
                tries = [browse(browser, folder / "report.html") for _ in range(5)]
                seconds = map(statistics.median, zip(*tries, strict=True))
                sizes = [(folder / name).stat().st_size for name in ("cases.jsonl", "report.html")]
                cells = [f"{size / 1e6:.1f} MB" for size in sizes] + made
                cells += [f"{s:.2f} s" for s in (*seconds, *viewed(browser, folder))]
                rows.append([f"{cases:,}", steps, *cells])
    timings = ["make HTML", "Markdown", "CSV", "open", "a case", "search", "view", "again"]
    print(table(["cases", "steps", "record", "page", *timings], rows))


if __name__ == "__main__":
    main()
