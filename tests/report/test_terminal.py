"""A red build shows each cause once, in the agent's own words; a green one is a few lines."""

import shlex
import xml.etree.ElementTree as ET

import pytest

from pytest_agentgate.plugin import progress

BOT = """
    import os
    from pytest_agentgate import tool

    @tool
    def refund(order, amount):
        return "done"

    def answer(order):
        amount = 80 if os.path.exists("broken") and order < 40 else 60
        refund(order, amount)
        return f"I have refunded {amount}."
"""
SUITE = {
    "dataset": [{"id": f"o{n}", "input": n} for n in range(50)],
    "agent": "bot:answer",
    "soft_gate": [{"in_range": {"max": 60, "field": "amount", "tool": "refund"}}],
}


@pytest.fixture
def shop(project):
    project.write("bot.py", BOT)
    project.write("gate_shop.yaml", SUITE)
    green = project.gate("--gate-repeat=3", "--gate-save-baseline=b.json")
    assert green.decision == "pass"
    assert len(green.result.outlines) <= 15
    project.write("broken", "")
    return project


@pytest.mark.parametrize("options", [(), ("-n2",)])
def test_forty_regressions_with_one_cause_are_shown_once(shop, monkeypatch, options):
    monkeypatch.setenv("CI", "true")
    red = shop.gate("--gate-baseline=b.json", "--junitxml=junit.xml", *options)
    assert red.decision == "block"
    assert len(red.result.outlines) <= 60
    assert red.outcomes == {"failed": 41, "passed": 10}
    red.result.stdout.fnmatch_lines(
        [
            "output:   I have refunded 80.",
            'before:   "I have refunded 60." after refund(*60})',
            "same cause: 39 more cases*",
            "next: agentgate view out",
        ]
    )
    assert red.text.count("same cause") == 1
    assert red.text.count("] linux --") <= 1
    suite = ET.parse(shop.path / "junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.get("skipped")) == ("41", "0")
    assert len(suite.findall("testcase/failure")) == 41


def test_the_command_that_verifies_a_fix_passes_only_after_one(shop):
    shop.write("gate_shop.yaml", SUITE | {"gate": {"min_pass_rate": 0.1}})
    (group,) = shop.gate("--gate-baseline=b.json").run["diagnosis"]
    verify = shlex.split(group["command"])[2:]
    assert shop.gate(*verify).decision == "block"
    (shop.path / "broken").unlink()
    assert shop.gate(*verify).decision == "pass"


def test_that_command_keeps_the_options_that_made_the_cases_fail(shop):
    (group,) = shop.gate("--gate-repeat=2", "--gate-report=csv").run["diagnosis"]
    options = [word for word in shlex.split(group["command"]) if word.startswith("--gate-")]
    assert options == ["--gate-repeat=2"]


def test_verbosity_adds_each_case_and_the_tables_and_then_transcripts(shop):
    verbose = shop.gate("--gate-baseline=b.json", "-v").text
    assert verbose.count("output:   I have refunded 80.") >= 40
    assert "95% interval" in verbose
    assert "transcript of trial" not in verbose
    assert "1 tool: refund(" in shop.gate("--gate-baseline=b.json", "-vv").text


def test_eval_shows_the_same_example(shop):
    red = shop.command("eval", "gate_shop.yaml", "--baseline=b.json")
    assert len(red.outlines) <= 30
    red.stdout.fnmatch_lines(['before:   "I have refunded 60."*', "same cause: 39 more cases*"])


def test_a_long_run_shows_its_progress(shop, monkeypatch):
    monkeypatch.setattr(progress, "_FIRST", 0)
    assert "agent gate: 20 of 50 cases; 20 agent calls" in shop.gate().text
