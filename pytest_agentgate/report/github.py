"""The job summary and the annotations of GitHub Actions."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from pytest_agentgate.common.secrets import redact
from pytest_agentgate.common.storage import unwritable
from pytest_agentgate.common.text import clip, counted, printable
from pytest_agentgate.model.record import CaseRecord, RunRecord
from pytest_agentgate.report.failure import explain
from pytest_agentgate.report.markdown import markdown_report
from pytest_agentgate.report.stored import StoredRun

# GitHub drops a step's whole summary past this size, and its annotations past this count.
_SUMMARY_BYTES = 1024 * 1024
_PER_LEVEL = 10
# The runner keeps 4,096 UTF-16 units of a message, and a character takes up to two.
_LONGEST_MESSAGE = 2000
_FEWEST_BYTES = 1000
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


class Annotation(NamedTuple):
    level: Literal["error", "warning", "notice"]
    title: str
    message: str
    file: str | None = None
    line: int | None = None


def append_job_summary(run: StoredRun) -> Path | None:
    """Keeps what the step wrote before, and takes only the room that is left."""
    if not (name := os.environ.get("GITHUB_STEP_SUMMARY")):
        return None
    path = Path(name)
    try:
        with path.open("ab") as file:
            room = _SUMMARY_BYTES - file.tell() - 1
            if room < _FEWEST_BYTES:
                return None
            file.write(b"\n" + markdown_report(run, room).encode())
    except OSError as error:
        raise unwritable(path, error) from None
    return path


def annotations(run: StoredRun, root: Path) -> list[str]:
    """Workflow commands, one a line. The record's paths start at `root`."""
    if (record := run.record) is None:
        return []
    chosen = [_decision(record)] if record.decision != "pass" else []
    shown = 0
    for annotation in (_of_case(case, record) for case in run.failures):
        if sum(other.level == annotation.level for other in chosen) < _PER_LEVEL:
            chosen.append(annotation)
            shown += 1
    if rest := run.not_passed - shown:
        message = f"{counted(rest, 'more case')} did not pass; GitHub shows only {_PER_LEVEL}"
        chosen.append(Annotation("notice", "agent gate", f"{message} annotations of a kind"))
    return [_command(annotation, root) for annotation in chosen]


def _decision(record: RunRecord) -> Annotation:
    return Annotation("error", f"agent gate: {record.decision}", "\n".join(record.reasons))


def _of_case(case: CaseRecord, record: RunRecord) -> Annotation:
    """A case that is written into its test has no file of its own, and points at the test."""
    file, line = case.file, case.line
    if not file and "::" in case.suite:
        file = case.suite.partition("::")[0]
        line = next((s.plan.line for s in record.suites if s.name == case.suite), None)
    title = f"{case.id}: {case.decision}{f' ({case.excuse})' if case.excuse else ''}"
    return Annotation("warning" if case.excuse else "error", title, explain(case), file, line)


def _command(annotation: Annotation, root: Path) -> str:
    properties = ",".join(
        f"{name}={printable(value).translate(_IN_PROPERTY)}"
        for name, value in _properties(annotation, root)
    )
    message = printable(redact(annotation.message))[:_LONGEST_MESSAGE]
    return f"::{annotation.level} {properties}::{message.translate(_IN_MESSAGE)}"


def _properties(annotation: Annotation, root: Path) -> Iterator[tuple[str, str]]:
    if annotation.file:
        # GitHub wants the path from the top of the repository, which may be above the project.
        workspace = Path(os.environ.get("GITHUB_WORKSPACE") or root).resolve()
        path = (root / annotation.file).resolve()
        if path.is_relative_to(workspace):
            yield "file", path.relative_to(workspace).as_posix()
            if annotation.line:
                yield "line", str(annotation.line)
    yield "title", clip(redact(annotation.title))
