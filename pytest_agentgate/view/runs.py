"""The runs in one folder: their list, and each one's page."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, islice
from pathlib import Path
from threading import Lock

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.heap import collector_paused, mark_as_old
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.decision.regression import compare
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.run_files import PLAN, RUN_FILES
from pytest_agentgate.report.case_views import CaseViews
from pytest_agentgate.report.html import served_report
from pytest_agentgate.report.stored import StoredRun
from pytest_agentgate.store.run_folder import pooled_baseline, read_results

# A large run's page and results take some hundred megabytes.
_PAGES_KEPT = 3


@dataclass
class Listed:
    name: str
    # The run, or why it can't be shown.
    run: StoredRun | None
    problem: str = ""


class Page:
    """A run's page. The list of cases is ready at once, and the rest is made as it is read."""

    def __init__(self, run: StoredRun) -> None:
        views = CaseViews(run, streamed=True)
        self.labels = views.labels
        self._rest = (part.encode(errors="replace") for part in served_report(run, views))
        self._parts = [next(self._rest)]
        self._making = Lock()

    def parts(self) -> Iterator[bytes]:
        for number in count():
            if number >= len(self._parts):
                with self._making:
                    self._parts += islice(self._rest, max(0, number + 1 - len(self._parts)))
                if number >= len(self._parts):
                    return
            yield self._parts[number]


class Runs:
    def __init__(self, folder: Path, settings: Settings) -> None:
        self.folder, self.settings = folder, settings
        self._making = Lock()
        self._made = lru_cache(_PAGES_KEPT)(self._make)

    def folders(self) -> dict[str, Path]:
        """By name, the newest first. A request can reach no other folder."""
        found = {path.parent for name in RUN_FILES for path in self.folder.glob(f"*/{name}")}
        return {folder.name: folder for folder in sorted(found, key=_started, reverse=True)}

    def listed(self) -> list[Listed]:
        runs = []
        for name, folder in self.folders().items():
            try:
                runs.append(Listed(name, StoredRun.open(folder)))
            except UsageError as error:
                runs.append(Listed(name, None, str(error)))
        return runs

    def find(self, name: str) -> Path:
        if folder := self.folders().get(name):
            return folder
        raise UsageError(f"there is no run {name!r} in {self.folder}")

    def page(self, name: str, against: str | None = None) -> Page:
        """It is made again once a file of the run has changed."""
        folder, other = self.find(name), self.find(against) if against else None
        with self._making:
            return self._made(folder, other, (_changed(folder), other and _changed(other)))

    def _make(self, folder: Path, other: Path | None, version: object) -> Page:
        with collector_paused():
            run = StoredRun.open(folder, other, self.settings)
            if other and run.record:
                self._compare(run, run.record, other)
            page = Page(run)
            # This spares a sweep of the whole run before the page can be sent.
            mark_as_old()
            return page

    def _compare(self, run: StoredRun, record: RunRecord, other: Path) -> None:
        """As `agentgate compare` does. The run's own decision stands."""
        events = replace(record.circumstances, regression_certain_after=None)
        record.regression, run.comparison = compare(
            pooled_baseline([other]), read_results(run.folder), self.settings, events
        )


def _started(folder: Path) -> int:
    plan = folder / PLAN
    return plan.stat().st_mtime_ns if plan.exists() else _changed(folder)


def _changed(folder: Path) -> int:
    paths = [folder / name for name in RUN_FILES]
    return max((path.stat().st_mtime_ns for path in paths if path.exists()), default=0)
