"""A user's project in a temporary folder, gated by real pytest runs."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

PRELUDE = "import pytest\nfrom pytest_agentgate import *\n"


@dataclass
class Gated:
    """What one pytest run printed and stored."""

    result: pytest.RunResult
    folder: Path

    @property
    def status(self):
        return self.result.ret

    @property
    def text(self):
        return f"{self.result.stdout.str()}\n{self.result.stderr.str()}"

    @property
    def outcomes(self):
        return {k: v for k, v in self.result.parseoutcomes().items() if k != "warnings"}

    @property
    def run(self):
        return json.loads((self.folder / "run.json").read_bytes())

    @property
    def decision(self):
        """The decision, once it is seen to agree with the exit status."""
        decision = self.run["decision"]
        assert (self.status == 0) == (decision == "pass"), self.text
        return decision

    @property
    def checks(self):
        return {check["name"]: check for check in self.run["checks"]}

    @property
    def cases(self):
        lines = (self.folder / "cases.jsonl").read_bytes().splitlines()
        return {case["id"]: case for case in map(json.loads, lines)}

    @property
    def decisions(self):
        return {name: case["decision"] for name, case in self.cases.items()}

    @property
    def case(self):
        (case,) = self.cases.values()
        return case


class Project:
    def __init__(self, pytester):
        self.pytester = pytester
        self.path = pytester.path
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, content):
        """Text as it is; other data as JSON, or as JSON lines for a .jsonl file."""
        if isinstance(content, str):
            content = textwrap.dedent(content)
        elif name.endswith(".jsonl"):
            content = "".join(json.dumps(row) + "\n" for row in content)
        else:
            content = json.dumps(content)
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, encoding="utf-8")
        return path

    def module(self, source, name="test_gate.py"):
        return self.write(name, PRELUDE + textwrap.dedent(source))

    def gate(self, *args, out="out", process=False):
        """In this process, which is quicker, unless the test needs one of its own."""
        run = self.pytester.runpytest_subprocess if process else self.pytester.runpytest_inprocess
        return Gated(run("--agent-gate", f"--gate-out={out}", *args), self.path / out)

    def start(self, *args, out="out"):
        """A run in the background, for tests that interrupt it."""
        command = [sys.executable, "-m", "pytest", "--agent-gate", f"--gate-out={out}", *args]
        return subprocess.Popen(
            command, cwd=self.path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )

    def command(self, *args):
        """Run `agentgate`."""
        return self.pytester.run(sys.executable, "-m", "pytest_agentgate", *map(str, args))
