"""The reports that are files. Each one's code loads only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_agentgate.common.heap import collector_paused
from pytest_agentgate.common.storage import replacing

if TYPE_CHECKING:
    from pytest_agentgate.report.stored import StoredRun

FORMATS = {"html": "report.html", "markdown": "report.md", "csv": "report.csv"}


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
    path = path or run.folder / FORMATS[name]
    with collector_paused(), replacing(path) as file:
        file.writelines(render(run, name))
    return path
