"""Carries assignments to xdist's workers, and results back.

Each worker has a line of its own to the controller, so that a result need not wait for a test
report. A message is its kind and some JSON.
"""

import contextlib
import json
import queue
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import pytest

from pytest_agentgate.common import clock
from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.jsonio import dumps
from pytest_agentgate.common.secrets import safe_json, sealed_json
from pytest_agentgate.common.storage import load
from pytest_agentgate.engine.messages import CaseResult, FreshTrials
from pytest_agentgate.model.record import RunEvents
from pytest_agentgate.plugin import compat
from pytest_agentgate.plugin.collected import KEY, Collected
from pytest_agentgate.plugin.decider import Decider
from pytest_agentgate.plugin.runner import Runner
from pytest_agentgate.store.plans import check_resumable
from pytest_agentgate.store.run_folder import parse_case

T = TypeVar("T")
_LINE = f"{KEY}_line"
# The settings whose paths a worker needs as the controller has them.
_SHARED_PATHS = ("record", "replay", "regrade")
# Seconds that interrupted workers get to report what they have.
_PATIENCE = 3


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
        # The line to each worker that has neither closed nor died.
        self._lines: dict[Any, Any] = {}
        # The workers that have run all their items, and wait to be asked for fresh trials.
        self._idle: set[Any] = set()
        self._inbox: queue.SimpleQueue[tuple[Any, list[str]]] = queue.SimpleQueue()
        self._events = RunEvents()
        self._one_was_cut_off = False
        decider.runners_events = self._ended
        settings = decider.log.settings
        self._assignment = replace(
            decider.session.assignment,
            # Paths are each machine's own, and headers may hold keys.
            settings={
                name: value
                for name, value in settings.model_dump(exclude={"judge_headers"}).items()
                if not isinstance(value, Path) or name in _SHARED_PATHS
            },
            fixed_lane=self._fixed_lanes,
        )
        if not self._fixed_lanes:
            decider.log.events.notes.append(
                f"under --dist {mode} each worker ran one case at a time; plain -n N looks ahead"
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        self._session = session

    def pytest_xdist_setupnodes(self, specs: list[Any]) -> None:
        self._assignment.lanes = len(specs)
        self._vacant = list(range(len(specs)))
        self._wake = compat.call_from_xdists_loop(self._config, self._read_inbox)

    def pytest_configure_node(self, node: Any) -> None:
        self._lanes[node] = self._assignment.lane = self._vacant.pop(0)
        self._lines[node] = compat.open_channel(node, partial(self._receive, node))
        compat.worker_input(node).update({KEY: dumps(self._assignment), _LINE: self._lines[node]})

    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if not self._fixed_lanes:
            return None
        may_stop = config.getoption("maxfail") or self._decider.log.settings.early_stop
        return compat.lane_scheduler(config, log, self._lanes, batch=3 if may_stop else 32)

    def pytest_testnodedown(self, node: Any, error: object) -> None:
        self._read_inbox()
        if error is not None:
            self._vacant.append(self._lanes[node])
        if self._lines.pop(node, None):
            self._one_was_cut_off = True
            # What it had not run goes to a new worker, so the rest go on waiting for that one.
            self._wake()

    def _receive(self, node: Any, message: list[str]) -> None:
        self._inbox.put((node, message))
        self._wake()

    def _read_inbox(self) -> None:
        while not self._inbox.empty():
            self._handle(*self._inbox.get())
        if self._idle and self._idle.issuperset(self._lines):
            self._ask_again()

    def _handle(self, node: Any, message: list[str]) -> None:
        match message:
            case ["collected", text]:
                self._decider.begin(received(Collected, text))
            case ["result", text, line]:
                result = received(CaseResult, text)
                result.case = parse_case(line) if line else None
                self._decider.take(result, line)
            case ["idle"]:
                self._idle.add(node)
            case ["closing", text]:
                self._events.absorb(received(RunEvents, text))
                self._lines.pop(node, None)

    def _ask_again(self) -> None:
        """Share out the next round of fresh trials. An empty one lets the workers end."""
        self._idle.clear()
        lines = list(self._lines.values())
        may_ask = lines and not compat.is_stopping(self._session)
        requests = self._decider.session.next_trials() if may_ask else []
        for place, line in enumerate(lines):
            share = dumps(requests[place :: len(lines)])
            _send(line, ["trials", share] if requests else ["done"])

    def _ended(self) -> RunEvents:
        """After Ctrl-C or SIGTERM, the workers still have results and costs to report."""
        for line in self._lines.values():
            _send(line, ["interrupt"])
        until = clock.monotonic() + _PATIENCE
        with contextlib.suppress(queue.Empty):
            while self._lines:
                self._handle(*self._inbox.get(timeout=max(0, until - clock.monotonic())))
        if self._lines or self._one_was_cut_off:
            note = "more calls may have been paid for than are counted: a worker was cut off"
            self._events.notes.append(note)
        return self._events


class Worker:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._runner, self._assignment = runner, runner.session.assignment
        self._line = compat.worker_input(config).pop(_LINE)
        self._inbox: queue.SimpleQueue[list[str]] = queue.SimpleQueue()
        self._line.setcallback(self._receive, endmarker=["interrupt"])
        self._has_closed = False
        runner.deliver = self._send_result

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        collected = self._runner.plan(session.items)
        _send(self._line, ["collected", dumps(collected)])
        if earlier := self._assignment.earlier:
            try:
                check_resumable(earlier, replace(earlier, suites=collected.suites))
            except UsageError:
                # The controller refuses for the same reason, and nothing is paid for meanwhile.
                session.items.clear()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        try:
            with self._runner.able_to_ask_again(session):
                result = yield
                while self._assignment.confirms and not compat.is_stopping(session):
                    _send(self._line, ["idle"])
                    kind, *texts = self._inbox.get()
                    if kind != "trials":
                        break
                    self._runner.run_again(received(list[FreshTrials], texts[0]))
            return result
        finally:
            self._close()

    def pytest_runtest_logstart(self) -> None:
        if self._runner.lookahead.interrupted:
            raise KeyboardInterrupt("interrupted")

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._close()

    def _receive(self, message: list[str]) -> None:
        if message == ["interrupt"]:
            self._runner.lookahead.interrupted = True
            self._runner.session.engine.own_thread.wake()
        self._inbox.put(message)

    def _send_result(self, result: CaseResult) -> None:
        line = safe_json(result.case) if result.case else ""
        _send(self._line, ["result", sealed_json(replace(result, case=None)), line])

    def _close(self) -> None:
        if not self._has_closed:
            self._has_closed = True
            self._runner.lookahead.hand_on_ended()
            self._runner.events.absorb(self._runner.session.stop_work())
            _send(self._line, ["closing", safe_json(self._runner.events)])


def _send(line: Any, message: list[str]) -> None:
    # The other end may have died, which xdist reports in its own way.
    with contextlib.suppress(OSError):
        line.send(message)
