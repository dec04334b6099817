"""What all commands share: `--json`, printing, and exit statuses."""

import argparse
import sys
from pathlib import Path
from typing import Any

from pytest_agentgate.cli.main import NOT_DECIDED
from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.settings import Settings
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.record import RunRecord
from pytest_agentgate.model.vocabulary import Decision
from pytest_agentgate.report.publishing import publish
from pytest_agentgate.report.terminal import decision_lines, summary

EXIT_STATUS: dict[Decision, int] = {"pass": 0, "block": 1, "needs_review": NOT_DECIDED}


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def show(args: argparse.Namespace, document: Any, text: str) -> None:
    print(safe_json(document, indent=2) if args.json else printable(redact(text)))


def show_run(args: argparse.Namespace, record: RunRecord, folder: Path, settings: Settings) -> int:
    """Print a run's record, make its reports, and return the exit status for its decision."""
    published = publish(folder, settings, Path.cwd())
    text = "" if args.json else f"{summary(record)}\nrecord: {folder}\n{decision_lines(record)}"
    show(args, record, text)
    for line in published:
        print(line, file=sys.stderr if args.json else sys.stdout)
    return EXIT_STATUS[record.decision]
