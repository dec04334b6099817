import json
import re
import shlex
import shutil
from pathlib import Path

from pytest_agentgate.cli.main import main

EXAMPLE = Path(__file__).parents[2] / "example_project" / "rollout"


def test_the_story_goes_as_its_readme_tells_it(tmp_path, monkeypatch, capsys):
    for path in [EXAMPLE / "plan.yaml", *EXAMPLE.glob("*.csv")]:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    commands = re.findall(
        r"(?m)^agentgate (.+?)(?:  +# (\w+).*)?$", (EXAMPLE / "README.md").read_text()
    )
    assert len(commands) == 7
    for command, decision in commands:
        status = main([*shlex.split(command), "--json"])
        result = json.loads(capsys.readouterr().out)
        assert result["decision"] == decision if decision else status == 0
    assert Path("traffic.txt").read_text() == "treatment=0"
    assert Path("pairs.jsonl").read_text().count("\n") > 10
