"""The reports that are files. Each one's code loads only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from pytest_agentgate.common.heap import collector_paused
from pytest_agentgate.common.storage import replacing, unwritable
from pytest_agentgate.report.signatures import CSV_START, MARKER

if TYPE_CHECKING:
    from pytest_agentgate.report.stored import StoredRun


class Format(NamedTuple):
    file: str
    # Tells a file that this wrote from a user's file of the same name.
    start: str


FORMATS = {
    "html": Format("report.html", f"<!doctype html>\n{MARKER}"),
    "markdown": Format("report.md", MARKER),
    "csv": Format("report.csv", CSV_START),
}


def render(run: StoredRun, name: str) -> Iterable[str]:
    if name == "html":
        from pytest_agentgate.report.html import html_report

        return html_report(run)
    if name == "markdown":
        from pytest_agentgate.report.markdown import markdown_report

        return [markdown_report(run)]
    from pytest_agentgate.report.csv_file import csv_report

    return csv_report(run)


def write_report(run: StoredRun, name: str, path: Path | None = None) -> Path:
    path = path or run.folder / FORMATS[name].file
    with collector_paused(), replacing(path) as file:
        file.writelines(render(run, name))
    return path


def remove_reports(folder: Path) -> None:
    """Where a folder is used again, an earlier run's pass must not stand beside the new record."""
    for name, start in FORMATS.values():
        path, mark = folder / name, start.encode()
        try:
            if path.is_file():
                with path.open("rb") as file:
                    ours = file.read(len(mark)) == mark
                if ours:
                    path.unlink()
        except OSError as error:
            raise unwritable(path, error) from None
