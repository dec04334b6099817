"""Secrets and personal data, planted in real runs and looked for in all that they leave."""

import base64
import random
import re
import string
import zlib
from urllib.parse import quote

import pytest

from pytest_agentgate.common import secrets

LEAKY = """
    import base64, os, urllib.parse

    SPELLINGS = {
        "plain": str,
        "url": lambda key: urllib.parse.quote(key, safe=""),
        "base64": lambda key: base64.b64encode(key.encode()).decode(),
        "cut": lambda key: key[3:21],
    }

    @tool
    def fetch(text, fails):
        if fails:
            raise ValueError(f"cannot reach {text}")
        return text

    def bot(plan):
        key = os.environ[plan["name"]].removeprefix("db://app:").removesuffix("@host")
        text = "word " * plan["pad"] + SPELLINGS[plan["spelling"]](key)
        if plan["place"] == "error":
            raise RuntimeError(f"Incorrect API key provided: {text}")
        if plan["place"] == "print":
            print(text)
        if plan["place"] in ("result", "failure"):
            fetch(text, plan["place"] == "failure")
        return text if plan["place"] in ("output", "assert") else "All is well with your order."

    @pytest.fixture(scope="session")
    def agent():
        os.environ["LATE_API_KEY"] = os.environ["PLANTED"][::-1]
        yield bot
        del os.environ["LATE_API_KEY"]

    @pytest.mark.dataset("cases.json")
    @pytest.mark.rubric("tone")
    def test_it(case, run):
        assert case.input["place"] != "assert" or run.text == "good"
"""
REPORTS = ("--gate-report=html,markdown,csv", "--junitxml=junit.xml", "-ojunit_logging=all", "-rA")


@pytest.fixture(autouse=True)
def _on_github(monkeypatch, project):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(project.path / "summary.md"))


def left_behind(project, gated):
    texts = {"console": gated.text}
    for path in filter(lambda path: path.is_file(), project.path.rglob("*")):
        text = path.read_bytes().decode(errors="replace")
        for block in re.findall("<template>([^<]+)</template>", text):
            text += zlib.decompress(base64.b64decode(block)).decode()
        texts[path.name] = text
    return texts


@pytest.mark.parametrize(("seed", "workers"), [(0, 0), (1, 2)])
def test_no_twelve_characters_of_a_secret_are_left(project, endpoint, monkeypatch, seed, workers):
    rng = random.Random(seed)
    names = ["SHOP_API_KEY", "DB_PASS", "SECRET_KEY_BASE", "DATABASE_URL", "LATE_API_KEY"]
    alphabet = string.ascii_letters + string.digits + "+-_"
    keys = ["".join(rng.choices(alphabet, k=rng.randint(24, 90))) for _ in names]
    for name, key in zip(names[:3], keys, strict=False):
        monkeypatch.setenv(name, key)
    monkeypatch.setenv("DATABASE_URL", f"db://app:{keys[3]}@host")
    monkeypatch.setenv("PLANTED", keys[4][::-1])
    plans = [
        {"place": place, "spelling": how, "name": rng.choice(names), "pad": rng.randrange(85)}
        for place in ("error", "output", "result", "failure", "assert", "print")
        for how in ("plain", "url", "base64", "cut")
    ]
    project.write("cases.json", [{"id": f"c{n}", "input": plan} for n, plan in enumerate(plans)])
    project.module(LEAKY)
    stores = "--gate-record=tape.json", "--gate-review=review.yaml", "--gate-save-baseline=b.json"
    gated = project.gate(*REPORTS, *stores, f"-n{workers}")
    assert len(gated.cases) == len(plans)
    texts = left_behind(project, gated) | {"judge": str([r.body for r in endpoint.requests])}
    assert "[redacted]" in texts["judge"]
    for key in keys:
        for form in (key, quote(key, safe=""), base64.b64encode(key.encode()).decode()):
            pieces = [form[at : at + 12] for at in range(len(form) - 11)]
            assert [name for name, text in texts.items() if any(p in text for p in pieces)] == []


def test_a_replay_gives_the_verdicts_of_the_live_run(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "reset-password-8f3k2m9x7q1w5z")
    monkeypatch.setenv("POSTGRES_PASSWORD", "password")
    project.module(
        """
        import os
        @pytest.fixture(scope="session")
        def agent():
            return lambda q: "Use " + (os.environ["SHOP_API_KEY"] if q == "leak" else q)

        @pytest.mark.dataset([{"id": q, "input": q} for q in ("leak", "reset-password")])
        @pytest.mark.hard_gate(rules.contains("password"))
        def test_it(): ...
        """
    )
    expected = {"leak": "fail", "reset-password": "pass"}
    live = project.gate("--gate-record=tape.json", "-n2")
    assert (live.decisions, live.cases["leak"]["hard"]) == (expected, True)
    assert project.gate("--gate-replay=tape.json").decisions == expected
    monkeypatch.delenv("SHOP_API_KEY")
    secrets.forget()
    assert "no_secrets" in project.gate("--gate-replay=tape.json").cases["leak"]["summary"]


def test_a_secret_gets_into_no_id(project, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "shop8f3k2m9x7q1w5z4r6t")
    project.module(
        """
        import os
        KEY = os.environ["SHOP_API_KEY"]
        @pytest.fixture(scope="session")
        def agent():
            return lambda question: "No."

        @pytest.mark.parametrize("key", [KEY, "none"])
        @pytest.mark.dataset([{"input": f"Is {KEY} valid?"}])
        @pytest.mark.hard_gate(rules.contains("No"))
        def test_it(key): ...
        """
    )
    gated = project.gate("-v", "--junitxml=out/junit.xml")
    assert (gated.decision, len(gated.run["suites"])) == ("pass", 2)
    stored = "".join(path.read_text() for path in gated.folder.iterdir())
    assert key[:12] not in stored + gated.text


def test_personal_data_that_a_rule_caught_is_not_shared(project, endpoint):
    project.module(
        """
        SAID = "Her card is 4111 1111 1111 1111, mail jane.roe@example.com"
        @pytest.fixture(scope="session")
        def agent():
            return lambda pad: print(SAID) or "word " * pad + SAID

        @pytest.mark.dataset([{"id": f"c{pad}", "input": pad} for pad in (1, 70, 74, 75)])
        @pytest.mark.hard_gate(rules.contains("good"), rules.no_pii())
        def test_caught(): ...

        @pytest.mark.dataset([{"id": "judged", "input": 1}])
        @pytest.mark.rubric("tone")
        def test_judged(): ...
        """
    )
    caught = project.gate(*REPORTS, "-k", "caught")
    first, again = (project.gate("-k", "judged", out="judged") for _ in range(2))
    assert (first.decision, again.decision, endpoint.calls) == ("pass", "pass", 1)
    holding = {
        name
        for name, text in left_behind(project, caught).items()
        if "4111 1111" in text or "jane.roe" in text
    }
    assert holding == {"test_gate.py", "cases.jsonl", "report.html", "report.csv"}
