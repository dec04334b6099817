"""Carries assignments to xdist's workers, and results back, as plain JSON."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.storage import load
from pytest_agentgate.engine.messages import CaseResult
from pytest_agentgate.model.record import RunEvents
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.collected import KEY, Collected
from pytest_agentgate.plugin.decider import Decider
from pytest_agentgate.plugin.runner import Runner
from pytest_agentgate.store.plans import check_resumable
from pytest_agentgate.store.run_folder import parse_case

T = TypeVar("T")
_WIRE = f"{KEY}_json"


def received(shape: type[T], text: str) -> T:
    return load(shape, json.loads(text), "a message between xdist's processes")


class Controller:
    def __init__(self, config: pytest.Config, decider: Decider) -> None:
        mode = config.getoption("dist")
        if mode == "each":
            raise UsageError("--dist each would pay for every case on every worker; use -n N")
        self._config, self._decider = config, decider
        self._fixed_lanes = mode == "load"
        self._lanes: dict[Any, int] = {}
        self._vacant: list[int] = []
        self._closed = 0
        decider.workers_events = self._unreported
        settings = decider.log.settings
        self._assignment = replace(
            decider.session.assignment,
            # Paths are each machine's own, and headers may hold keys.
            settings={
                name: value
                for name, value in settings.model_dump(exclude={"judge_headers"}).items()
                if not isinstance(value, Path) or name in ("record", "replay", "regrade")
            },
            fixed_lane=self._fixed_lanes,
        )
        if not self._fixed_lanes:
            decider.log.events.notes.append(
                f"under --dist {mode} each worker ran one case at a time; plain -n N looks ahead"
            )

    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._assignment.lanes = len(specs)
        self._vacant = list(range(len(specs)))

    def pytest_configure_node(self, node: Any) -> None:
        self._lanes[node] = self._assignment.lane = self._vacant.pop(0)
        compat.worker_input(node)[KEY] = dumps(self._assignment)

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if not self._fixed_lanes:
            return None
        may_stop = config.getoption("maxfail") or self._decider.log.settings.early_stop
        return compat.lane_scheduler(config, log, self._lanes, batch=3 if may_stop else 32)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error is not None:
            self._vacant.append(self._lanes[node])
        elif parts := compat.worker_output(node).pop(KEY, None):
            self._take(parts)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if parts := vars(report).pop(_WIRE, None):
            self._take(parts)

    def _take(self, parts: dict[str, str]) -> None:
        if "collected" in parts:
            self._decider.begin(received(Collected, parts["collected"]))
        if "result" in parts:
            result, line = received(CaseResult, parts["result"]), parts.get("case")
            self._decider.take(replace(result, case=parse_case(line) if line else None), line)
        if "closing" in parts:
            self._decider.log.events.absorb(received(RunEvents, parts["closing"]))
            self._closed += 1

    def _unreported(self) -> RunEvents:
        """A worker tells of the calls for its unfinished cases only when it ends in order."""
        note = "more calls may have been paid for than are counted: a worker was cut off"
        return RunEvents(notes=[note] if self._closed < len(self._lanes) else [])


class Worker:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._assignment = runner, runner.session.assignment
        self._unsent: dict[str, str] = {}

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        collected = self._runner.plan(session.items)
        self._unsent["collected"] = dumps(collected)
        if earlier := self._assignment.earlier:
            try:
                check_resumable(earlier, replace(earlier, suites=collected.suites))
            except UsageError:
                # The controller refuses for the same reason, and nothing is paid for meanwhile.
                session.items.clear()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        parts, self._unsent = self._unsent, {}
        if result := vars(report).pop(KEY, None):
            parts["result"] = safe_json(replace(result, case=None))
            if result.case:
                parts["case"] = safe_json(result.case)
        if parts:
            setattr(report, _WIRE, parts)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        output = compat.worker_output(session.config)
        output[KEY] = self._unsent | {"closing": safe_json(self._runner.session.stop_work())}
