"""`agentgate watch`: takes traces in, grades them, and says how the agent is doing."""

import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_agentgate.common.errors import BudgetSpent, StopRun, UsageError
from pytest_agentgate.common.jsonio import digest
from pytest_agentgate.common.secrets import safe_json
from pytest_agentgate.common.settings import WORK_FOLDER
from pytest_agentgate.common.storage import now, unwritable, work_folder, write_json
from pytest_agentgate.common.text import counted, listed, percent
from pytest_agentgate.engine.messages import Assignment
from pytest_agentgate.extras.watch.grader import DECISIONS, Grader
from pytest_agentgate.extras.watch.rolling import Alert, Figures
from pytest_agentgate.extras.watch.store import FORMAT, Store
from pytest_agentgate.extras.watch.tailing import Tailer
from pytest_agentgate.inputs.limits import MB
from pytest_agentgate.model.usage import Usage
from pytest_agentgate.traffic.task import Task

if TYPE_CHECKING:
    from pytest_agentgate.extras.watch.receiver import Receiver

WATCH_FOLDER = WORK_FOLDER / "watch"
STATUS, ALERTS = "status.json", "alerts.jsonl"
_BATCH = 1000
_IDLE_SECONDS = 0.2
_COMMAND_SECONDS = 30
_LONGEST_PAUSE = 300


@dataclass(frozen=True)
class WatchOptions:
    state: Path | None = None
    listen: str | None = None
    once: bool = False
    report_every: float = 10
    on_alert: list[str] = field(default_factory=list)
    fresh_figures: bool = False


@dataclass(slots=True)
class Status:
    format: int
    suite: str
    folder: Path
    updated: str
    listening: str | None
    graded: int
    waiting: int
    counts: dict[str, int]
    rolling: Figures
    alerts: list[Alert]
    # These two are of this process alone.
    repeated_or_late: int
    usage: Usage


