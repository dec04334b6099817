import sys

import pytest

from pytest_agentgate.common.command_line import join_command, split_command
from pytest_agentgate.release.rollout_plan import Rollback


def test_a_rollback_command_keeps_its_backslashes_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    line = r'python scripts\rollback.py "C:\My Flags\a#1.json" \\server\share'
    words = ["python", r"scripts\rollback.py", r"C:\My Flags\a#1.json", r"\\server\share"]
    assert Rollback(command=line).command == words


@pytest.mark.parametrize(("platform", "quote"), [("win32", '"'), ("linux", "'")])
def test_a_printed_command_is_quoted_for_the_platform(monkeypatch, platform, quote):
    monkeypatch.setattr(sys, "platform", platform)
    words = ["pytest", "-k", "退款 or refund"]
    assert join_command(words) == f"pytest -k {quote}退款 or refund{quote}"
    assert split_command(join_command(words)) == words
