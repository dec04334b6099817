"""Says how far a long run has come, and what it has cost so far."""

from contextlib import nullcontext

import pytest

from pytest_agentgate.common import clock
from pytest_agentgate.engine.messages import CaseResult
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.report.terminal import spending

# Seconds before the first line and between lines. The gap grows, so that a CI log stays short.
_FIRST, _LONGEST = 15, 120


class Progress:
    def __init__(self, config: pytest.Config, total: int) -> None:
        self._config, self._total = config, total
        self._usage, self._fresh = Usage(), 0
        self._graded: set[tuple[str, str]] = set()
        self._gap = float(_FIRST)
        self._due = clock.monotonic() + self._gap

    def note(self, result: CaseResult) -> None:
        if (case := result.case) is None:
            return
        if result.stage == "fresh":
            self._fresh += len(case.trials)
        elif (case.suite, case.id) in self._graded:
            return
        self._graded.add((case.suite, case.id))
        self._usage.add(case.usage)
        if clock.monotonic() >= self._due:
            self._gap = min(_LONGEST, self._gap * 1.5)
            self._due = clock.monotonic() + self._gap
            self._show()

    def _show(self) -> None:
        parts = [f"{len(self._graded):,} of {self._total:,} cases"]
        if self._fresh:
            parts.append(f"{self._fresh:,} fresh trials to confirm")
        if paid := spending(self._usage):
            parts.append(paid)
        plugin = self._config.pluginmanager.get_plugin
        terminal, capture = plugin("terminalreporter"), plugin("capturemanager")
        if terminal:
            with capture.global_and_fixture_disabled() if capture else nullcontext():
                terminal.write(f"\nagent gate: {'; '.join(parts)}\n", flush=True)