class Watcher:
    def __init__(self, task: Task, options: WatchOptions, say: Callable[[str], None]) -> None:
        # Set from a signal's handler.
        self.stopping = False
        self._task, self._options, self._say = task, options, say
        self._receiver: Receiver | None = None
        self._tailer: Tailer | None = None
        self._reported, self._last_line = 0.0, ""
        self._pause = self._paused_until = 0.0
        self._doubted = False

    def run(self) -> Status:
        """Until it is stopped or, with `once`, until nothing is left to read and grade."""
        with ExitStack() as stack:
            # It monitors and decides nothing, so it keeps no run's folder.
            self._session = stack.enter_context(self._task.session(Assignment()))
            self._suite = self._task.suite_for_traces(self._session)
            self._store = stack.enter_context(closing(Store(self._folder())))
            self._grader = Grader(
                self._task, self._suite, self._store, fresh_figures=self._options.fresh_figures
            )
            self._open_sources(stack)
            try:
                while self._go_on():
                    if not self._step():
                        if self._options.once:
                            break
                        time.sleep(_IDLE_SECONDS)
            finally:
                self._announce()
                status = self._write_status()
        return status

    def _folder(self) -> Path:
        if self._options.state:
            return self._options.state.resolve()
        try:
            folder = work_folder(self._task.settings.root / WATCH_FOLDER)
        except OSError as error:
            raise unwritable(WATCH_FOLDER, error) from None
        # Suites in two folders may share a name, and must not share a place.
        in_root = self._task.path.parent == self._task.settings.root
        suffix = "" if in_root else f"-{digest(self._suite.name)[:6]}"
        return folder / f"{self._task.file.name}{suffix}"

    def _open_sources(self, stack: ExitStack) -> None:
        task, options = self._task, self._options
        if not options.once:
            self._store.restart_clocks()
        if task.online.traces:
            self._tailer = Tailer(task.traces, task.traces_base, self._store)
            if missing := listed(self._tailer.unmatched()):
                if options.once:
                    raise UsageError(f"no file matches {missing}; correct the path")
                self._say(f"waiting for a file to match {missing}")
        if options.listen or not (task.online.traces or options.once):
            from pytest_agentgate.extras.watch.receiver import Receiver, address_of

            address = address_of(options.listen or "4318")
            self._receiver = stack.enter_context(closing(Receiver(self._store, task.online)))
            self._receiver.start(*address)
            self._say(f"listening on {self._receiver.url}")
        self._say(f"results go to {self._store.folder}")

    def _step(self) -> bool:
        """Returns whether there was anything to do."""
        online, once = self._task.online, self._options.once
        has_room = self._store.waiting_bytes < online.max_queue_mb * MB
        # Reading comes first, so that a trace is not graded while more of it lies unread.
        if self._tailer and has_room and self._tailer.poll():
            return True
        if time.monotonic() < self._paused_until:
            return False
        batch = self._store.ripe(0 if once else online.settle, online.trace_timeout, _BATCH)
        if not batch:
            return False
        try:
            self._grader.grade(self._session, batch, self._go_on)
            self._pause = 0
            self._check_filters()
        except StopRun as stop:
            if once or isinstance(stop, BudgetSpent) or not self._grader.graded_now:
                raise
            self._wait_for_judge(stop)
        return True

    def _check_filters(self) -> None:
        """Only a warning here, since the field may be a rare one."""
        try:
            self._grader.selection.check_names()
        except UsageError as doubt:
            if not self._doubted:
                self._say(f"so far {doubt}")
            self._doubted = True

    def _wait_for_judge(self, stop: StopRun) -> None:
        """An outage must not close the receiver."""
        self._pause = min(2 * self._pause or 2, _LONGEST_PAUSE)
        self._paused_until = time.monotonic() + self._pause
        self._say(f"grading pauses for {self._pause:g} s, and traces wait: {stop}")
        self._session.engine.reconnect()

    def _go_on(self) -> bool:
        self._announce()
        if time.monotonic() - self._reported >= self._options.report_every:
            self._store.forget_graded(self._task.online.trace_timeout)
            status = self._write_status()
            while self._receiver and self._receiver.refusals:
                code, message = self._receiver.refusals.popitem()
                what = "part of a request" if code == 200 else f"a request with {code}"
                self._say(f"refused {what}: {message}")
            if (line := status_line(status)) != self._last_line and not self._options.once:
                self._say(f"{status.updated} {line}")
            self._reported, self._last_line = time.monotonic(), line
        return not (self.stopping or self._grader.at_limit)

    def _announce(self) -> None:
        alerts, path = self._grader.alerts, self._store.folder / ALERTS
        while alerts:
            alert = alerts[0]
            line = safe_json({"format": FORMAT, "suite": self._suite.name, **asdict(alert)}) + "\n"
            self._say(f"{'ALERT' if alert.state == 'firing' else 'resolved'}: {alert.message}")
            try:
                with path.open("ab") as file:
                    file.write(line.encode())
            except OSError as error:
                raise unwritable(path, error) from None
            if command := self._options.on_alert:
                self._run_command(command, line)
            del alerts[0]
            self._store.note(alerts=alerts)

    def _run_command(self, command: list[str], line: str) -> None:
        try:
            subprocess.run(
                command,
                input=line.encode(),
                stdout=subprocess.DEVNULL,
                timeout=_COMMAND_SECONDS,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            self._say(f"the --on-alert command failed: {error}")

    def _write_status(self) -> Status:
        counts, rolling = self._grader.counts, self._grader.rolling
        status = Status(
            FORMAT,
            self._suite.name,
            self._store.folder,
            now(),
            self._receiver.url if self._receiver else None,
            sum(counts[decision] for decision in DECISIONS),
            self._store.waiting(),
            dict.fromkeys(DECISIONS, 0) | dict(+counts),
            rolling.figures(self._task.online),
            list(rolling.firing.values()),
            self._store.ignored,
            self._session.engine.meter.total,
        )
        write_json(self._store.folder / STATUS, status)
        return status


def status_line(status: Status) -> str:
    rolling, counts = status.rolling, status.counts
    tally = {**counts, "waiting": status.waiting, "repeated_or_late": status.repeated_or_late}
    parts = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in tally.items() if n)
    line = f"{counted(status.graded, 'trace')} graded"
    if parts:
        line += f" ({parts})"
    if not rolling.traces:
        return line
    drift = "-" if rolling.drift is None else f"{rolling.drift:.2f}"
    return (
        f"{line}; last {rolling.traces:,}: pass rate {percent(rolling.pass_rate)}, tool errors "
        f"{percent(rolling.tool_error_rate)}, judge confidence "
        f"{percent(rolling.judge_confidence)}, drift {drift}"
    )
