import json

import pytest

from pytest_agentgate.cli.main import main


class Command:
    """Runs `agentgate` in the project's folder, in this process."""

    def __init__(self, project, capsys):
        self._project, self._capsys = project, capsys

    def __call__(self, *args, status=0):
        self._capsys.readouterr()
        returned = main([*map(str, args)])
        printed = self._capsys.readouterr()
        assert returned == status, printed.err
        return printed

    def mine(self, rows, *args):
        self._project.write("pairs.jsonl", rows)
        return json.loads(self("mine", "pairs.jsonl", "--json", "--resamples=40", *args).out)


@pytest.fixture
def agentgate(project, capsys):
    return Command(project, capsys)
