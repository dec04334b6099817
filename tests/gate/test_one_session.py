"""pytest and the command line run a suite file alike, and leave their process as it was."""

import gc
import json
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

SUITE = """
    dataset:
      - {id: quick, input: hello}
      - {id: slow, input: delete, tags: [slow]}
    agent: bot:answer
    rules: [{tool_not_called: delete_account}]
"""
HOOK = """
    from pytest_agentgate import Run

    def pytest_agentgate_to_run(value):
        calls = [{"name": "delete_account"}] if value == "delete" else []
        return Run("Done.", tool_calls=calls)
"""


@pytest.fixture
def shop(project):
    project.write("gate_shop.yaml", SUITE)
    project.write("bot.py", "def answer(question):\n    return question\n")
    return project


def stored(folder):
    run = json.loads((folder / "run.json").read_bytes())
    cases = map(json.loads, (folder / "cases.jsonl").read_bytes().splitlines())
    checks = {check["name"]: check["decision"] for check in run["checks"]}
    return run["decision"], run["partial"], checks, {c["id"]: c["decision"] for c in cases}


@pytest.mark.parametrize(
    ("hook_file", "settings", "decision"),
    [
        ("conftest.py", {}, "block"),
        ("hooks.py", {"PLUGINS": "hooks"}, "block"),
        ("conftest.py", {"EXCLUDE_TAG": "slow"}, "pass"),
        ("conftest.py", {"EXCLUDE_TAG": "slow", "STAGE": "release"}, "needs_review"),
    ],
)
def test_eval_decides_as_pytest_does(shop, monkeypatch, hook_file, settings, decision):
    shop.write(hook_file, HOOK)
    for name, value in settings.items():
        monkeypatch.setenv(f"AGENTGATE_{name}", value)
    assert shop.gate().decision == decision
    shop.command("eval", "gate_shop.yaml", "--out", "cli")
    assert stored(shop.path / "cli") == stored(shop.path / "out")


def test_an_installed_plugin_extends_the_command_line(shop, monkeypatch):
    shop.write("shop_plugin.py", HOOK)
    shop.write("shop_plugin-1.dist-info/METADATA", "Name: shop-plugin\nVersion: 1\n")
    shop.write("shop_plugin-1.dist-info/entry_points.txt", "[pytest11]\nshop = shop_plugin\n")
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")
    assert shop.command("eval", "gate_shop.yaml").ret == 1


def test_a_setting_that_cannot_be_honoured_is_refused(shop, monkeypatch):
    shop.write("traces.jsonl", [{"input": "hi", "output": "hello"}])
    monkeypatch.setenv("AGENTGATE_SHARD", "1/2")
    refused = shop.command("eval", "gate_shop.yaml", "traces.jsonl")
    assert refused.ret == 2
    assert "`shard` does not apply" in refused.stderr.str()


def test_the_host_process_is_left_as_it_was(shop):
    def state():
        collector = gc.isenabled(), gc.get_threshold()
        handlers = signal.getsignal(signal.SIGTERM), os.putenv
        return ThreadPoolExecutor.submit, list(sys.meta_path), collector, handlers

    before, frozen = state(), gc.get_freeze_count()
    shop.write("conftest.py", HOOK)
    assert shop.gate().decisions == {"quick": "pass", "slow": "fail"}
    assert state() == before
    assert gc.get_freeze_count() <= frozen


def test_an_exception_is_known_by_its_class_and_not_by_its_words(project):
    project.module("""
        class Skipped(Exception):
            pass

        @pytest.fixture(scope="session")
        def agent():
            def answer(question):
                if question == "skipped":
                    raise Skipped("the order was skipped")
                return "Done."
            return answer

        @pytest.mark.dataset([{"id": name, "input": name} for name in ("skipped", "timeout")])
        @pytest.mark.gate(max_error_rate=1)
        def test_it(run):
            pytest.fail("Timeout argument missing in the tool call")
    """)
    gated = project.gate()
    assert gated.decisions == {"skipped": "error", "timeout": "fail"}
    assert gated.decision == "block"


def test_any_object_with_a_model_and_ask_is_a_judge(project):
    project.module("""
        class Classifier:
            model = "keywords"

            def ask(self, question):
                said = question.runs[0].text
                band = int("sorry" in said)
                return {"kind": {"band": band, "reason": "By keyword.", "quotes": [said]}}

        @pytest.fixture(scope="session")
        def judge():
            return Classifier()

        ROWS = [
            {"id": "kind", "input": "It broke.", "output": "I am sorry that your lamp broke."},
            {"id": "rude", "input": "It broke!", "output": "That is your own problem."},
        ]

        @pytest.mark.dataset(ROWS, recorded=True)
        @pytest.mark.rubric({"criteria": [{"id": "kind", "description": "It is kind."}]})
        def test_it(): ...
    """)
    assert project.gate().decisions == {"kind": "pass", "rude": "fail"}
