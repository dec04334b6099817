"""`agentgate datasets`: coverage, stale cases and leaks between splits."""

import argparse
from collections.abc import Iterator
from datetime import date
from pathlib import Path
from typing import Any

from pytest_agentgate.cli.field_flag import add_field_flag, field_map
from pytest_agentgate.cli.output import add_json_flag, show
from pytest_agentgate.common.text import counted, percent
from pytest_agentgate.inputs.files import read_document
from pytest_agentgate.inputs.sources import dataset_files
from pytest_agentgate.inputs.upkeep import Survey, survey
from pytest_agentgate.model.rubric import Rubric
from pytest_agentgate.report.tables import table

_MOST_ROWS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="files, folders or globs (default: datasets)"
    )
    add_field_flag(parser)
    parser.add_argument(
        "--rubric",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="also look for cases among this rubric's examples",
    )
    parser.add_argument(
        "--today",
        type=date.fromisoformat,
        metavar="YYYY-MM-DD",
        help="the day against which review dates are checked",
    )
    parser.add_argument("--check", action="store_true", help="exit 1 on a stale case or a leak")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    files = dataset_files(args.paths or ["datasets"], Path())
    found = survey(files, field_map(args.field), _examples(args.rubric), args.today or date.today())
    show(args, found, "\n\n".join(_sections(found)))
    return int(args.check and bool(found.stale or found.leaks))


def _examples(paths: list[Path]) -> dict[str, Any]:
    return {
        f"{path} example {number}": example.input
        for path in paths
        for number, example in enumerate(Rubric.parse(read_document(path), str(path)).examples, 1)
    }


def _sections(found: Survey) -> Iterator[str]:
    yield table(
        ["dataset", "version", "cases", "skipped", "xfail", "no review date"],
        [(d.file, d.version, d.cases, d.skipped, d.xfail, d.undated) for d in found.datasets],
    )
    for name, counts in (("kind", found.kinds), ("split", found.splits), ("tag", found.tags)):
        if rows := [(key, n, percent(n / (found.cases or 1))) for key, n in counts.items()]:
            yield _first_rows([name, "cases", "share"], rows)
    yield counted(len(found.stale), "stale case")
    if found.stale:
        yield _first_rows(
            ["case", "where", "review by", "days overdue"],
            [
                (s.id, f"{s.file}:{s.line}" if s.line else s.file, s.review_by, s.days_overdue)
                for s in found.stale
            ],
        )
    yield counted(len(found.leaks), "leak")
    if found.leaks:
        yield _first_rows(
            ["case", "split", "twin", "twin's split", "similarity"],
            [(k.case, k.split, k.twin, k.twin_split, percent(k.similarity)) for k in found.leaks],
        )


def _first_rows(headers: list[str], rows: list[Any]) -> str:
    rest = len(rows) - _MOST_ROWS
    more = f"\n... and {rest:,} more; --json lists all" if rest > 0 else ""
    return table(headers, rows[:_MOST_ROWS]) + more
