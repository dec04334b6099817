"""What all commands share: `--json`, printing, and exit statuses."""

import argparse
from typing import Any

from pytest_agentgate.cli.main import NOT_DECIDED
from pytest_agentgate.common.secrets import redact, safe_json
from pytest_agentgate.common.text import printable
from pytest_agentgate.model.vocabulary import Decision

EXIT_STATUS: dict[Decision, int] = {"pass": 0, "block": 1, "needs_review": NOT_DECIDED}


def add_json_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def show(args: argparse.Namespace, document: Any, text: str) -> None:
    print(safe_json(document, indent=2) if args.json else printable(redact(text)))
