"""What all commands share: `--json`, printing, and exit statuses."""

import argparse
import sys
from pathlib import Path
from typing import Any

from pytest_agentgate.cli.main import NOT_DECIDED
from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.storage import relative_path
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.report.earlier import remember_answers
from pytest_agentgate.report.examples import examples, failed_cases
from pytest_agentgate.report.failure import explain
from pytest_agentgate.report.publishing import publish
from pytest_agentgate.report.summary import SHOWN_CAUSES, decision_lines, summary

EXIT_STATUS: dict[Decision, int] = {"pass": 0, "block": 1, "needs_review": NOT_DECIDED}


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_verbose_flag(parser: argparse.ArgumentParser) -> None:
    about = "show every failing case and the tables; twice, the transcripts too"
    parser.add_argument("-v", "--verbose", action="count", default=0, help=about)


def show(args: argparse.Namespace, document: Any, text: str) -> None:
    print(safe_json(document, indent=2) if args.json else printable(redact(text)))


def show_run(args: argparse.Namespace, record: RunRecord, folder: Path, settings: Settings) -> int:
    """Print a run's record, make its reports, and return the exit status for its decision."""
    published = publish(folder, settings, Path.cwd())
    remember_answers(record, folder, settings)
    text = "" if args.json else _account(record, folder, settings, args.verbose)
    show(args, record, text)
    for line in published:
        print(line, file=sys.stderr if args.json else sys.stdout)
    return EXIT_STATUS[record.decision]


def _account(record: RunRecord, folder: Path, settings: Settings, verbosity: int) -> str:
    found = examples(record, folder, settings, failed_cases(record, folder), verbosity)
    shown = found if verbosity else found[:SHOWN_CAUSES]
    blocks = [f"{explain(example.case)}\n{example.afterword}".rstrip() + "\n" for example in shown]
    place = relative_path(folder, Path.cwd())
    blocks += [summary(record, place, verbose=verbosity > 0), decision_lines(record, place)]
    return "\n".join(blocks)
