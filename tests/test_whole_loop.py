"""The loop in Chinese, as the example's README tells it: no file is edited between commands."""

import json
import re
import shlex
import shutil
from pathlib import Path

import yaml

from pytest_agentgate.cli.main import main

EXAMPLE = Path(__file__).parent.parent / "example_project" / "chinese"
COMMAND = re.compile(
    r"(?m)^(?:SHOP_FAULT=(\w+) )?(pytest --agent-gate|agentgate) (.+?)(?:  # (\w+))?$"
)


def test_a_mined_rubric_blocks_a_promoted_bad_case(project, monkeypatch, capsys):
    made = (EXAMPLE / ".gitignore").read_text("utf-8").split()
    ignored = shutil.ignore_patterns(".*", "__pycache__", *made)
    shutil.copytree(EXAMPLE, project.path, dirs_exist_ok=True, ignore=ignored)
    results, gates = {}, []
    for fault, program, line, decision in COMMAND.findall(
        (EXAMPLE / "README.md").read_text("utf-8")
    ):
        monkeypatch.setenv("SHOP_FAULT", fault)
        words = shlex.split(line)
        if program == "agentgate":
            capsys.readouterr()
            status = main([*words, "--json"])
            printed = capsys.readouterr()
            assert status == (1 if decision == "block" else 0), printed
            results[words[0]] = json.loads(printed.out)
        else:
            gates.append(project.gate(*words, out=f"out{len(gates)}"))
            assert gates[-1].decision == decision, gates[-1].text

    assert list(results) == ["converge", "canary", "eval", "promote", "pairs", "mine"]
    canary, pairs, mined = results["canary"], results["pairs"], results["mine"]
    assert [day["day"][-2:] for day in canary["days"]] == ["09", "12", "13"]
    assert [event["name"] for event in canary["events"]] == ["双11"]
    items = [row["input"]["item"] for row in pairs["rows"]]
    assert len(set(items)) == len(items) and set(items) <= set(results["converge"]["clean_set"])

    bad_cases = (project.path / "坏例.yaml").read_text("utf-8")
    promoted = {row["id"] for row in yaml.safe_load(bad_cases)}
    assert promoted == {"bad-线上200", "bad-线上206"} and "13800138" not in bad_cases
    assert mined["bad_cases"].keys() == promoted and all(mined["bad_cases"].values())
    for criterion in mined["rubric"]["criteria"]:
        assert (criterion["layer"], "理由" in criterion["description"]) == ("reasoning", False)
    blocked = gates[-2]
    assert {name for name, case in blocked.cases.items() if case["decision"] != "pass"} == promoted
    assert [group["cause"] for group in blocked.run["diagnosis"]] == ["reasoning"]

    flat = {"source": "线上记录.csv", "recorded": True, "fields": {"output": ["补贴率", "理由"]}}
    project.write("gate_flat.yaml", {"dataset": flat, "rubric": "挖掘.yaml"})
    decisions = project.gate("gate_flat.yaml").decisions
    assert {name for name in decisions if decisions[name] != "pass"} == {"线上200", "线上206"}
