"""`--gate-dry-run`: what the selected cases would cost."""

from collections import defaultdict

import pytest

from pytest_agentgate.common.settings import Settings
from pytest_agentgate.engine.estimate import estimate
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.plugin.collection import GATED, GatedCase
from pytest_agentgate.plugin.lookahead import is_skipped
from pytest_agentgate.report.tables import table
from pytest_agentgate.report.terminal import spending


class DryRun:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_item: defaultdict[str, list[GatedCase]] = defaultdict(list)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        for item in session.items:
            if GATED in item.stash and not is_skipped(item):
                self._by_item[item.stash[GATED].suite.name].append(item.stash[GATED])
        return True

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        rows, total = [], Usage()
        for name, by_item in self._by_item.items():
            usage = estimate(by_item[0].suite, [gated.case for gated in by_item], self._settings)
            total.add(usage)
            judge_tokens = usage.prompt_tokens + usage.completion_tokens
            counts = (len(by_item), usage.agent_calls, usage.model_calls, usage.calls, judge_tokens)
            rows.append([name, *(f"{count:,}" for count in counts)])
            if usage.agent_calls and not usage.model_calls:
                # Only a reuse store tells how many calls an agent makes.
                rows[-1][3] = "unknown"
        terminalreporter.section("agent gate: dry run")
        headers = ["suite", "cases", "agent calls", "model calls", "judge calls", "judge tokens"]
        terminalreporter.write_line(table(headers, rows))
        terminalreporter.write_line(
            f"estimate, if nothing is cached or reused: {spending(total) or 'no calls'}"
        )
        terminalreporter.write_line("nothing was called, and nothing was decided")
