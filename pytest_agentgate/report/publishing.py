"""What follows a decision: the reports that the settings ask for, and GitHub's."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pytest_agentgate.common.errors import UsageError
from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import printable
from pytest_agentgate.report.formats import write_report


def publish(folder: Path, settings: Settings, start: Path) -> list[str]:
    """Returns the lines to print as they are, with paths from `start`.

    A report that cannot be written gets a line too, and changes no decision.
    """
    lines: list[str] = []
    on_github = os.environ.get("GITHUB_ACTIONS") == "true"
    if not (on_github or settings.report):
        return lines
    from pytest_agentgate.report.github import annotations, append_job_summary
    from pytest_agentgate.report.stored import StoredRun

    with _told(lines):
        run = StoredRun.open(folder, settings=settings)
        for name in dict.fromkeys(settings.report):
            with _told(lines):
                lines.append(printable(f"report: {relative_path(write_report(run, name), start)}"))
        if on_github:
            lines += annotations(run, settings.root)
            append_job_summary(run)
    return lines


@contextmanager
def _told(lines: list[str]) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        lines.append(printable(redact(f"agentgate: no report: {error}")))
